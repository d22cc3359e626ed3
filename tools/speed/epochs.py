"""openwam's side of the benchmark. Each job runs in a fresh process, with its start counted."""

import itertools
import math
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from contenders import BATCH_SIZE, openwam_dataset
from enlarge import enlarge
from workloads import EPISODE_LENGTH, Workload

from openwam.dataloader import build_dataloader
from openwam.dataloader.prepare import Preparation
from openwam.executors import LocalProcesses

BUDGET_GB = 2.0
POOL_GB = 1.5
_TIMES_THE_BUDGET = 20
# All runs begin together, when they are dearest, so the timing has to last through them.
_BLOCK_SAMPLES = 5_000
_UNIFORM_SECONDS = 20


def enlarged(workload: Workload, root: Path) -> Path:
    """The same videos under so many episodes that the frames are twenty times the budget."""
    episode_bytes = EPISODE_LENGTH * math.prod(workload.canvas_size) * 3
    files = math.ceil(_TIMES_THE_BUDGET * BUDGET_GB * 1e9 / episode_bytes / workload.episodes)
    episodes = files * workload.episodes
    large = enlarge(
        workload, root, root.with_name(f"{root.name}-large"), episodes, workload.episodes
    )
    openwam_dataset(workload, large)  # The peers' statistics exist beforehand too.
    return large


@dataclass(frozen=True)
class Jobs:
    workload: Workload
    root: Path
    large_root: Path
    workers: int

    def from_memory(self) -> dict[str, float]:
        began = time.perf_counter()
        loader = self._loader(self.root)
        rates = {"first epoch": _rate(loader, began), "later epochs": _rate(loader)}
        # These find the frames that the first one has cached.
        others = {
            "later epochs, colour jitter": self._loader(self.root, {"color_jitter": True}),
            "later epochs, uint8 tensors": self._loader(self.root, output="uint8"),
        }
        return rates | {label: _rate(other) for label, other in others.items()}

    def from_disk(self) -> dict[str, float]:
        with tempfile.TemporaryDirectory(dir=self.root.parent) as folder:
            settings = {"frame_cache_dir": folder}
            dataset = openwam_dataset(self.workload, self.root, **settings)
            for outcome in Preparation([dataset]).run(LocalProcesses(self.workers)):
                if outcome.error:
                    raise SystemExit(outcome.error)
            os.sync()  # Writing them out is part of preparing.
            began = time.perf_counter()
            return {"first epoch after prepare": _rate(self._loader(self.root, settings), began)}

    def in_blocks(self) -> dict[str, float]:
        began, settings = time.perf_counter(), {"frame_cache_gb": BUDGET_GB - POOL_GB}
        loader = self._loader(self.large_root, settings, shuffle="block", block_pool_gb=POOL_GB)
        batches = itertools.islice(loader, _BLOCK_SAMPLES // BATCH_SIZE)
        return {"20x the budget, block shuffle": _rate(batches, began)}

    def uniformly(self) -> dict[str, float]:
        began = time.perf_counter()
        loader = self._loader(self.large_root, {"frame_cache_gb": BUDGET_GB})
        batches = itertools.takewhile(
            lambda _: time.perf_counter() < began + _UNIFORM_SECONDS, loader
        )
        return {"20x the budget, uniform shuffle": _rate(batches, began)}

    def _loader(self, root: Path, settings: dict | None = None, **options):
        dataset = openwam_dataset(self.workload, root, **settings or {})
        return build_dataloader(dataset, BATCH_SIZE, self.workers, **options)


def _rate(batches, began: float | None = None) -> float:
    began, samples, ended = began or time.perf_counter(), 0, math.nan
    for batch in batches:
        samples += len(batch if isinstance(batch, list) else batch["video"])
        ended = time.perf_counter()
    return samples / (ended - began)
