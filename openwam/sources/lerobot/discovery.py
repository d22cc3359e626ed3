"""Which LeRobot roots a `dataset_dir` stands for."""

from pathlib import Path, PurePosixPath
from typing import Any

from openwam.sources.folder import DatasetFolder, named_folders, once_each
from openwam.sources.lerobot.info import INFO_FILE

_MAX_ROOT_DEPTH = 3


def find_roots(dataset_dir: Any, follow_links: bool) -> list[Path]:
    """Each named folder, or else the datasets inside it."""
    return once_each(
        root
        for path in named_folders(dataset_dir)
        for root in roots_in(path, follow_links) or [path]
    )


def roots_in(path: Path, follow_links: bool) -> list[Path]:
    """The folder if it is a root, or else those inside it."""
    folder, level = DatasetFolder(path, follow_links), [PurePosixPath()]
    roots: list[PurePosixPath] = []
    for depth in range(_MAX_ROOT_DEPTH + 1):
        folder.fetch(str(name / INFO_FILE) for name in level if "meta" in folder.subfolders(name))
        found = {name for name in level if folder.has(str(name / INFO_FILE))}
        roots += found
        parents = set(level) - found if depth < _MAX_ROOT_DEPTH else ()
        level = [parent / child for parent in parents for child in folder.subfolders(parent)]
    return [path / name for name in sorted(roots)]
