"""The order of an epoch, as a pure function of seed and epoch with no memory for each sample.

Saved loader states rely on these orders: changing one needs a new version of the state.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xxhash import xxh64_intdigest

from openwam.dataloader.windows import locate

MAX_RUN = 128
_ROUNDS = 12
_MIN_SIDE = 16  # A Feistel network on a smaller square mixes poorly.
_PAIR = struct.Struct("<QQ")


def hashed(*parts: object) -> int:
    """64 bits that near values do not share, as they would a sum."""
    return xxh64_intdigest(" ".join(map(str, parts)).encode())


class Permutation:
    """A Feistel network on the smallest square that holds `size`, applied until it lands inside."""

    def __init__(self, size: int, key: int) -> None:
        self._size, self._key = size, key
        self._side = max(_MIN_SIDE, math.isqrt(max(size - 1, 0)) + 1)

    def __getitem__(self, place: int) -> int:
        side = self._side
        while True:
            left, right = divmod(place, side)
            for turn in range(_ROUNDS):
                noise = xxh64_intdigest(_PAIR.pack(turn, right), self._key)
                left, right = right, (left + noise) % side
            place = left * side + right
            if place < self._size:
                return place


class Tape:
    """Every index once: cut into runs from a random start, and the runs shuffled."""

    def __init__(self, size: int, run: int, key: int) -> None:
        self._size, self._run, self._whole_runs = size, run, size // run
        self._runs, self._start = Permutation(self._whole_runs, key), hashed(key, "start")

    def __getitem__(self, place: int) -> int:
        run, within = divmod(place, self._run)
        run = self._runs[run] if run < self._whole_runs else run
        return (self._start + run * self._run + within) % self._size


class Lanes:
    """Reads a sequence as `count` stretches side by side, one item from each in turn."""

    def __init__(self, size: int, count: int) -> None:
        self._count = count
        self._bounds = np.append(0, np.cumsum(self._taken(size)))

    def __getitem__(self, position: int) -> int:
        turn, lane = divmod(position, self._count)
        return int(self._bounds[lane]) + turn

    def rest(self, position: int) -> "_Rest":
        """What is left of the sequence once `position` items have been read."""
        firsts = self._bounds[:-1] + self._taken(position)
        return _Rest(firsts, np.append(0, np.cumsum(self._bounds[1:] - firsts)))

    def _taken(self, position: int) -> np.ndarray:
        return (position - np.arange(self._count) + self._count - 1) // self._count


@dataclass(frozen=True)
class _Rest:
    firsts: np.ndarray
    bounds: np.ndarray

    def __getitem__(self, place: int) -> int:
        lane, within = locate(self.bounds, place)
        return int(self.firsts[lane]) + within


class BlockOrder:
    """Lanes over a tape. Each phase, (first position, lanes), lays new lanes over what is left."""

    def __init__(self, size: int, run: int, key: int, phases: Sequence[Sequence[int]]) -> None:
        self._layers: list[Tape | _Rest | Lanes] = [Tape(size, run, key)]
        *earlier, (self._first, count) = phases
        for (first, lanes), (stop, _) in zip(earlier, phases[1:], strict=True):
            self._layers.append(Lanes(size - first, lanes).rest(stop - first))
        self._layers.append(Lanes(size - self._first, count))

    def __getitem__(self, position: int) -> int:
        place = position - self._first
        for layer in reversed(self._layers):
            place = layer[place]
        return place


@dataclass(frozen=True)
class Sharing:
    """How the ranks take each step's samples from the front of what is left of an epoch."""

    batch_size: int
    world_size: int
    drop_last: bool
    keep_all: bool  # Even if some ranks must then get an empty batch.

    @property
    def full_step(self) -> int:
        return self.batch_size * self.world_size

    def step_size(self, left: int) -> int:
        """The samples that all ranks together take next. With 0, the epoch is over."""
        full, ranks = self.full_step, self.world_size
        if self.drop_last:
            return full if left >= full else 0
        if left <= full:
            return left if left >= ranks or self.keep_all else 0
        # Hold back enough to give every rank a sample in the last step.
        return left - ranks if left - full < ranks and left >= 2 * ranks else full

    def steps(self, left: int) -> int:
        count = max(left // self.full_step - 1, 0)
        left -= count * self.full_step
        while size := self.step_size(left):
            count, left = count + 1, left - size
        return count

    def share(self, step: range, rank: int) -> range:
        start, stop = (-(-len(step) * edge // self.world_size) for edge in (rank, rank + 1))
        return step[start:stop]
