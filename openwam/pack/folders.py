"""The names of PACK's folders and files, and which folder holds a split."""

import re
from pathlib import Path
from typing import NamedTuple

from openwam.dataloader.splits import TRAIN, known_split
from openwam.errors import ConfigError, EmptySplitError, MissingFileError, listing
from openwam.sources.folder import DatasetFolder

BLOCKS, POSITIONS, CONTAINERS = "blocks.txt", "pos.txt", "container.txt"
MOVE, SMALL, LARGE = "dep_move.txt", "dep_small.txt", "dep_large.txt"
FILES = (BLOCKS, POSITIONS, MOVE, SMALL, LARGE, CONTAINERS)
_NAME = re.compile(r"pack-(train|valid)-(\d+)-(\d+)-(-?\d+)-(\d+)-(\d+)")


class FolderName(NamedTuple):
    split: str
    blocks: int
    instances: int
    width: int
    """0: each instance has its own. Negative: the precedences are random."""
    min_size: int
    max_size: int
    """Exclusive."""

    def __str__(self) -> str:
        return "-".join(map(str, ("pack", *self)))


def parse_name(folder: Path) -> FolderName | None:
    match = _NAME.fullmatch(folder.name)
    return FolderName(match[1], *map(int, match.groups()[1:])) if match else None


def existing_folder(path: str | Path) -> Path:
    folder = Path(path).expanduser().resolve()
    if not folder.is_dir():
        raise MissingFileError(f"{path} is not a folder. Give the one that holds {BLOCKS}.")
    return folder


def named_folders(parent: Path) -> dict[Path, FolderName]:
    names = {path: parse_name(path) for path in sorted(parent.glob("pack-*")) if path.is_dir()}
    return {path: name for path, name in names.items() if name}


def folder_of_split(dataset_dir: str, split: str, follow_links: bool) -> Path:
    """`dataset_dir`, a folder inside it, or the validation folder beside a training one."""
    folder = existing_folder(dataset_dir)
    wanted = "train" if known_split(split, {}, str(folder)) == TRAIN else "valid"
    own = parse_name(folder)
    if own is None and (folder / POSITIONS).exists():
        if wanted == "train":
            return folder
        raise EmptySplitError(
            f"{folder} has no validation split. If it is one, load it with `split: train` or "
            "give it a name such as pack-valid-10-1000-7-1-5."
        )
    if own and own.split == wanted:
        return folder
    if own and wanted == "train":
        raise ConfigError(f"{folder} holds validation data. Set `split: val`.")

    parent = folder.parent if own else folder
    found = [
        path
        for path, name in named_folders(parent).items()
        if name.split == wanted and (not own or (name.blocks, name[3:]) == (own.blocks, own[3:]))
    ]
    if len(found) > 1:
        raise ConfigError(
            f"{parent} has several {wanted} folders: {listing(path.name for path in found)}. "
            "Set `dataset_dir` to one of them."
        )
    if not found:
        like = f" to match {folder.name}" if own else ""
        raise EmptySplitError(
            f"{parent} has no pack-{wanted}-* folder{like}. Run `openwam pack generate`, or "
            "correct `dataset_dir`."
        )
    return Path(DatasetFolder(parent, follow_links).path(found[0].name))
