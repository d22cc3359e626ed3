"""Errors and warnings about data or config.

Each takes just a message, so that a DataLoader can raise a worker's error again with its type.
"""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable


class DatasetError(Exception):
    """The base of every error about data or config."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError, one of the mix-ins, would add quotes.


class ConfigError(DatasetError, ValueError):
    """A setting or argument is unknown, malformed or at odds with the data."""


class EmptySplitError(ConfigError):
    """The split that was asked for has no samples."""


class ReaderError(DatasetError, TypeError):
    """A reader class does not keep the contract of its base."""


class DataError(DatasetError, ValueError):
    """A file is damaged or disagrees with another."""


class MissingFileError(DatasetError, FileNotFoundError):
    """A file that the config needs is absent."""


class UnknownTaskError(DatasetError, KeyError):
    """A row names a task that the dataset does not list."""


class FrameError(DatasetError, RuntimeError):
    """A frame cannot be read."""


class DatasetWarning(UserWarning):
    """The samples are right, but the data has an oddity worth knowing about."""


def warn(message: str) -> None:
    warnings.warn(message, DatasetWarning, stacklevel=2)


def listing(items: Iterable[object], limit: int = 12) -> str:
    """The first `limit` items, and a count of the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest if names else "none"


def suggestion(found: object, valid: Iterable[str]) -> str:
    """The end of an error about an unknown name: the nearest valid one, then all of them."""
    by_folded = {name.casefold(): name for name in valid}
    nearest = difflib.get_close_matches(str(found).casefold()[:200], by_folded, n=1, cutoff=0.3)
    hint = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    return f"{hint}Valid: {listing(by_folded.values(), limit=60)}."
