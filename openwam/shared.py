"""Memory that forked DataLoader workers share with their parent."""

import mmap

import numpy as np
from numpy.typing import DTypeLike

from openwam.errors import warn


class SharedArray:
    """Zeros that take memory only once written, and no space in /dev/shm.

    A pickled copy, as in a spawned worker, starts from zeros again: keep here only what can be
    worked out anew.
    """

    def __init__(self, length: int, dtype: DTypeLike) -> None:
        memory = mmap.mmap(-1, max(1, length * np.dtype(dtype).itemsize))
        self.values = np.ndarray(length, dtype, memory)

    def __reduce__(self) -> tuple:
        return SharedArray, (len(self.values), self.values.dtype)


class WarnOnce:
    """Gives each of `count` warnings once, however many workers and epochs run into it."""

    def __init__(self, count: int = 1) -> None:
        self._given = SharedArray(count, bool)

    def __call__(self, message: str, which: int = 0) -> None:
        if not self._given.values[which]:
            self._given.values[which] = True
            warn(message)
