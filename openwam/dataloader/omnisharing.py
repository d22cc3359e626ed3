"""`type: omnisharing`. See docs/omnisharing.md."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field

from openwam.config import one_of
from openwam.conventions.spaces import ROT6D, Space
from openwam.dataloader.bases.episode_reader import Info, config_keys
from openwam.dataloader.bases.hdf5_reader import Hdf5Reader
from openwam.dataloader.bases.lerobot_statistics import Recipe
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.settings import OneOrMany, ReaderSettings
from openwam.dataloader.utils.eef import quat_wxyz_to_rot6d
from openwam.errors import ConfigError, DataError, listing, suggestion, warn
from openwam.sources.folder import DatasetFolder
from openwam.sources.omnisharing import Episode
from openwam.sources.omnisharing.clocks import MAX_GAP_MS
from openwam.sources.omnisharing.hands import GLOVE_JOINTS
from openwam.sources.omnisharing.layout import Layout
from openwam.sources.omnisharing.names import EpisodeName, HandModel, hdf5_files, numbered
from openwam.sources.omnisharing.source import AlignedCamera, Needs, OmniSharingSource
from openwam.sources.omnisharing.tactile import TactileRows
from openwam.sources.source import Rows

_WRIST = ("x", "y", "z", *ROT6D)
_FIRST_SLOTS = {"left": (0, 10), "right": (34, 44)}  # Of the wrist, and of the hand.
_HAND_SLOTS = 24
_GLOVE_JOINTS_IN_SLOTS = GLOVE_JOINTS[4:][:_HAND_SLOTS]
_POSE_CAMERA = "RGBD_0"


class OmniSharingSettings(ReaderSettings):
    hand_model: Annotated[HandModel | None, one_of(HandModel)] = None
    """Which files to read, where the folder has several kinds. DF-1 is raw."""
    joints: Annotated[list[str] | None, OneOrMany] = None
    """The joints to use, in order. Each hand takes those that it has. By default, all."""
    tactile: bool = False
    """Add the tactile pads to each sample."""
    max_camera_gap_ms: float = Field(default=MAX_GAP_MS, gt=0)
    """How far in time a row may be from the nearest frame."""
    prompt: str | None = Field(default=None, min_length=1)
    """A prompt for all episodes, in place of their own task text."""

    @property
    def wrist(self) -> Sequence[str]:
        return () if self.action_mode == "joint" else _WRIST


class MultiOmniSharingDataset(MultiReader):
    def _check_alike(self, first: Any, other: Any) -> None:
        hands = [(one._meaning, one._source.needs.layout.pads) for one in (first, other)]
        if repr(hands[0]) != repr(hands[1]):
            raise ConfigError(
                f"The hands differ, in model, joints or pads, between {first._name} and "
                f"{other._name}. Give each its own config."
            )

    @property
    def action_names(self) -> list[str]:
        return cast(OmniSharingDataset, self.datasets[0]).action_names

    @property
    def tactile_pads(self) -> dict[str, slice]:
        return cast(OmniSharingDataset, self.datasets[0]).tactile_pads


class OmniSharingDataset(Hdf5Reader):
    SETTINGS = OmniSharingSettings
    CONFIG_KEYS = config_keys(SETTINGS)
    DATASET_NAME = "OmniSharing"
    DEFAULT_NORMALIZE_MODE = "min-max"
    DEPLOY_ACTION_MODE = "eef"
    HEAD_CAMERA = _POSE_CAMERA
    FPS = 30

    _settings: OmniSharingSettings
    _source: OmniSharingSource

    @property
    def action_names(self) -> list[str]:
        """Of the action's and the state's dimensions, before they go to unified slots."""
        return self._source.needs.layout.names(self._settings.wrist)

    @property
    def tactile_pads(self) -> dict[str, slice]:
        """Where each pad lies in a sample's `tactile`."""
        return self._tactile.places

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample, window = super().__getitem__(index), self._windows[index]
        if self._settings.tactile:
            episode, steps = int(self._selection.episodes[window.entry]), self._settings.num_frames
            sample["tactile"] = torch.from_numpy(self._tactile.read(episode, window.steps, steps))
            sample["tactile_mask"] = torch.from_numpy(np.arange(steps) < len(window.steps))
        return sample

    @classmethod
    def _open(cls, folder: DatasetFolder, settings: Any) -> tuple[OmniSharingSource, np.ndarray]:
        files = numbered(folder, hdf5_files(folder), settings.hand_model, "`hand_model`")
        if settings.episodes is not None:
            settings = settings.model_copy(update={"episodes": _numbers(settings.episodes, files)})
        used, splits = cls._choose_files(folder, files, settings)
        first = _first_sound(folder, list(used.values()))
        layout, cameras = _layout(first, settings), _cameras(first, settings)
        needs = Needs(
            cameras[:1] if settings.black_fill_failed_cameras else cameras,
            settings.max_camera_gap_ms,
            settings.skip_missing_episodes,
            layout,
            partial(_vectors, layout, bool(settings.wrist)),
            needs_task=settings.prompt is None,
        )
        source = OmniSharingSource(folder, used, needs)
        if lost := [name for name, n in zip(source.names, source.lengths, strict=True) if not n]:
            warn(
                f"{folder.root}: {len(lost)} episodes have no rows, or lack frames for some, and "
                f"are skipped: {listing(lost, limit=6)}."
            )
        return source, splits

    @classmethod
    def _multibucket_wrapper(cls) -> type[MultiReader]:
        return MultiOmniSharingDataset

    @property
    def _color_cameras(self) -> Sequence[str]:
        return list(self._source.episode(self._reference).cameras)

    def _resolve_cameras(self, info: Info) -> Sequence[str | None]:
        return self._source.needs.cameras[0], *super()._resolve_cameras(info)[1:]

    def _camera(self, name: str, is_head: bool) -> AlignedCamera:
        return AlignedCamera(self._source, name)

    def _read_instructions(self, episode: int) -> list[str]:
        return [self._settings.prompt or self._source.episode(episode).task]

    def _raw_actions(self, rows: Rows) -> np.ndarray | None:
        return rows.get("action")

    def _raw_states(self, rows: Rows) -> np.ndarray | None:
        return rows.get("state")

    def _train_min_window_len(self) -> int:
        return 2 if self._source.needs.layout.joints else 1

    def _n_supervised_action_steps(self, n: int) -> int:
        """An action is the next state, so the episode's last one only repeats."""
        return n - 1

    def _unify_maps(self) -> tuple[Any, Any]:
        action_map, state_map = super()._unify_maps()
        if action_map is not None or not self._settings.unify_action:
            return action_map, state_map
        slots: list[int] = []
        for side, joints in self._source.needs.layout.joints.items():
            if len(joints) > _HAND_SLOTS:
                raise ConfigError(
                    f"{self._name}: the {side} hand has {len(joints)} joints, for {_HAND_SLOTS} "
                    "unified slots. Choose some with `joints`, or give a `unify_action_map`."
                )
            for first, names in zip(
                _FIRST_SLOTS[side], (self._settings.wrist, joints), strict=True
            ):
                slots += range(first, first + len(names))
        return slots, state_map

    @property
    def _meaning(self) -> dict[str, Any]:
        model = EpisodeName.parse(self._source.names[0]).hand_model
        return {"hand_model": model, "names": self.action_names}

    def _describe_columns(self) -> dict[str, Any]:
        # Only a subclass's hooks can make the vectors depend on more than their names.
        hooks = {} if type(self) is OmniSharingDataset else super()._describe_columns()
        return hooks | {"action": self._meaning, "state": self._meaning}

    def _recipe(self) -> Recipe:
        dims = Space(tuple(self.action_names), ()).rot6d_dims
        return replace(super()._recipe(), rot6d_dims=dict.fromkeys(self._raw_widths, dims))

    def _set_up_vectors(self) -> None:
        if self._settings.transforms.rotation:
            raise ConfigError("OmniSharing's wrists are rot6d. Remove `transforms.rotation`.")
        super()._set_up_vectors()

    @cached_property
    def _tactile(self) -> TactileRows:
        return TactileRows(self._source)


