"""A file in memory that a user's processes on one machine find by its name.

It has no path and no quota, unlike one in /dev/shm, and the kernel frees it when the last of those
processes ends, however that happens.
"""

import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

IS_SUPPORTED = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
_PATIENCE_SECONDS = 20


class MemoryFile:
    def __init__(self, name: str) -> None:
        self._name = name
        with _alone_on_this_machine():
            found = _find(name)
            self.descriptor = os.memfd_create(name) if found is None else found
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def __reduce__(self) -> tuple:
        return MemoryFile, (self._name,)

    @property
    def used_bytes(self) -> int:
        return os.fstat(self.descriptor).st_blocks * 512


@contextmanager
def _alone_on_this_machine() -> Iterator[None]:
    """Keeps ranks that start together from each making a file. A lock file would stay behind."""
    lock, deadline = os.open("/proc", os.O_RDONLY), time.monotonic() + _PATIENCE_SECONDS
    try:
        while time.monotonic() < deadline:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.005)
        yield
    finally:
        fcntl.flock(lock, fcntl.LOCK_UN)
        os.close(lock)


def _target(name: str) -> str:
    return f"/memfd:{name} (deleted)"


def _find(name: str) -> int | None:
    others = filter(str.isdigit, os.listdir("/proc"))
    for process in ("self", os.getppid(), *others):
        folder = f"/proc/{process}/fd"
        with suppress(OSError):  # Processes and descriptors come and go.
            if os.stat(folder).st_uid != os.geteuid():
                continue
            for link in (f"{folder}/{number}" for number in os.listdir(folder)):
                with suppress(OSError):
                    if os.readlink(link) == _target(name):
                        return reopen(link, name)
    return None


def reopen(link: str, name: str) -> int:
    """Open another process's descriptor, provided that it is still the memory file `name`."""
    held = os.open(link, os.O_PATH)
    try:
        ours = f"/proc/self/fd/{held}"
        if os.readlink(ours) != _target(name) or os.fstat(held).st_uid != os.geteuid():
            raise FileNotFoundError(f"{link} is no longer {name}.")
        return os.open(ours, os.O_RDWR)
    finally:
        os.close(held)
