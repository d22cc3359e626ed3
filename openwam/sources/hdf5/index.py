"""The number of steps in each file, remembered so that a later run opens none of them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from openwam.errors import warn
from openwam.notes import read_note, write_note
from openwam.stats.store import digest, user_cache

FORMAT_VERSION = 2

Index = dict[str, list[int]]  # File name -> size, modification time, change time, steps.


def indexed_lengths(
    root: Path,
    column: str,
    files: dict[str, os.stat_result],
    measure: Callable[[Sequence[str]], list[int]],
) -> list[int]:
    """The steps of `column` in each file. `measure` counts them in new or changed files."""
    if len(files) == 1:  # The folder's index may take longer to read than the file.
        return measure(list(files))
    path = user_cache() / f"hdf5-index-v{FORMAT_VERSION}" / f"{digest([str(root), column])}.note"
    stamps = {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in files.items()}

    def stale() -> list[str]:
        return [name for name, stamp in stamps.items() if index.get(name, [])[:-1] != stamp]

    def update() -> None:
        names = stale()
        for name, length in zip(names, measure(names), strict=True):
            index[name] = [*stamps[name], length]

    index: Index = read_note(path) or {}
    if stale():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):  # One rank reads the files, for all.
                index = read_note(path) or {}
                update()
                write_note(path, index)
        except OSError as error:
            warn(
                f"No index can be kept in {path.parent} ({error.strerror}), so each start reads "
                "every HDF5 file. Set OPENWAM_CACHE_DIR to a writable folder."
            )
            update()
    return [index[name][-1] for name in files]
