"""One LeRobot root as RobotVideoDataset sees it: its split, windows, rows and tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from openwam.dataloader.bases.lerobot_episodes import check_named, incomplete
from openwam.dataloader.canvas import Canvas
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.processors.shape_meta import VECTORS
from openwam.dataloader.robot_video.layout import Size, extent
from openwam.dataloader.robot_video.settings import RobotVideoSettings
from openwam.dataloader.transforms.multiview import Tile
from openwam.dataloader.window_tasks import TASK_COLUMN, task_rows
from openwam.dataloader.windows import Windows
from openwam.errors import ConfigError, DataError, DatasetError, suggestion
from openwam.sources.folder import read_exclusions
from openwam.sources.hf_table import HFTable
from openwam.sources.lerobot import LeRobotSource, open_root
from openwam.sources.lerobot.rows import order_counter
from openwam.sources.source import RowBatch, Rows

_SPLIT_SEED = 42
_LEAST_PROPORTION = 1e-6

Vectors = dict[str, dict[str, np.ndarray]]  # "action" and "state", each {key: [rows, width]}.


def split_episodes(count: int, val_proportion: float) -> list[np.ndarray]:
    """The positions that train and those that validate, in FastWAM's order."""
    order, training = np.arange(count), count
    if val_proportion >= _LEAST_PROPORTION:
        np.random.default_rng(_SPLIT_SEED).shuffle(order)
        training = int(count * (1 - val_proportion))
    return np.split(order, [training])


