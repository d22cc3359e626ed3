"""Decoding a camera's frames, to find damage and black or frozen stretches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from openwam.doctor.findings import Finding, Notebook
from openwam.doctor.work import Effort
from openwam.errors import DatasetError
from openwam.sources.camera import Camera

_TILE = (64, 64, 3)  # Small enough to average noise away, large enough to show a finger move.
_CHUNK_FRAMES = 2048
_BLACK_LEVEL = 12  # Of 255, for the brightest value of a frame.
_FROZEN_LEVELS = 3  # The most that compression changes a value of a repeated picture.
_MIN_FROZEN_SECONDS = 2
_MIN_MOTION = 0.2  # Of the robot's range in the episode.


@dataclass(frozen=True)
class CameraCheck:
    notebook: Notebook
    camera: Camera
    lengths: np.ndarray
    fps: float
    file: Callable[[int], str]
    motion: Callable[[int], np.ndarray | None]  # An episode's robot states, [steps, D].
    # Where episodes can be checked without decoding: a first frame of each group is then enough.
    check_files: Callable[[Notebook, np.ndarray], None] | None = None

    def run(self, episodes: np.ndarray, effort: Effort) -> None:
        size = 2 if effort.deep else 128 if self.check_files else 16
        groups = np.split(episodes, range(size, len(episodes), size)) if len(episodes) else []
        check, blame = partial(self._check, effort.deep), partial(self._blame, self.notebook)
        for findings in effort.spread(check, groups, self.camera.name, blame):
            self.notebook.findings += findings

    def _check(self, is_deep: bool, episodes: np.ndarray) -> list[Finding]:
        notebook = self.notebook.blank()
        if self.check_files:
            self.check_files(notebook, episodes)
            episodes = notebook.sound(episodes)[: None if is_deep else 1]
        for episode in episodes.tolist():
            try:
                if is_deep:
                    self._watch(notebook, episode)
                else:
                    self.camera.draw(episode, {0: np.empty(_TILE, np.uint8)})
            except (DatasetError, OSError) as error:
                self._blame(notebook, episode, error)
        return notebook.findings

    def _blame(self, notebook: Notebook, episode: int, problem: object) -> None:
        notebook.add("damaged-video", problem, self.file(episode), [episode], self.camera.name)

    def _watch(self, notebook: Notebook, episode: int) -> None:
        """Decode every frame of the episode."""
        length, black, changes, anchor = int(self.lengths[episode]), [], [], None
        for step, tile in enumerate(self._tiles(episode, length)):
            black.append(tile.max() <= _BLACK_LEVEL)
            # Against a stretch's first frame, slow movement adds up.
            if anchor is None or cv2.norm(tile, anchor, cv2.NORM_INF) > _FROZEN_LEVELS:
                anchor = tile
                changes.append(step)

        def report(check: str, problem: str) -> None:
            notebook.add(check, problem, self.file(episode), [episode], self.camera.name)

        if all(black):
            report("black-camera", f"all {length} frames are black.")
        elif any(black):
            first = black.index(True)
            report("black-frames", f"{sum(black)} of {length} frames are black, from step {first}.")
        stretches = map(range, changes, [*changes[1:], length])
        frozen = [
            steps
            for steps in stretches
            if len(steps) >= max(2, min(length, _MIN_FROZEN_SECONDS * self.fps))
            and not black[steps.start]
            and self._robot_moves(episode, steps)
        ]
        if frozen and len(frozen[0]) == length >= self.fps:
            report("frozen-camera", f"all {length} frames show one picture.")
        elif frozen:
            longest = max(frozen, key=len)
            report("frozen-frames", f"steps {longest[0]} to {longest[-1]} show one picture.")

    def _tiles(self, episode: int, length: int) -> Iterator[np.ndarray]:
        for first in range(0, length, _CHUNK_FRAMES):
            tiles = np.empty((min(_CHUNK_FRAMES, length - first), *_TILE), np.uint8)
            self.camera.draw(episode, dict(enumerate(tiles, first)))
            yield from tiles

    def _robot_moves(self, episode: int, steps: range) -> bool:
        """A still picture of a robot at rest is no fault. Without states, nothing excuses it."""
        if (states := self.motion(episode)) is None:
            return True
        moved, reach = (np.ptp(part, axis=0).max() for part in (states[steps], states))
        return bool(moved > _MIN_MOTION * reach)


def side_by_side(columns: list[np.ndarray]) -> np.ndarray | None:
    matrices = [values.reshape(len(values), -1).astype(float) for values in columns]
    return np.hstack(matrices) if matrices else None
