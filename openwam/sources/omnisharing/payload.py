"""A dataset of bytes, as a file that is read in place."""

import io
import os
from typing import Any, BinaryIO, cast

import numpy as np

from openwam.errors import DataError
from openwam.sources.hdf5 import Hdf5File

MAX_PAYLOAD_BYTES = 16 * 2**30
_MAX_CHUNK_BYTES = 256 * 2**20


class _Payload(io.RawIOBase):
    def __init__(self, dataset: Any) -> None:
        self._dataset, self._size, self._position = dataset, len(dataset), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = np.frombuffer(buffer, self._dataset.dtype)
        values = self._dataset[self._position : self._position + len(target)]
        target[: len(values)] = values
        self._position += len(values)
        return len(values)


def open_payload(file: Hdf5File, name: str) -> BinaryIO:
    """Valid while `file` is open."""
    dataset = file.dataset(name)
    is_bytes = dataset.ndim == 1 and dataset.dtype.kind in "iu" and dataset.dtype.itemsize == 1
    # HDF5 unpacks a whole chunk for each read from it.
    chunk_bytes = dataset.chunks[0] if dataset.chunks and dataset.compression else 0
    if not is_bytes or len(dataset) > MAX_PAYLOAD_BYTES or chunk_bytes > _MAX_CHUNK_BYTES:
        raise DataError(
            f"{file.path}: {name!r} holds {dataset.dtype} of shape {dataset.shape}, not a video of "
            f"up to {MAX_PAYLOAD_BYTES >> 30} GiB in chunks of up to {_MAX_CHUNK_BYTES >> 20} MiB."
        )
    return cast(BinaryIO, io.BufferedReader(_Payload(dataset), max(chunk_bytes, 2**16)))
