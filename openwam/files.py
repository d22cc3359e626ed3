"""Small file helpers that readers and writers share."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree

from openwam.errors import DataError

_LFS_POINTER = b"version https://git-lfs"


@contextmanager
def published_whole(target: Path) -> Iterator[Path]:
    """A path at which to write a file or folder. It becomes `target` if the block succeeds."""
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
        os.replace(partial, target)
    finally:
        if partial.is_dir():
            rmtree(partial)
        partial.unlink(missing_ok=True)


def file_version(path: str | Path) -> str:
    """Text that changes with a file. The change time gives away a restored modification time."""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def unreadable(path: str | Path, problem: str) -> DataError:
    """The error for a file that failed to parse, naming a botched download where that shows."""
    try:
        with open(path, "rb") as file:
            head = file.read(len(_LFS_POINTER))
    except OSError as error:
        return DataError(f"{path} cannot be opened: {error.strerror}.")
    if head == _LFS_POINTER:
        return DataError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if not head:
        return DataError(f"{path} is empty. Download or record it again.")
    return DataError(f"{path} {problem}")
