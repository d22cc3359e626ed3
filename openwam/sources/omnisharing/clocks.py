"""Clocks of unstated unit, and which frame lies nearest to each row."""

from dataclasses import dataclass

import numpy as np

from openwam.errors import DataError
from openwam.sources.hdf5 import Hdf5File
from openwam.sources.omnisharing.file import first_present

MAX_GAP_MS = 100.0  # By default, between a row and its frame: three frames.
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # In microseconds.
_LONGEST_STEP = 500_000  # So streams of 2 to 2,000 Hz each have one possible unit.


@dataclass(frozen=True)
class Clock:
    microseconds: np.ndarray  # int64, never falling.
    stored_unit: str

    def __len__(self) -> int:
        return len(self.microseconds)

    @property
    def rate(self) -> float | None:
        """Ticks a second, by the median step."""
        steps = np.diff(self.microseconds)
        return 1e6 / float(np.median(steps[steps > 0])) if steps.any() else None

    def nearest(self, other: "Clock") -> np.ndarray:
        """For each tick of `other`, the nearest of this clock's; of two, the earlier."""
        own, times = self.microseconds, other.microseconds
        if np.array_equal(own, times):  # Even where a time repeats.
            return np.arange(len(own))
        after = own.searchsorted(times).clip(max=len(own) - 1)
        before = own.searchsorted(own[(after - 1).clip(min=0)])
        return np.where(times - own[before] <= own[after] - times, before, after)

    def within(self, other: "Clock") -> "Clock":
        """The ticks that are at most half a step outside the span of `other`."""
        own, margin = self.microseconds, 5e5 / (other.rate or np.inf)
        first, last = other.microseconds[[0, -1]]
        return Clock(own[(own >= first - margin) & (own <= last + margin)], self.stored_unit)


def read_clock(file: Hdf5File, *names: str) -> Clock | None:
    """The first of those datasets that the file has."""
    if (name := first_present(file, *names)) is None:
        return None
    count = len(file.series(name))
    if not count:
        return Clock(np.zeros(0, np.int64), "ms")
    ticks = file.numbers(name, count).ravel()
    if len(ticks) != count or not (np.abs(ticks) < 2.0**62).all():
        raise DataError(f"{file.path}: {name!r} does not hold one time for each step.")
    ticks = ticks.astype(np.float64 if ticks.dtype.kind == "f" else np.int64)
    steps = np.diff(ticks)
    if (steps < 0).any():
        raise DataError(f"{file.path}: {name!r} runs backwards at step {np.argmax(steps < 0) + 1}.")
    if count > 1 and not steps.any():
        raise DataError(f"{file.path}: {name!r} stands still, so it times nothing.")
    step = np.median(steps[steps > 0]) if count > 1 else 33
    unit = next((unit for unit, size in _UNITS.items() if step * size <= _LONGEST_STEP), "ns")
    if ticks.dtype.kind == "i" and unit == "ns":
        return Clock(ticks // 1000, unit)  # A float has too few digits.
    return Clock(np.rint(ticks * _UNITS[unit]).astype(np.int64), unit)
