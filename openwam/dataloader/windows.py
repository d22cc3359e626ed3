"""Which steps of which episode a sample covers."""

import math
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
        self._counts = np.maximum((ends - starts - min_steps) // stride + 1, 0)
        self._bounds = np.append(0, np.cumsum(self._counts))

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, index: int) -> Window:
        entry, offset = locate(self._bounds, index)
        start = int(self._starts[entry]) + offset * self._stride
        return Window(entry, range(start, min(start + self._num_frames, self._ends[entry])))

    @property
    def layout(self) -> list:
        """All that decides which window an index stands for."""
        return [self._starts.tolist(), self._counts.tolist(), self._stride]

    def shown(self, entry: int, steps: range, offsets: range) -> list[int]:
        """Those of `steps` that some window of the entry shows, at `offsets` from its start."""
        first, last = int(self._starts[entry]), int(self._ends[entry]) - 1
        starts = range(first, first + int(self._counts[entry]) * self._stride, self._stride)
        pads = bool(starts) and starts[-1] + offsets[-1] > last
        return [
            step
            for step in range(steps.start, min(steps.stop, last + 1))
            if any(step - offset in starts for offset in offsets) or (pads and step == last)
        ]

    def most_frames(self, offsets: range) -> np.ndarray:
        """For each entry, a close upper bound on the number of frames that its windows show."""
        spacing = math.gcd(self._stride, offsets.step)
        on_grid = (np.maximum(self._ends - self._starts, 0) + 2 * spacing - 2) // spacing
        return np.minimum(on_grid, self._counts * len(offsets))


def locate(bounds: np.ndarray, index: int) -> tuple[int, int]:
    """For parts laid end to end at `bounds`: the part that holds `index`, and the place in it."""
    total = int(bounds[-1])
    if not -total <= operator.index(index) < total:
        raise IndexError(f"Sample {index} is out of range for a dataset of {total}.")
    index = int(index) % total
    part = int(bounds.searchsorted(index, side="right")) - 1
    return part, index - int(bounds[part])
