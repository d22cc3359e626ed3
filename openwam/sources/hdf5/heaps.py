"""A check of HDF5's global heaps, which hold text and ragged rows.

The library loops forever, beyond the reach of Ctrl-C, on a heap that has a stretch of zeros, as an
interrupted download leaves. So each heap is checked as the library reads it.
"""

import io
import os
import struct
from typing import Any

_SIGNATURE = b"GCOL\1\0\0\0"
_HEADER = struct.Struct("<H6xI4x")  # An object's number and size. The heap's own size lies alike.


class HeapCheckingFile(io.FileIO):
    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        data = memoryview(buffer).cast("B")[:count]
        if data[: len(_SIGNATURE)] == _SIGNATURE:
            self._check_heap(self.tell() - count, data)
        return count

    def _check_heap(self, start: int, known: memoryview) -> None:
        def header(at: int) -> tuple[int, int]:
            if at + _HEADER.size <= len(known):
                return _HEADER.unpack_from(known, at)
            data = os.pread(self.fileno(), _HEADER.size, start + at)
            return _HEADER.unpack(data.ljust(_HEADER.size, b"\0"))

        at, (_, end) = _HEADER.size, header(0)
        while at + _HEADER.size <= end:
            number, size = header(at)
            # Number 0 is the free space, whose size includes its header.
            step = _HEADER.size + size + -size % 8 if number else size
            if not _HEADER.size <= step <= end - at:
                raise OSError(f"its heap is damaged at byte {start + at}")
            at += step
