"""Configs for a folder that holds no LeRobot dataset, from its names and one of its files."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from openwam.config import load_config, plain
from openwam.doctor.literal import literal
from openwam.errors import DataError, MissingFileError, listing
from openwam.pack.folders import FILES, named_folders
from openwam.sources.folder import DatasetFolder
from openwam.sources.hdf5 import Hdf5File, open_hdf5
from openwam.sources.omnisharing.names import EpisodeName, hdf5_files

_ROBOTWIN_VARIANTS = ("_clean_50", "_randomized_500")


def other_configs(path: Path, follow_links: bool) -> list[dict[str, Any]]:
    """One for each kind of data: each hand model, or each robot."""
    folder = DatasetFolder(path, follow_links)
    if any(map(folder.has, FILES)) or named_folders(folder.root):
        return [_config("pack", folder)]
    if packs := [name for name in folder.subfolders("") if named_folders(folder.root / name)]:
        return [_config("pack", DatasetFolder(Path(folder.path(name)))) for name in packs]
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
        leaf = (folder.root / name).parent.parent.name
        by_robot.setdefault(_robot(leaf), []).append(name)
    return [_benchmark_config(folder, robot, files) for robot, files in by_robot.items()]


def _robot(leaf: str) -> str:
    return next((leaf.removesuffix(end) for end in _ROBOTWIN_VARIANTS if leaf.endswith(end)), leaf)


def _benchmark_config(folder: DatasetFolder, robot: str, names: list[str]) -> dict[str, Any]:
    for name in names:
        with suppress(DataError), open_hdf5(folder.path(name)) as file:
            if config := _config_of(folder, file):
                # A folder that is named directly is read whatever it is called.
                is_direct = len(PurePosixPath(name).parts) == 2
                is_known = robot != folder.root.name or robot in ("piper", "piper_x")
                return config | (
                    {"embodiment": literal(robot)} if is_known or not is_direct else {}
                )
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
