"""Frames in a folder, with a file of records for each episode."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from openwam.errors import ConfigError, warn
from openwam.shared import SharedArray

FORMAT_VERSION = 1
_RESERVE_SHARE, _MAX_RESERVE_BYTES = 0.05, 20 * 10**9  # Left free, for checkpoints.
_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


class DiskStore:
    def __init__(self, cache_dir: str, name: str) -> None:
        top = Path(cache_dir).expanduser().absolute()
        if top.exists() and not top.is_dir():
            raise ConfigError(f"`frame_cache_dir` is {top}, which is a file. Name a folder.")
        self.folder = top / f"v{FORMAT_VERSION}" / name
        self._has_failed = SharedArray(1, bool)

    @property
    def free_bytes(self) -> int:
        existing = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        disk = shutil.disk_usage(existing)
        return max(0, disk.free - min(int(_RESERVE_SHARE * disk.total), _MAX_RESERVE_BYTES))

    def used_bytes(self, number: int) -> int:
        path = self._path(number)
        return path.stat().st_blocks * 512 if path.exists() else 0

    @contextmanager
    def open(self, number: int) -> Iterator[int | None]:
        """The descriptor of an episode's file, if there is one or it can be made."""
        path, descriptor = self._path(number), None
        try:
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | _FLAGS, 0o666)
        except OSError as error:
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | _FLAGS)
            if descriptor is None:
                self.give_up(str(error.strerror))
        try:
            yield descriptor
        finally:
            if descriptor is not None:
                with suppress(OSError):  # Over a network, a failed write may show only here.
                    os.close(descriptor)

    def has_room(self, nbytes: int) -> bool:
        if not self._has_failed.values[0] and nbytes > self.free_bytes:
            self.give_up("Its disk is nearly full")
        return not self._has_failed.values[0]

    def give_up(self, reason: str) -> None:
        if not self._has_failed.values[0]:
            self._has_failed.values[0] = True
            warn(
                f"No more frames can be kept in {self.folder}: {reason}. Make room, or change "
                "`frame_cache_dir`. Samples are not affected."
            )

    def _path(self, number: int) -> Path:
        return self.folder / f"episode-{number:06d}.frames"
