"""Which steps of which episode a sample covers."""

import operator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Window:
    entry: int  # The episode's place in the dataset's list.
    steps: range  # The real steps; near the episode's end, fewer than num_frames.


class Windows:
    """All windows over a list of episodes, with no memory for each window."""

    def __init__(
        self, starts: np.ndarray, ends: np.ndarray, num_frames: int, stride: int, min_steps: int
    ) -> None:
        self._starts, self._ends, self._num_frames, self._stride = starts, ends, num_frames, stride
        counts = np.maximum((ends - starts - min_steps) // stride + 1, 0)
        self._bounds = np.append(0, np.cumsum(counts))

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, index: int) -> Window:
        entry, offset = locate(self._bounds, index)
        start = int(self._starts[entry]) + offset * self._stride
        return Window(entry, range(start, min(start + self._num_frames, self._ends[entry])))


def locate(bounds: np.ndarray, index: int) -> tuple[int, int]:
    """For parts laid end to end at `bounds`: the part that holds `index`, and the place in it."""
    total = int(bounds[-1])
    if not -total <= operator.index(index) < total:
        raise IndexError(f"Sample {index} is out of range for a dataset of {total}.")
    index = int(index) % total
    part = int(bounds.searchsorted(index, side="right")) - 1
    return part, index - int(bounds[part])
