"""Fill `frame_cache_dir` ahead of training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from openwam.dataloader.cache_budget import GIGABYTE
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.tree import frame_caches
from openwam.dataloader.windows import locate
from openwam.errors import ConfigError, DatasetError


@dataclass(frozen=True)
class Outcome:
    """Of one episode."""

    nbytes: int
    error: str | None


class Preparation(Dataset):
    """The episodes of `datasets`, each of which is prepared by reading it."""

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

    def __getitem__(self, index: int) -> Outcome:
        part, entry = locate(self._bounds, index)
        try:
            self._caches[part].prepare(entry)
        except (DatasetError, OSError) as error:
            return Outcome(int(self._sizes[index]), str(error))
        return Outcome(int(self._sizes[index]), None)

    def run(self, workers: int) -> Iterator[Outcome]:
        if self.missing_bytes > self.free_bytes:
            raise ConfigError(
                f"The frames need {self.missing_bytes / GIGABYTE:.1f} GB more, but the disk can "
                f"spare {self.free_bytes / GIGABYTE:.1f} GB. Choose another `frame_cache_dir` or a "
                'smaller canvas, or train with shuffle="block", which needs no disk.'
            )
        return iter(DataLoader(self, batch_size=None, num_workers=min(workers, len(self))))
