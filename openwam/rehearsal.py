"""Building readers to see what they would do, while their datasets stay as they are."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Exclusions = Mapping[Path, Collection[int]]  # Episode numbers, by resolved folder.

rehearsed_exclusions: ContextVar[Exclusions | None] = ContextVar("rehearsal", default=None)


@contextmanager
def rehearsal(exclusions: Exclusions) -> Iterator[None]:
    """Readers built in the block save no statistics, and leave those episodes out as well."""
    token = rehearsed_exclusions.set(exclusions)
    try:
        yield
    finally:
        rehearsed_exclusions.reset(token)
