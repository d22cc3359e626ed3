"""What a loader tells the reader about the sample in hand, through any datasets that wrap it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from openwam.cache.memory import MemoryStore

NewClip = Callable[[tuple[int, ...]], np.ndarray]  # From a shape to the uint8 array to draw on.


@dataclass(frozen=True)
class Ring:
    """Room for the frames around one run's current window."""

    store: MemoryStore
    offset: int
    nbytes: int


@dataclass
class Tally:
    """Counts of frames."""

    needed: int = 0
    cached: int = 0


@dataclass(frozen=True)
class Visit:
    epoch: int | None = None
    repeat: int = 0  # How often this window has come before in the epoch.
    in_runs: bool = False  # Neighbouring indices should stay neighbouring windows.
    ring: Ring | None = None
    tally: Tally = field(default_factory=Tally)
    is_sent_as_is: bool = False  # Nothing in the worker will look at the sample's images.
    new_clip: NewClip | None = None  # If set, a sample's video is that array, not images.


_current: ContextVar[Visit | None] = ContextVar("visit", default=None)


def current_visit() -> Visit:
    return _current.get() or Visit()


@contextmanager
def visiting(visit: Visit) -> Iterator[None]:
    token = _current.set(visit)
    try:
        yield
    finally:
        _current.reset(token)
