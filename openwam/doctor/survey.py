"""Which folders, episodes, columns and cameras a config reads, learnt by building its readers."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from openwam.dataloader.bases import LeRobotV3Reader
from openwam.dataloader.bases.hdf5_reader import Hdf5Reader
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.registry import build_dataset, reader_class
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.doctor.lerobot import Scope, unopenable_episodes
from openwam.errors import ConfigError, DatasetError, EmptySplitError
from openwam.extras import MissingExtraError
from openwam.rehearsal import rehearsal
from openwam.sources.folder import named_folders
from openwam.sources.hdf5.source import Causes, UnusableFilesError
from openwam.sources.lerobot import LeRobotRoot, open_root
from openwam.sources.lerobot.discovery import roots_in

# With these, a reader takes every episode, and opens whatever is wrong with its rows or videos.
_UNDEMANDING = {
    "normalize_mode": None,
    "normalization_stats_path": None,
    "text_embedding_cache_dir": None,
    "check_video_files": False,
    "val_fraction": 0,
    "total_hours": None,
    "frame_cache_gb": 0,
}
_MAX_ATTEMPTS = 32  # For one folder. Each finds a file that the others would have to be like.


@dataclass
class Survey:
    follows_links: bool
    roots: dict[Path, Scope] = field(default_factory=dict)
    hdf5_readers: list[Hdf5Reader] = field(default_factory=list)
    unusable: dict[Path, Causes] = field(default_factory=dict)  # HDF5 files that do not open.
    failure: DatasetError | None = None  # Why no reader could be built.


def survey(config: dict[str, Any]) -> Survey:
    """A mistake in the config is raised; what is wrong with the data is returned."""
    reader, found = reader_class(config), Survey(bool(config.get("follow_links")))
    if not issubclass(reader, LeRobotV3Reader | Hdf5Reader | RobotVideoDataset):
        return found
    folders = named_folders(config.get("dataset_dir") or config.get("dataset_dirs"))
    paths = [path.resolve() for folder in folders for path in roots_in(folder, found.follows_links)]
    roots: dict[Path, LeRobotRoot] = {}
    for path in paths:
        with suppress(DatasetError):  # Its examination reports that.
            roots[path] = open_root(path, found.follows_links)
    if issubclass(reader, RobotVideoDataset):
        settings = reader.config_settings(config)
        found.roots = {path: _tensor_scope(settings, roots.get(path)) for path in paths}
        return found

    left_out = {path: unopenable_episodes(root) for path, root in roots.items()}
    for part in _readers(found, overridden(config, _UNDEMANDING), left_out):
        if isinstance(part, Hdf5Reader):
            found.hdf5_readers.append(part)
        elif isinstance(part, LeRobotV3Reader):
            found.roots[part._root.folder.root] = _scope(part)
    for path in (path for path in paths if path not in found.roots):
        if found.failure or left_out.get(path):
            found.roots[path] = Scope(columns=(), cameras=())
    return found


def overridden(config: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The config with those of `settings` that its reader takes."""
    reader = reader_class(config)
    fields = reader.SETTINGS.model_fields if hasattr(reader, "SETTINGS") else ()
    keys = getattr(reader, "CONFIG_KEYS", fields)
    return config | {key: value for key, value in settings.items() if key in keys}


def _readers(found: Survey, config: dict[str, Any], left_out: dict[Path, list[int]]) -> list[Any]:
    attempts: dict[Path, int] = {}
    while True:
        try:
            with rehearsal(left_out):
                dataset = build_dataset(config, "train")
            return list(dataset.datasets) if isinstance(dataset, MultiReader) else [dataset]
        except UnusableFilesError as error:
            found.unusable.setdefault(error.root, {}).update(error.causes)
            left_out[error.root] = list(found.unusable[error.root])
            attempts[error.root] = attempts.get(error.root, 0) + 1
            if attempts[error.root] < _MAX_ATTEMPTS:
                continue
            found.failure = error
        except DatasetError as error:
            is_mistake = isinstance(error, ConfigError | MissingExtraError)
            if is_mistake and not isinstance(error, EmptySplitError):
                raise
            found.failure = error
        return []


def _scope(reader: LeRobotV3Reader) -> Scope:
    info, settings = deepcopy(reader._root.info_document), reader._settings
    cameras = [name for name in reader._camera_names(info) if name]
    kept = reader._filter_episodes(reader._build_episode_index(info).reset_index(drop=True))
    has_own_prompts = "_resolve_prompt" in reader._frame_hooks
    return Scope(
        episodes=kept["episode_index"].tolist(),
        columns=list(reader._source.column_layouts),
        cameras=list(dict.fromkeys(cameras)),
        optional_cameras=cameras[1:] if settings.black_fill_failed_cameras else (),
        skips_missing=settings.skip_missing_episodes,
        vectors=reader._checked_vectors,
        prompt=_unknown_prompt if has_own_prompts else reader._stored_prompt,
    )


def _tensor_scope(settings: Any, root: LeRobotRoot | None) -> Scope:
    features = root.info.features if root else {}
    actions, states, images = (
        list(settings.shape_meta.columns(group, features).values())
        for group in ("action", "state", "images")
    )
    return Scope(
        episodes=settings.episodes,
        columns=list(dict.fromkeys([*actions, *states])),
        cameras=images[: settings.processor.num_output_cameras],
        skips_missing=settings.skip_missing_episodes,
        prompt=_unknown_prompt if settings.override_instruction else None,
    )


def _unknown_prompt(episode: int, rows: Any) -> str:
    """For readers whose prompts are not the dataset's tasks."""
    return ""
