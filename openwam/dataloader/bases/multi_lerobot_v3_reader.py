"""Several roots as one dataset."""

from collections.abc import Iterable
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from openwam.config import plain
from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.bases.lerobot_vectors import pooled_statistics
from openwam.dataloader.bases.window_dataset import Epoch
from openwam.dataloader.cache_budget import share_memory
from openwam.dataloader.utils.normalization import Stats
from openwam.dataloader.windows import locate
from openwam.errors import ConfigError, EmptySplitError, warn
from openwam.sources.lerobot import LeRobotRoot

if TYPE_CHECKING:
    from openwam.dataloader.bases.episode_reader import EpisodeReader


class MultiReader(BaseDataset):
    """Readers laid end to end. Computed statistics are pooled over them all."""

    def __init__(self, buckets: Iterable["EpisodeReader"]) -> None:
        self._epoch = Epoch()
        self.datasets: list[EpisodeReader] = []
        self._bounds = np.zeros(1, np.int64)
        for reader in buckets:
            reader._epoch, reader._first_index = self._epoch, int(self._bounds[-1])
            self.datasets.append(reader)
            self._bounds = np.append(self._bounds, self._bounds[-1] + len(reader))
            self._check_alike(self.datasets[0], reader)
        if not self._bounds[-1]:
            raise EmptySplitError(
                "The split is empty in every root. Validation needs `val_fraction`, and episodes "
                "of at least `num_frames` steps."
            )
        self.split = self.datasets[0].split
        share_memory([reader._frames for reader in self.datasets])
        find_statistics = cache(partial(pooled_statistics, self.datasets))
        for reader in self.datasets:
            if reader._unfinished_info is not None:
                reader._finish(reader._unfinished_info, find_statistics)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        part, place = locate(self._bounds, index)
        return self.datasets[part][place]

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, to draw new augmentations."""
        self._epoch.set(epoch)

    @cached_property
    def action_dim(self) -> int:
        return self.datasets[0].action_dim

    @cached_property
    def state_dim(self) -> int:
        return self.datasets[0].state_dim

    @cached_property
    def normalization_stats(self) -> Stats | None:
        """None where each root has its own."""
        return self.datasets[0].normalization_stats if self._shares_statistics else None

    @cached_property
    def normalization_stats_path(self) -> str | None:
        return self.datasets[0].normalization_stats_path if self._shares_statistics else None

    def denormalize_action(self, action: Any) -> Any:
        if not self._shares_statistics:
            raise ConfigError(
                "Each root has its own statistics. Call `datasets[i].denormalize_action` on the "
                "root that the action is for."
            )
        return self.datasets[0].denormalize_action(action)

    @cached_property
    def _shares_statistics(self) -> bool:
        first, *others = (plain(reader.normalization_stats) for reader in self.datasets)
        return all(other == first for other in others)

    def _check_alike(self, first: "EpisodeReader", other: "EpisodeReader") -> None:
        widths = [
            reader._raw_widths or {"action": reader.action_dim, "state": reader.state_dim}
            for reader in (first, other)
        ]
        if widths[0] != widths[1]:
            raise ConfigError(
                f"The roots differ in width: {first._name} has {widths[0]}, "
                f"but {other._name} has {widths[1]}. Give each its own config."
            )
        if first.fps != other.fps:
            warn(f"{first._name} has {first.fps:g} fps, but another root has {other.fps:g}.")


class MultiLeRobotV3Reader(MultiReader):
    """LeRobot roots also name their dimensions, which must be in one order."""

    def _check_alike(self, first: Any, other: Any) -> None:
        super()._check_alike(first, other)
        check_dimension_names(first._root, other._root, first._source.column_layouts)


def check_dimension_names(first: LeRobotRoot, other: LeRobotRoot, columns: Iterable[str]) -> None:
    for column in columns:
        ours, theirs = (root.info.dimension_names(column) for root in (first, other))
        if ours and theirs and ours != theirs:
            problem = (
                f"{column!r} is {ours} in {first.folder.root}, but {theirs} in {other.folder.root}."
            )
            if sorted(ours) == sorted(theirs):
                raise ConfigError(f"{problem} Reorder one, or give each its own config.")
            warn(f"{problem} They are taken to mean the same.")