def _numbers(named: Sequence[int], files: dict[int, str]) -> list[int]:
    """The vendor's index stands for every episode that has it."""
    by_index: dict[int, list[int]] = {}
    for number, name in files.items():
        by_index.setdefault(EpisodeName.parse(name).index, []).append(number)
    return [number for one in named for number in by_index.get(one, [one])]


def _first_sound(folder: DatasetFolder, names: Sequence[str]) -> Episode:
    """The episode that the others must be like. The source reports those that do not open."""
    for name in names[:-1]:
        with suppress(DataError):
            return Episode(folder.file(name))
    return Episode(folder.file(names[-1]))


def _cameras(first: Episode, settings: OmniSharingSettings) -> tuple[str, ...]:
    if settings.multiview and not settings.camera_layout:
        raise ConfigError(
            f"`multiview` needs `camera_layout`. {first.path} has: {listing(first.cameras, 30)}."
        )
    head, *others = settings.camera_layout or [_POSE_CAMERA]
    if choices := settings.head_camera_choices:
        head = next((name for name in choices if name in first.cameras), choices[0])
    return tuple(filter(None, [settings.target_camera or head, *others * settings.multiview]))


def _layout(first: Episode, settings: OmniSharingSettings) -> Layout:
    layout = Layout.of(first, settings.tactile)
    if settings.tactile and not layout.pads:
        raise ConfigError(f"{first.path} has no parsed tactile data. Set `tactile: false`.")
    stored = list(dict.fromkeys(name for names in layout.joints.values() for name in names))
    chosen = settings.joints
    fills_slots = settings.unify_action and settings.unify_action_map is None
    if chosen is None and fills_slots and tuple(stored) == GLOVE_JOINTS:
        chosen = list(_GLOVE_JOINTS_IN_SLOTS)
    if chosen is None:
        return layout
    for name in (name for name in chosen if name not in stored or chosen.count(name) > 1):
        raise ConfigError(
            f"`joints` names {name!r} twice, or {first.path} lacks it. {suggestion(name, stored)}"
        )
    joints = {side: [n for n in chosen if n in own] for side, own in layout.joints.items()}
    return replace(layout, joints=joints)


def _vectors(layout: Layout, has_wrist: bool, episode: Episode) -> dict[str, np.ndarray]:
    vectors = {}
    for vector in ("action", "state") if layout.joints else ():
        parts = []
        for hand, joints in layout.hands(episode, vector):
            if has_wrist:
                xyz, quaternions = np.split(hand.pose.astype(np.float64), [3], axis=1)
                is_unit = np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 0.1
                if not is_unit.all():
                    raise DataError(
                        f"{episode.path}: the pose of {hand.group!r} at step {is_unit.argmin()} "
                        "has no unit quaternion."
                    )
                parts += [xyz, quat_wxyz_to_rot6d(quaternions)]
            parts.append(joints)
        vectors[vector] = np.concatenate(parts, axis=1, dtype=np.float64)
    return vectors
