"""One episode of a dataset, step by step, for either kind of sample."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from openwam.dataloader.transforms.multiview import Tile
from openwam.dataloader.windows import Window
from openwam.deploy.canonical import CanonicalPipeline
from openwam.deploy.capture import Source
from openwam.deploy.pipeline import Observation
from openwam.deploy.tensor import TensorPipeline


@dataclass(frozen=True)
class Comparison:
    """An observation against the training sample of its step."""

    pixel_errors: np.ndarray  # Over the whole canvas, in levels of 255.
    proprio: np.ndarray  # The sample's, as is its prompt.
    prompt: str


class Recorded(ABC):
    @abstractmethod
    def __len__(self) -> int:
        """How many steps have an action."""

    @abstractmethod
    def targets(self, step: int) -> np.ndarray:
        """The real actions of the sample that starts there, as the model is to give them."""

    @abstractmethod
    def compare(self, observation: Observation) -> Comparison: ...

    @abstractmethod
    def round_trip(self) -> tuple[np.ndarray, np.ndarray]:
        """The recorded commands, and what normalizing and denormalizing leaves of them."""


@dataclass(frozen=True)
class Shelf:
    """The episodes of one folder."""

    folder: Path
    numbers: np.ndarray
    kind: Any
    arguments: tuple

    def episode(self, number: int) -> Recorded:
        return self.kind(*self.arguments, int(np.argmax(self.numbers == number)))


def shelves(source: Source) -> Iterator[Shelf]:
    for reader in source.readers:
        if not isinstance(source.pipeline, TensorPipeline):
            numbers = reader._source.numbers[reader._selection.episodes]
            yield Shelf(reader._dataset_dir, numbers, _Canonical, (source.pipeline, reader))
            continue
        for root, frames in zip(reader._recordings, reader.frame_caches, strict=True):
            arguments = source.pipeline, root, frames, reader._settings.global_sample_stride
            yield Shelf(
                root.source.folder.root, root.source.numbers[root.episodes], _Tensor, arguments
            )


@dataclass
class _Canonical(Recorded):
    pipeline: CanonicalPipeline
    reader: Any
    entry: int

    def __len__(self) -> int:
        return len(self._actions)

    def targets(self, step: int) -> np.ndarray:
        return self._actions[step : step + max(1, self.pipeline.num_frames - 1)]

    def compare(self, observation: Observation) -> Comparison:
        steps = self._steps[observation["step"] :][:1]
        recorded = self.reader._frames.read(self.entry, steps).pixels[0]
        content = self.reader._read_window(Window(self.entry, steps))
        return Comparison(
            np.asarray(observation["first_frame_image"][0], np.float32) - recorded,
            self.pipeline.packed("state", content.state, 1)[0],
            self.reader._sample_prompt(content.prompt),
        )

    def round_trip(self) -> tuple[np.ndarray, np.ndarray]:
        raw_reader = copy(self.reader)
        raw_reader._normalize_mode = None
        unscaled = self.pipeline.model_copy(update={"normalize_mode": None})
        recorded = unscaled.commands(self._read_actions(raw_reader), None)
        return recorded, self.pipeline.commands(self._actions, None)

    @property
    def _steps(self) -> range:
        selection = self.reader._selection
        return range(selection.starts[self.entry], selection.ends[self.entry])

    @cached_property
    def _actions(self) -> np.ndarray:
        return self._read_actions(self.reader)

    def _read_actions(self, reader: Any) -> np.ndarray:
        actions = reader._read_window(Window(self.entry, self._steps)).actions
        return self.pipeline.packed("action", actions, len(actions))[0]


@dataclass
class _Tensor(Recorded):
    pipeline: TensorPipeline
    root: Any
    frames: Any
    stride: int
    entry: int

    def __post_init__(self) -> None:
        self._episode = int(self.root.episodes[self.entry])
        self._rows = np.arange(0, self.root.source.lengths[self._episode], self.stride)
        vectors = self.root.vectors(self._episode, self._rows)
        self._actions, self._states = (
            np.hstack([*vectors[v].values()]) for v in ("action", "state")
        )

    def __len__(self) -> int:
        return len(self._rows)

    def targets(self, step: int) -> np.ndarray:
        actions = self._processed(step)["action"].numpy()
        return np.pad(actions, [(0, 0), (0, self.pipeline.action_dim - actions.shape[1])])

    def compare(self, observation: Observation) -> Comparison:
        row, shown = int(self._rows[observation["step"]]), Tile(*self.pipeline.shown)
        recorded = self.frames.read(self.entry, [row]).pixels[0]
        seen = recorded.astype(np.float32)
        shown.of(seen)[:] = ((observation["video"][:, 0].permute(1, 2, 0) + 1) * 127.5).round()
        return Comparison(
            seen - recorded,
            self._processed(observation["step"])["proprio"].numpy()[:1],
            self.pipeline.prompt(self.root.task(self._episode, row)),
        )

    def round_trip(self) -> tuple[np.ndarray, np.ndarray]:
        starts = range(0, len(self), self.pipeline.num_frames - 1)
        chunks = [self.pipeline.commands(self.targets(t), self._states[t : t + 1]) for t in starts]
        return self._actions, np.concatenate(chunks)

    def _processed(self, step: int) -> dict[str, Any]:
        """Each window is processed by itself: its actions may be relative to its first state."""
        window = slice(step, step + self.pipeline.num_frames - 1)
        return self.pipeline.processed(action=self._actions[window], state=self._states[window])