class Recording:
    def __init__(
        self,
        path: Path,
        settings: RobotVideoSettings,
        cameras: int,
        hf_dataset: Any = None,
        vectors: Sequence[str] = VECTORS,
    ) -> None:
        """It reads the first `cameras` of `shape_meta`, and those `vectors`."""
        self._settings, meta = settings, settings.shape_meta
        self.root = root = open_root(path, settings.follow_links)
        self.name = f"Dataset {root.folder.root}"
        self.columns = {vector: meta.columns(vector, root.info.features) for vector in vectors}
        names = [name for by_key in self.columns.values() for name in by_key.values()]
        self.table = None
        if hf_dataset is not None:
            self.table = HFTable(hf_dataset, names)
            self.table.check_order(root.episodes.numbers, root.episodes.lengths)
            names = []
        for name in (name for name in names if name not in root.info.features):
            raise ConfigError(
                f"{self.name} has no column {name!r}. Correct the key in `shape_meta`. "
                f"{suggestion(name, root.info.features)}"
            )
        self._column_names = list(dict.fromkeys(names))
        self.source = source = LeRobotSource(root, self._column_names)
        shown = list(meta.columns("images", root.info.features).values())[:cameras]
        self._cameras = list(map(source.camera, shown))

        self.training, held_out = self._choose_episodes()
        self.episodes = self.training if settings.is_training_set else held_out
        span, lengths = settings.window_rows[-1] + 1, source.lengths[self.episodes]
        is_whole = settings.skip_padding_as_possible and settings.max_padding_retry
        self.windows = Windows(np.zeros_like(lengths), lengths, span, 1, span if is_whole else 1)
        if len(used := np.append(self.training, self.episodes)):
            source.use(used, int(used[0]))
            self.vectors(int(used[0]), np.zeros(1, np.int64))

    @property
    def camera_sizes(self) -> list[Size]:
        shapes = (self.root.info.features[camera.name].shape or () for camera in self._cameras)
        sizes = [shape[1:] if shape[-1:] != [3] else shape[:-1] for shape in map(list, shapes)]
        if any(len(size) != 2 or not 0 < min(size) <= max(size) <= 8192 for size in sizes):
            raise DataError(f"{self.name}: correct the cameras' `shape` in meta/info.json.")
        return [(height, width) for height, width in sizes]

    def frame_cache(self, tiles: Sequence[Tile]) -> FrameCache:
        """Tiles beyond the cameras are black."""
        source, settings = self.source, self._settings.for_frames(*extent(tiles))
        cameras = [*self._cameras, *[None] * (len(tiles) - len(self._cameras))]
        return FrameCache(
            Canvas(cameras, settings, self.name, source.numbers, (), tiles),
            self.windows,
            settings,
            origin=source.folder.root,
            episodes=self.episodes,
            lengths=source.lengths,
        )

    def vectors(self, episode: int, steps: np.ndarray) -> Vectors:
        """The raw float32 actions and states at `steps`, which ascend and may repeat."""
        return self.vectors_of(self._batch(episode, steps))

    def scan(self, block: np.ndarray) -> Iterator[RowBatch]:
        """The rows of a block of the source, which are not kept."""
        if self.table is not None:
            return map(self._batch, block, map(np.arange, self.source.lengths[block]))
        kept = {*self._column_names, order_counter(self.source.layouts)}
        layouts = {name: layout for name, layout in self.source.layouts.items() if name in kept}
        return (
            replace(batch, columns={name: batch.columns[name] for name in layouts})
            for batch in self.root.rows.scan(block, layouts)
        )

    def lengths_of(self, batch: RowBatch) -> np.ndarray:
        """Of the whole episodes that were scanned, whose rows must be in order."""
        starts = np.flatnonzero(batch.steps == 0)
        if self.table is None and (counter := order_counter(batch.columns)):
            parts = np.split(batch.columns[counter], starts[1:])
            for episode, values in zip(batch.episodes[starts], parts, strict=True):
                self.root.rows.check_order(episode, {counter: values})
        return self.source.lengths[batch.episodes[starts]]

    def vectors_of(self, batch: RowBatch) -> Vectors:
        found: Vectors = {vector: {} for vector in self.columns}
        for vector, columns in self.columns.items():
            for key, width in self._settings.shape_meta.widths(vector, raw=True).items():
                cells = batch.columns[columns[key]].reshape(len(batch.steps), -1)
                if cells.dtype.kind not in "biuf" or cells.shape[1] != width:
                    raise ConfigError(
                        f"{self.name}: {columns[key]!r} holds {cells.shape[1]} of {cells.dtype} a "
                        f"row, but its `raw_shape` in `shape_meta` asks for {width} numbers."
                    )
                found[vector][key] = cells = cells.astype(np.float32, copy=False)
                if not np.isfinite(cells).all():
                    row = np.argmin(np.isfinite(cells).all(axis=1))
                    problem = f"{columns[key]!r} holds NaN or infinity at step {batch.steps[row]}."
                    raise self.source.damaged(batch.episodes[row], f"column {problem}")
        return found

    def task(self, episode: int, step: int) -> str:
        return self._task(episode, self.source.rows(episode, range(step, step + 1)))

    def tasks(self) -> Iterator[str]:
        """Every task that a window starts on."""
        found = task_rows(self.source, self.episodes, self.windows)
        return (self._task(episode, rows) for episode, rows in found)

    def _batch(self, episode: int, steps: np.ndarray) -> RowBatch:
        if self.table is None:
            rows = self.source.rows(episode, range(steps[0], steps[-1] + 1))
            columns = {name: rows[name][steps - steps[0]] for name in self._column_names}
        else:
            columns = self.table.gather(self.root.rows.starts[episode] + steps)
        return RowBatch(np.full(len(steps), episode), steps, columns)

    def _task(self, episode: int, rows: Rows) -> str:
        try:
            if TASK_COLUMN in rows:
                # Existing text caches are keyed on the text with any stray spaces.
                return self.root.tasks.verbatim(rows[TASK_COLUMN][0].item())
            return self.root.episodes.only_task(episode)
        except DatasetError as error:
            number = self.source.numbers[episode]
            raise type(error)(f"{self.name}, episode {number}: {error}") from None

    def _choose_episodes(self) -> list[np.ndarray]:
        """Episodes are left out after the split, so that no other one changes sides."""
        root, settings, numbers = self.root, self._settings, self.source.numbers
        is_used = ~np.isin(numbers, read_exclusions(root.folder))
        if settings.episodes is not None:
            check_named(settings.episodes, numbers, root.folder.root)
            is_used &= np.isin(numbers, settings.episodes)
        root.locator.refuse(root.locator.uncounted(np.flatnonzero(is_used)))
        is_used &= self.source.lengths > 0
        used, skips = np.flatnonzero(is_used), settings.skip_missing_episodes
        root.locator.locate(used)
        cameras = self._cameras if skips or settings.check_video_files else []
        is_used[incomplete(root, used, cameras, skips)] = False
        sides = split_episodes(len(numbers), settings.val_set_proportion)
        return [side[is_used[side]] for side in sides]
