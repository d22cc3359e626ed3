"""The number of steps in each file, remembered so that a later run opens none of them."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from openwam.errors import warn
from openwam.files import published_whole
from openwam.stats.store import digest, user_cache

FORMAT_VERSION = 1

Index = dict[str, list[int]]  # File name -> size, modification time, change time, steps.


def indexed_lengths(
    root: Path,
    column: str,
    files: dict[str, os.stat_result],
    measure: Callable[[Sequence[str]], list[int]],
) -> list[int]:
    """The steps of `column` in each file. `measure` counts them in new or changed files."""
    path = user_cache() / f"hdf5-index-v{FORMAT_VERSION}" / f"{digest([str(root), column])}.json"
    stamps = {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in files.items()}

    def stale() -> list[str]:
        return [name for name, stamp in stamps.items() if index.get(name, [])[:-1] != stamp]

    def update() -> None:
        names = stale()
        for name, length in zip(names, measure(names), strict=True):
            index[name] = [*stamps[name], length]

    index = _read(path)
    if stale():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):  # One rank reads the files, for all.
                index = _read(path)
                update()
                with published_whole(path) as partial:
                    partial.write_text(json.dumps(index), encoding="utf-8")
        except OSError as error:
            warn(
                f"No index can be kept in {path.parent} ({error.strerror}), so each start reads "
                "every HDF5 file. Set OPENWAM_CACHE_DIR to a writable folder."
            )
            update()
    return [index[name][-1] for name in files]


def _read(path: Path) -> Index:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}
