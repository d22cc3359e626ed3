"""Which LeRobot roots a `dataset_dir` stands for."""

import glob
import os
from pathlib import Path
from typing import Any

from openwam.errors import ConfigError, MissingFileError
from openwam.sources.folder import DatasetFolder
from openwam.sources.lerobot.info import INFO_FILE

_MAX_ROOT_DEPTH = 3


def find_roots(dataset_dir: Any, follow_links: bool) -> list[Path]:
    """Each named folder, or else the datasets inside it."""
    names = dataset_dir if isinstance(dataset_dir, list) else [dataset_dir]
    if not names or not all(isinstance(name, str | os.PathLike) and name for name in names):
        raise ConfigError(f"`dataset_dir` must be a path or a list of paths, not {dataset_dir!r}.")
    roots: dict[Path, Path] = {}
    for path in (Path(os.path.expanduser(name)) for name in names):
        if not path.is_dir():
            raise MissingFileError(f"`dataset_dir` names {path.absolute()}, which is not a folder.")
        folder = DatasetFolder(path, follow_links)
        found = [] if folder.has(INFO_FILE) else _nested_roots(folder)
        for root in [path / name for name in found] or [path]:
            if root.resolve() in roots:
                raise ConfigError(f"`dataset_dir` includes {root.resolve()} twice. Name it once.")
            roots[root.resolve()] = root
    return list(roots.values())


def _nested_roots(folder: DatasetFolder) -> list[Path]:
    roots, level = [], [Path()]
    for _ in range(_MAX_ROOT_DEPTH):
        children = [
            Path(name) for parent in level for name in folder.find(f"{glob.escape(str(parent))}/*/")
        ]
        roots += [child for child in children if folder.has(f"{child}/{INFO_FILE}")]
        level = sorted(set(children) - set(roots))
    return sorted(roots)
