"""A first config for a folder that has been examined."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from openwam.doctor.examination import FolderOptions
from openwam.doctor.lerobot.scope import vector_columns
from openwam.doctor.literal import literal
from openwam.doctor.recognition import other_configs
from openwam.doctor.report import Report
from openwam.errors import ConfigError, DataError, DatasetError, listing
from openwam.files import published_whole
from openwam.rehearsal import rehearsal
from openwam.sources.lerobot import open_root
from openwam.sources.lerobot.discovery import roots_in

_HEADING = "# A starter config from `openwam doctor`. Every key is described in docs/config.md.\n"
_WRIST_WORDS = ("wrist", "hand", "gripper")
_L_SHAPE_TILES = 3


def check_free(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise ConfigError(f"{path} exists, and is kept. Name another file.")


def write_starter(
    path: Path, folder: Path, options: FolderOptions, report: Report, is_excluded: bool
) -> None:
    """`is_excluded`: whether the report's exclusions have been written."""
    gone = report.exclusions() if is_excluded else {}
    if roots := roots_in(folder, options.follow_links):
        config, cameras = _lerobot_config(folder, roots, options.follow_links, report, gone)
    else:
        configs = other_configs(folder, options.follow_links)
        config, *others = [config for config in configs if "split" not in config] or configs
        if others:
            raise ConfigError(f"{folder} holds several kinds of data. Name a folder with one.")
        cameras = config.get("camera_layout") or [finding.camera for finding in report.findings]
    config |= options.model_dump(exclude_defaults=True)
    if faulty := _faulty(report, gone, [None, *cameras]):
        if len(report.examined) != 1:
            raise DataError("No config was written: it needs the exclusions. Add --exclude.")
        (part,) = report.examined
        config["episodes"] = [n for n in part.episodes if (part.folder, n) not in faulty]
    _try(config)
    check_free(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)
    with published_whole(path) as partial:
        partial.write_text(_HEADING + text, "utf-8")


def _faulty(
    report: Report, gone: dict[str, list[int]], cameras: Collection[str | None]
) -> set[tuple[str | None, int]]:
    """The episodes, each with its folder, that have an error in one of those cameras."""
    found = {
        (finding.folder, episode)
        for finding in report.findings
        if finding.level == "error" and finding.camera in cameras
        for episode in finding.episodes
    }
    return found - {(folder, episode) for folder in gone for episode in gone[folder]}


def _lerobot_config(
    folder: Path, roots: list[Path], follow_links: bool, report: Report, gone: dict[str, list[int]]
) -> tuple[dict[str, Any], list[str]]:
    info, *others = (open_root(root, follow_links).info for root in roots)
    shared = [name for name in info.color_cameras if all(name in o.color_cameras for o in others)]
    losses = {name: len(_faulty(report, gone, [None, name])) for name in shared}
    if min(losses.values(), default=None) in (None, sum(len(p.episodes) for p in report.examined)):
        raise DataError(f"No config was written: no camera can be read. Tried: {listing(shared)}.")
    best = [name for name in shared if losses[name] == min(losses.values())]
    best.sort(key=lambda name: any(word in name.lower() for word in _WRIST_WORDS))
    cameras = best[:_L_SHAPE_TILES]
    view: dict[str, Any] = {"target_camera": literal(cameras[0])}
    if len(cameras) > 1:
        layout = [*map(literal, cameras), None][:_L_SHAPE_TILES]
        view = {"multiview": True, "camera_layout": layout}
    config = {
        "type": "lerobot",
        "dataset_dir": literal(str(folder.resolve())),
        "action_keys": list(map(literal, vector_columns(info, "action"))),
        "state_keys": list(map(literal, vector_columns(info, "state"))),
        **view,
        "height": 384,
        "width": 320,
        "num_frames": 33,
        "video_stride": 4,
        "normalize_mode": "min-max",
        "val_fraction": 0.0,
    }
    return config, cameras


def _try(config: dict[str, Any]) -> None:
    from openwam.doctor.trial import try_sample  # Readers import torch, which is slow.

    try:
        with rehearsal({}), warnings.catch_warnings(action="ignore"):
            try_sample(config)
    except DatasetError as error:
        raise DataError(f"No config was written, because it would not work: {error}") from None
