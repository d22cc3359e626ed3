"""Frames as records that vouch for themselves. This is version 1 of the stored format.

A record is a frame's RGB bytes, then two little-endian 64-bit XXH3 hashes: a tag that says which
frame it is, and a checksum of the bytes. One that is absent, stale, half written or damaged reads
as a miss, so readers and writers need no locks, and a writer may be killed at any moment.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

_WORD = struct.Struct("<Q")
TRAILER_BYTES = 2 * _WORD.size


class Store(Protocol):
    def has_room(self, nbytes: int) -> bool: ...

    def give_up(self, reason: str) -> None:
        """A write has failed: from now on there is no room."""


@dataclass(frozen=True)
class Records:
    """One episode's frames in a file. It is read and written, not mapped: a mapping would kill the
    process once the disk is full or the file is cut."""

    store: Store
    descriptor: int
    offset: int
    record_bytes: int
    places: int  # Step s has the place s % places.
    identity: int  # Changes whenever the episode's frames could.

    def read(self, step: int, frame: np.ndarray) -> bool:
        """Whether `frame` now holds that step. If not, it holds anything."""
        tag, checksum, expected = bytearray(_WORD.size), bytearray(_WORD.size), self._tag(step)
        try:
            os.preadv(self.descriptor, [frame.data, tag, checksum], self._start(step))
        except OSError:
            return False
        return tag == _WORD.pack(expected) and checksum == _checksum(frame, expected)

    def seems_to_hold(self, step: int) -> bool:
        """By the tag alone."""
        try:
            end = self._start(step) + self.record_bytes
            tag = os.pread(self.descriptor, _WORD.size, end - TRAILER_BYTES)
        except OSError:
            return False
        return tag == _WORD.pack(self._tag(step))

    def write(self, step: int, frame: np.ndarray) -> None:
        tag = self._tag(step)
        trailer = _WORD.pack(tag) + _checksum(frame, tag)
        try:
            written = os.pwritev(self.descriptor, [frame.data, trailer], self._start(step))
        except OSError as error:
            self.store.give_up(str(error.strerror))
        else:
            if written < self.record_bytes:
                self.store.give_up("No space left")

    @contextmanager
    def claim(self, step: int) -> Iterator[bool]:
        """False while another process has claimed this step. It only saves work, so none waits."""
        byte, is_ours = (1, self._start(step)), True
        try:
            fcntl.lockf(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, *byte)
        except OSError as error:  # Some file systems have no locks.
            is_ours = not isinstance(error, BlockingIOError | PermissionError)
        try:
            yield is_ours
        finally:
            with suppress(OSError):
                fcntl.lockf(self.descriptor, fcntl.LOCK_UN, *byte)

    def _start(self, step: int) -> int:
        return self.offset + step % self.places * self.record_bytes

    def _tag(self, step: int) -> int:
        return xxh3_64_intdigest(_WORD.pack(step), self.identity)


def _checksum(frame: np.ndarray, tag: int) -> bytes:
    return _WORD.pack(xxh3_64_intdigest(frame.data, tag))
