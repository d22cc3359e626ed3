"""A camera whose frames are a dataset of JPEGs, one for each step."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from openwam.errors import DataError
from openwam.extras import import_extra
from openwam.files import file_version
from openwam.shared import SharedArray
from openwam.sources.hdf5.source import Hdf5Source
from openwam.video.jpeg import comments, decode_jpeg, draw_jpeg

MAX_JPEG_BYTES = 64 * 2**20
# RoboTwin and RoboDojo gave RGB arrays to OpenCV, which expects BGR. Newer frames say they did not.
_TRUE_RGB_MARK = b"XPL-RGB1"


class JpegCamera:
    def __init__(self, source: Hdf5Source, name: str, dataset: str, unmarked_are_bgr: bool) -> None:
        import_extra("simplejpeg", "hdf5")  # Or its absence would pass for damage.
        self.name, self._source, self._dataset = name, source, dataset
        self._unmarked_are_bgr = unmarked_are_bgr
        # Where the JPEGs are rows of one block, they are read without HDF5, which takes longer to
        # open than they take to decode. For each episode: change time, offset, bytes in a row.
        self._blocks = SharedArray(3 * len(source.lengths), np.int64)

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        """Nothing: the pictures come with the rows."""
        return {}

    def version(self, episode: int) -> str:
        version = file_version(self._source.path(episode))
        return f"{self._source.names[episode]} {version} {self._dataset} {self._unmarked_are_bgr}"

    def groups(self, episode: int, steps: Sequence[int]) -> list[range]:
        return [range(step, step + 1) for step in steps]

    def draw(self, episode: int, tiles: Mapping[int, np.ndarray]) -> None:
        for step, jpeg in zip(tiles, self._jpegs(episode, tiles), strict=True):
            try:
                draw_jpeg(jpeg, tiles[step], self._is_bgr(jpeg))
            except ValueError as error:
                raise self._undecodable(episode, step, error) from error

    def frames(self, episode: int) -> Iterator[np.ndarray]:
        """Every frame at its own size, uint8 RGB [H, W, 3]."""
        for step, jpeg in enumerate(self._jpegs(episode, range(self._source.lengths[episode]))):
            try:
                yield decode_jpeg(jpeg, self._is_bgr(jpeg))
            except ValueError as error:
                raise self._undecodable(episode, step, error) from error

    def _is_bgr(self, jpeg: bytes) -> bool:
        return self._unmarked_are_bgr and not any(_TRUE_RGB_MARK in text for text in comments(jpeg))

    def _undecodable(self, episode: int, step: int, error: Exception) -> DataError:
        problem = f"step {step} of {self._dataset!r} is not a sound JPEG ({error})."
        return self._source.damaged(episode, problem)

    def _jpegs(self, episode: int, steps: Iterable[int]) -> Iterator[bytes]:
        """They may be followed by padding."""
        block = self._blocks.values[3 * episode :][:3]
        with open(self._source.path(episode), "rb", buffering=0) as raw:
            changed = os.fstat(raw.fileno()).st_ctime_ns
            if block[0] != changed or not block[1]:
                with self._source.open(episode) as file:
                    dataset = file.series(self._dataset, self._source.lengths[episode])
                    row_bytes = dataset.dtype.itemsize * math.prod(dataset.shape[1:])
                    is_ragged = _check_bytes(dataset, row_bytes, f"{file.path}: {self._dataset!r}")
                    offset = None if is_ragged else dataset.id.get_offset()
                    if not offset:
                        yield from (dataset[step].tobytes() for step in steps)
                        return
                block[1:] = offset, row_bytes
                block[0] = changed  # Last, as other processes may be looking.
            offset, row_bytes = block[1:].tolist()
            for step in steps:
                yield os.pread(raw.fileno(), row_bytes, offset + int(step) * row_bytes)


def _check_bytes(dataset: Any, row_bytes: int, origin: str) -> bool:
    """Whether the rows differ in length. Anything but rows of bytes is an error."""
    dtype, rank = dataset.dtype, len(dataset.shape)
    is_ragged = rank == 1 and (dtype.metadata or {}).get("vlen") == np.uint8
    is_padded = (rank == 1 and dtype.kind in "SV") or (rank == 2 and dtype == np.uint8)
    if not (is_ragged or is_padded) or row_bytes > MAX_JPEG_BYTES:
        raise DataError(
            f"{origin} holds {dtype} of shape {dataset.shape}, not JPEGs of up to "
            f"{MAX_JPEG_BYTES >> 20} MiB."
        )
    return is_ragged
