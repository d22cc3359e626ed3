"""Reading one HDF5 file that is not trusted. Nothing stays open, so forking is safe at any time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from openwam.errors import DataError, DatasetError, listing
from openwam.extras import import_extra
from openwam.files import unreadable
from openwam.sources.hdf5.heaps import HeapCheckingFile

MAX_STEPS = 10**7
MAX_COLUMN_BYTES = 2**30
_MAX_TEXT_BYTES = 2**20


class Hdf5File:
    """An open file, as `open_hdf5` gives it."""

    def __init__(self, path: str, h5py: Any, file: Any) -> None:
        self.path, self._h5py, self._file = path, h5py, file
        self._nodes: dict[str, Any] = {}

    def get(self, name: str) -> Any:
        """An h5py group or dataset, or None. A link could lead to any file on the machine."""
        if name not in self._nodes:
            self._nodes[name] = self._find(name)
        return self._nodes[name]

    def _find(self, name: str) -> Any:
        node, h5py = self._file, self._h5py
        for part in name.encode().strip(b"/").split(b"/"):
            if not (isinstance(node, h5py.h5g.GroupID) and part and node.links.exists(part)):
                return None
            if node.links.get_info(part).type != h5py.h5l.TYPE_HARD:
                raise DataError(f"{self.path}: {name!r} is a link, and links are not followed.")
            node = h5py.h5o.open(node, part)
        if not isinstance(node, h5py.h5d.DatasetID):
            return h5py.Group(node) if isinstance(node, h5py.h5g.GroupID) else None
        storage = node.get_create_plist()
        if storage.get_layout() == h5py.h5d.VIRTUAL or storage.get_external_count():
            raise DataError(f"{self.path}: {name!r} is stored in other files, which are not read.")
        return h5py.Dataset(node, readonly=True)

    def children(self, name: str) -> list[str]:
        group = self.get(name) if name else self._h5py.Group(self._file)
        return list(group) if isinstance(group, self._h5py.Group) else []

    def dataset(self, name: str) -> Any:
        dataset = self.get(name)
        if not isinstance(dataset, self._h5py.Dataset) or dataset.shape is None:
            parent = name
            while parent and not self.children(parent):
                parent = parent.rpartition("/")[0]
            raise DataError(
                f"{self.path} has no dataset {name!r}. "
                f"'/{parent}' holds: {listing(self.children(parent))}."
            )
        return dataset

    def series(self, name: str, steps: int | None = None) -> Any:
        """A dataset that has one entry for each step."""
        dataset = self.dataset(name)
        shape = dataset.shape
        if not shape or shape[0] > MAX_STEPS or steps not in (None, shape[0]):
            expected = f"up to {MAX_STEPS}" if steps is None else steps
            raise DataError(f"{self.path}: {name!r} has shape {shape}, not {expected} steps.")
        return dataset

    def numbers(self, name: str, steps: int) -> np.ndarray:
        """A numeric series, [steps, ...]. One number a step is [steps, 1], however it is stored."""
        dataset = self.series(name, steps)
        shape, dtype = dataset.shape, dataset.dtype
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize > MAX_COLUMN_BYTES:
            raise DataError(
                f"{self.path}: {name!r} holds {dtype} of shape {shape}, not up to "
                f"{MAX_COLUMN_BYTES >> 30} GiB of numbers."
            )
        return dataset[()].reshape(steps, *shape[1:] or [1])

    def text(self, name: str) -> str:
        dataset = self.dataset(name)
        is_text = self._h5py.check_string_dtype(dataset.dtype) and dataset.size == 1
        if not is_text or dataset.dtype.itemsize > _MAX_TEXT_BYTES:
            raise DataError(
                f"{self.path}: {name!r} holds {dataset.dtype} of shape {dataset.shape}, "
                "not one text."
            )
        try:
            return np.asarray(dataset[()], object).item().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise DataError(f"{self.path}: {name!r} is not UTF-8 text ({error}).") from None


@contextmanager
def open_hdf5(path: str) -> Iterator[Hdf5File]:
    h5py = import_extra("h5py", "hdf5")
    try:
        with HeapCheckingFile(path) as raw, h5py.File(raw, "r") as file:
            yield Hdf5File(path, h5py, file.id)
    except DatasetError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise unreadable(
            path,
            f"cannot be read as HDF5 ({error}). If the recording or download was interrupted, "
            "repeat it.",
        ) from error
