"""Values of an episode's file, however its release spells and stores them."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from openwam.errors import DataError
from openwam.files import file_version
from openwam.sources.hdf5.file import MAX_COLUMN_BYTES, Hdf5File, open_hdf5

OBSERVATION, ACTION = "dataset/observation", "dataset/action"
_MAX_JSON_BYTES = 2**20
_held: ContextVar[tuple["EpisodeFile", Hdf5File] | None] = ContextVar("held_file", default=None)


@dataclass(frozen=True)
class EpisodeFile:
    """It is opened for each read, and must be the same file each time."""

    path: str
    version: str

    @contextmanager
    def open(self) -> Iterator[Hdf5File]:
        if (held := _held.get()) and held[0] == self:
            yield held[1]
            return
        if file_version(self.path) != self.version:
            raise DataError(f"{self.path} has changed since it was opened. Open it again.")
        with open_hdf5(self.path) as file:
            yield file

    @contextmanager
    def held_open(self) -> Iterator[None]:
        """The reads of this block share one opening. None of them may outlast it."""
        with self.open() as file:
            token = _held.set((self, file))
            try:
                yield
            finally:
                _held.reset(token)


def first_present(file: Hdf5File, *names: str) -> str | None:
    return next((name for name in names if file.get(name) is not None), None)


def attributes(file: Hdf5File, *names: str) -> dict[str, Any]:
    """Those of some groups or datasets, as plain values. Later names win."""
    nodes = [(name, node) for name in names if (node := file.get(name)) is not None]
    return {
        key: plain_value(value, f"{file.path}: {key!r} of {name!r}")
        for name, node in nodes
        for key, value in node.attrs.items()
    }


def plain_value(value: Any, origin: str) -> Any:
    """Text, a number, or a list of them."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain_value(item, origin) for item in value]
    if isinstance(value, str):  # h5py escapes the bytes that the declared encoding lacks.
        value = value.encode(errors="surrogateescape")
    if not isinstance(value, bytes):
        return value if isinstance(value, int | float) else None
    try:
        return value.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from None


def items(value: Any) -> list[str]:
    """The entries of a list, which may be written as one text such as `[x, y, z]`."""
    entries = value if isinstance(value, list) else [] if value is None else [value]
    if len(entries) == 1:
        entries = str(entries[0]).strip().strip("[]()").replace(",", " ").split()
    return [str(entry).strip(" '\"") for entry in entries]


def text(value: Any) -> str:
    parts = value if isinstance(value, list) else [] if value is None else [value]
    return " ".join(map(str, parts)).strip()


def array(file: Hdf5File, name: str) -> np.ndarray:
    dataset = file.dataset(name)
    if math.prod(dataset.shape) * dataset.dtype.itemsize > MAX_COLUMN_BYTES:
        raise DataError(f"{file.path}: {name!r} is over {MAX_COLUMN_BYTES >> 30} GiB.")
    return np.asarray(dataset[()])


def json_value(file: Hdf5File, name: str) -> Any:
    """A dataset that holds JSON text, or else its numbers."""
    if file.dataset(name).dtype.kind in "iuf":
        return array(file, name).tolist()
    try:
        return json.loads(file.text(name)[:_MAX_JSON_BYTES])
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{file.path}: {name!r} is not valid JSON ({error}).") from None
