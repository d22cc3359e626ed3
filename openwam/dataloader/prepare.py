"""Fill `frame_cache_dir` ahead of training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from openwam.dataloader.cache_budget import GIGABYTE
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.tree import frame_caches
from openwam.dataloader.windows import locate
from openwam.errors import ConfigError
from openwam.executors import Executor, Failure


@dataclass(frozen=True)
class Outcome:
    """Of one episode."""

    nbytes: int
    error: str | None


class Preparation:
    """The episodes of `datasets`."""

    def __init__(self, datasets: Sequence[Any]) -> None:
        self._caches: list[FrameCache] = [c for dataset in datasets for c in frame_caches(dataset)]
        disks = {cache: cache.disk for cache in self._caches if cache.disk}
        if not self._caches or len(disks) < len(self._caches):
            raise ConfigError(
                "Preparing needs a dataset with video, and a folder for its frames: add "
                "frame_cache_dir=FOLDER here, and the same to the config that you train with."
            )
        sizes = [cache.entry_bytes for cache in self._caches]
        self._bounds, self._sizes = np.cumsum([0, *map(len, sizes)]), np.concatenate(sizes)
        self.folders = sorted({disk.folder for disk in disks.values()})
        self.total_bytes = int(self._sizes.sum())
        self.missing_bytes = sum(cache.missing_on_disk(disk) for cache, disk in disks.items())
        self.free_bytes = min(disk.free_bytes for disk in disks.values())

    def __len__(self) -> int:
        return len(self._sizes)

    def run(self, executor: Executor) -> Iterator[Outcome]:
        if self.missing_bytes > self.free_bytes:
            raise ConfigError(
                f"The frames need {self.missing_bytes / GIGABYTE:.1f} GB more, but the disk can "
                f"spare {self.free_bytes / GIGABYTE:.1f} GB. Choose another `frame_cache_dir` or a "
                'smaller canvas, or train with shuffle="block", which needs no disk.'
            )
        for folder in self.folders:
            folder.mkdir(parents=True, exist_ok=True)
        failures = executor.map(self._prepare, range(len(self)))
        return map(self._outcome, range(len(self)), failures)

    def _prepare(self, index: int) -> None:
        for folder in (folder for folder in self.folders if not folder.is_dir()):
            raise ConfigError(f"its worker cannot see {folder}. All nodes must share it.")
        part, entry = locate(self._bounds, index)
        self._caches[part].prepare(entry)

    def _outcome(self, index: int, failure: Failure | None) -> Outcome:
        part, entry = locate(self._bounds, index)
        cache = self._caches[part]
        where = cache._canvas.where(int(cache._episodes[entry]))
        error = failure and (
            failure.cause if where in failure.cause else f"{where}: {failure.cause}"
        )
        return Outcome(int(self._sizes[index]), error or None)
