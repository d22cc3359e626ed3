"""How long `openwam doctor` takes, from the command's start to its exit."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from enlarge import enlarge
from workloads import WORKLOADS

WORKLOAD = WORKLOADS["C"]
LAYOUT = ["multiview=true", f"camera_layout={json.dumps([*WORKLOAD.cameras, None])}"]

# Name -> (episodes, or None for the source itself; whether by config; further arguments).
MEASUREMENTS = {
    "small": (None, False, []),
    "folder": (4_800, False, []),
    "one-process": (4_800, False, ["--workers", "0"]),
    "config": (4_800, True, LAYOUT),
    "tenfold": (48_000, False, []),
    "deep": (48, False, ["--deep"]),
}


def run(arguments: list[str]) -> tuple[float, float, dict]:
    """Seconds, the largest process's peak in GB, and the report."""
    command = [sys.executable, "-m", "openwam", "doctor", *arguments, "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"{' '.join(command)} failed: {output[:2000].decode()}")
    return seconds, usage.ru_maxrss / 1e6, json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="dataset C, as throughput.py writes it")
    parser.add_argument("folder", type=Path, help="where the enlarged copies are written and kept")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    parser.add_argument("--repeats", type=int, default=3, help="0 only writes the copies")
    options = parser.parse_args()
    for name in options.only:
        episodes, is_by_config, more = MEASUREMENTS[name]
        root = options.source
        if episodes:
            target = options.folder / f"doctor-{episodes}"
            root = enlarge(WORKLOAD, root, target, episodes, WORKLOAD.episodes)
        arguments = ["lerobot", f"dataset_dir={root}"] if is_by_config else [str(root)]
        if runs := [run([*arguments, *more]) for _ in range(options.repeats)]:
            seconds, peaks, reports = zip(*runs, strict=True)
            print(
                f"{name}: {reports[0]['examined'][0]['frames']:,} frames in "
                f"{statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), "
                f"peak {max(peaks):.2f} GB, {reports[0]['counts']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
