"""The episodes and columns of a root that one reader uses."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from openwam.errors import ConfigError, DataError, suggestion
from openwam.sources.lerobot.pictures import PictureCamera
from openwam.sources.lerobot.root import LeRobotRoot
from openwam.sources.lerobot.videos import VideoCamera
from openwam.sources.source import Layouts, RowBatch

BOOKKEEPING = ("task_index", "timestamp", "frame_index")


class LeRobotSource:
    column_layouts: Layouts

    def __init__(self, root: LeRobotRoot, columns: Sequence[str]) -> None:
        self.root, self.folder = root, root.folder
        self.numbers, self.lengths = root.episodes.numbers, root.episodes.lengths
        self._columns = list(columns)

    def camera(self, name: str) -> VideoCamera | PictureCamera:
        info = self.root.info
        if name not in info.color_cameras:
            is_depth = name in info.features and info.features[name].is_depth
            problem = (
                f"{name!r} is a depth camera, not colour" if is_depth else f"no camera {name!r}"
            )
            raise ConfigError(
                f"{self.root.folder.root}: {problem}. {suggestion(name, info.color_cameras)}"
            )
        if info.features[name].dtype == "image":
            return PictureCamera(self.root, name)
        return VideoCamera(self.root, name, self._row_seconds)

    def use(self, episodes: np.ndarray, reference: int) -> None:
        """Prepare to read located `episodes`, whose columns must be stored as `reference`'s are."""
        rows, locator = self.root.rows, self.root.locator
        locator.check(np.append(episodes, reference))
        self.head = rows.head(reference, self._columns, BOOKKEEPING)
        self.layouts = {name: np.dtype((v.dtype, v.shape[1:])) for name, v in self.head.items()}
        self.column_layouts = {
            name: self.layouts[name] for name in self._columns if name in self.head
        }
        self._record = rows.reserve(self.layouts)
        self._load_in(locator.blocks(np.unique(episodes)))

    def expect_few_reads(self) -> None:
        """From now on, an episode's rows are loaded with as few others as possible."""
        self._load_in(self.root.locator.blocks(np.concatenate(self._blocks), rows=1))

    def rows(self, episode: int, steps: range) -> dict[str, np.ndarray]:
        """A private copy of some rows: the reader's columns, and the bookkeeping ones."""
        records = self._records(episode)[steps.start : steps.stop]
        rows = {name: records[name].copy() for name in self.layouts}
        for name in self._columns:
            if name not in rows:
                rows[name] = np.fromiter(self.root.rows.cells(episode, name, steps), object)
        return rows

    def file_stamps(self, episodes: np.ndarray) -> list[Any]:
        locator = self.root.locator
        locator.check(episodes)
        return [[name, locator.stamps[name]] for name in locator.files(episodes)]

    def blocks(self, episodes: np.ndarray) -> list[np.ndarray]:
        return self.root.locator.blocks(episodes)

    def scan(self, block: np.ndarray) -> Iterator[RowBatch]:
        return self.root.rows.scan(block, self.column_layouts)

    def damaged(self, episode: int, problem: str) -> DataError:
        return self.root.rows.damaged(episode, problem)

    def _load_in(self, blocks: list[np.ndarray]) -> None:
        self._blocks, self._block_of = blocks, np.full(len(self.root.episodes), len(blocks))
        for number, block in enumerate(blocks):
            self._block_of[block] = number

    def _records(self, episode: int) -> np.ndarray:
        return self.root.rows.episode(episode, self._record, self._blocks[self._block_of[episode]])

    def _row_seconds(self, episode: int) -> np.ndarray:
        if "timestamp" in self.layouts:
            return self._records(episode)["timestamp"].ravel()
        if "frame_index" in self.layouts:
            return self._records(episode)["frame_index"].ravel() / self.root.info.fps
        return np.arange(self.root.episodes.lengths[episode]) / self.root.info.fps
