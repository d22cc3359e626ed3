"""Configs for a folder that holds no LeRobot dataset, from its names and one of its files."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from openwam.config import load_config, plain
from openwam.doctor.literal import literal
from openwam.errors import DataError, MissingFileError, listing
from openwam.pack.folders import FILES, named_folders, parse_name
from openwam.sources.folder import DatasetFolder
from openwam.sources.hdf5 import Hdf5File, open_hdf5
from openwam.sources.omnisharing.names import EpisodeName, hdf5_files

_OTHER_ROBODOJO_ROBOTS = ("piper", "piper_x")


def other_configs(path: Path, follow_links: bool) -> list[dict[str, Any]]:
    """One for each kind of data: each hand model, or each robot."""
    folder = DatasetFolder(path, follow_links)
    if packs := _pack_folders(folder):
        return list(map(_pack_config, packs))
    try:
        names = hdf5_files(folder)
    except MissingFileError:
        raise MissingFileError(
            f"{folder.root} holds no dataset: no meta/info.json, no HDF5 episodes and no PACK "
            f"files. It holds: {listing(folder.children(''))}."
        ) from None
    if models := {EpisodeName.parse(name).hand_model for name in names if EpisodeName.fits(name)}:
        return [_config("omnisharing", folder, hand_model=model) for model in sorted(models)]
    by_robot: dict[str, list[str]] = {}
    for name in names:
        by_robot.setdefault(_robot_and_variant(folder, name)[0], []).append(name)
    return [_benchmark_config(folder, files) for files in by_robot.values()]


def _pack_folders(top: DatasetFolder) -> list[DatasetFolder]:
    """The folder itself, those in it, or those in `rand_2d` and its like."""
    if any(map(top.has, FILES)):
        return [top]
    parents = [top.root, *(top.root / name for name in top.subfolders("."))]
    names = (path.relative_to(top.root) for parent in parents for path in named_folders(parent))
    return [DatasetFolder(Path(top.path(str(name)))) for name in names]


def _pack_config(folder: DatasetFolder) -> dict[str, Any]:
    name = parse_name(folder.root)
    return _config("pack", folder) | ({"split": "val"} if name and name.split == "valid" else {})


def _robot_and_variant(folder: DatasetFolder, name: str) -> tuple[str, str | None]:
    """From the name of the folder that holds `data/`. Only RoboTwin's names give a variant."""
    leaf = (folder.root / name).parent.parent.name
    match = re.fullmatch(r"(.+)_(clean_50|randomized_500)", leaf)
    return (match[1], match[2]) if match else (leaf, None)


def _benchmark_config(folder: DatasetFolder, names: list[str]) -> dict[str, Any]:
    config = _first_config(folder, names)
    robot, variant = _robot_and_variant(folder, names[0])
    if variant or (config["type"] == "robodojo" and robot in _OTHER_ROBODOJO_ROBOTS):
        config["embodiment"] = literal(robot)
    if variant and all(_robot_and_variant(folder, name)[1] == variant for name in names):
        config["variant"] = variant
    return config


def _first_config(folder: DatasetFolder, names: list[str]) -> dict[str, Any]:
    for name in names:
        with suppress(DataError), open_hdf5(folder.path(name)) as file:
            if config := _config_of(folder, file):
                return config
    with open_hdf5(folder.path(names[0])) as file:
        raise DataError(
            f"{file.path} is of no known benchmark; it holds {listing(file.children(''))}. "
            "For a reader of your own, give its config."
        )


def _config_of(folder: DatasetFolder, file: Hdf5File) -> dict[str, Any] | None:
    if cameras := file.children("vision"):
        config = _config("robodojo", folder)
    elif file.children("endpose"):
        config, cameras = _config("robotwin", folder), file.children("observation")
    elif file.children("joint_action"):
        config = _config("robotwin", folder, action_mode="joint", unify_action=False)
        cameras = file.children("observation")
    else:
        return None
    head, *others = config["camera_layout"]
    return config | {"camera_layout": [head, *(n if n in cameras else None for n in others)]}


def _config(kind: str, folder: DatasetFolder, **settings: Any) -> dict[str, Any]:
    shipped = plain(load_config(kind, ["dataset_dir=."]))
    values = {key: value for key, value in shipped.items() if value is not None}
    return values | {"dataset_dir": literal(str(folder.root))} | settings
