"""Timing whole commands, start-up included."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

OPENWAM = [sys.executable, "-m", "openwam"]


def measure(command: list) -> tuple[float, float]:
    """Seconds, and the most MB of the process and its children, shared pages once."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each run would compile its imports.
    with tempfile.TemporaryFile("w+") as log:
        began, most = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                most = max(most, sum(one.memory_full_info().pss for one in family))
                process.wait(0.5)
        seconds = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed: {log.read()[-2000:]}")
    return seconds, most / 1e6


def compare(contenders: dict[str, list], reset: Callable[[], None], rounds: int) -> None:
    """They take turns, and the median counts."""
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, command in contenders.items():
            reset()
            os.sync()
            runs[name].append(measure(command))
    for name, results in runs.items():
        seconds, megabytes = zip(*results, strict=True)
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(f"{name}: {statistics.median(seconds):.2f} s ({spread}), {max(megabytes):.0f} MB")
