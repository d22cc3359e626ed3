"""Readers whose cameras, slots and prompts come from a benchmark's `Convention`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from openwam.conventions import Convention, Space
from openwam.dataloader.bases.episode_reader import EpisodeReader, Info
from openwam.dataloader.bases.lerobot_statistics import Recipe
from openwam.dataloader.bases.lerobot_v3_reader import LeRobotV3Reader
from openwam.dataloader.bases.window_dataset import WindowContent
from openwam.dataloader.utils.normalization import Stats, pin_rot6d_identity
from openwam.dataloader.windows import Window
from openwam.errors import ConfigError, DataError, ReaderError, listing


class Benchmark(EpisodeReader):
    """A mix-in, to stand before `LeRobotV3Reader` or `Hdf5Reader`.

    The convention describes `action_mode: eef`. A reader that lists `joint` in `_action_modes`
    gives joints as they are stored, and they have no slots of their own.
    """

    CONVENTION: ClassVar[Convention]
    DEFAULT_NORMALIZE_MODE: str | None = "min-max"
    OLDER_STATS_BLOCKS: Sequence[str] = ()

    def __init_subclass__(cls) -> None:
        if "CONVENTION" in vars(cls) and "DATASET_NAME" not in vars(cls):
            cls.DATASET_NAME = cls.CONVENTION.name

    def prompts(self) -> Iterator[str]:
        """Every prompt that a sample can have."""
        return map(self._prefixed, super().prompts())

    def _action_modes(self) -> Sequence[str]:
        """Those that the data offers, the default first."""
        return ["eef"]

    def _meaning(self) -> dict[str, Any]:
        """The settings that change what the vectors mean. Statistics are tied to them."""
        return {}

    @property
    def _action_mode(self) -> str:
        modes = self._action_modes()
        if (mode := self._settings.action_mode or modes[0]) not in modes:
            raise ConfigError(
                f"`action_mode` is {mode}, but {self._name} offers only {listing(modes)}. "
                "Remove that key."
            )
        return mode

    @cached_property
    def _spaces(self) -> dict[str, Space]:
        spaces = {"action": self.CONVENTION.action, "state": self.CONVENTION.state}
        return spaces if self._action_mode == "eef" else {}

    def _default_cameras(self) -> Sequence[str | None]:
        return self.CONVENTION.default_cameras()

    def _camera_names(self, info: Info) -> Sequence[str | None]:
        stored, names = self._color_cameras, super()._camera_names(info)
        return [name and self.CONVENTION.stored_camera(name, stored) for name in names]

    def _set_up_vectors(self) -> None:
        if self._settings.transforms.rotation:
            raise ConfigError(
                f"{self.CONVENTION.name} has an action space of its own. "
                "Remove `transforms.rotation`."
            )
        super()._set_up_vectors()

    def _unify_maps(self) -> tuple[Any, Any]:
        for vector, space in self._spaces.items():
            if self._raw_widths.get(vector) != len(space.names):
                raise ReaderError(
                    f"{type(self).__name__} gives a {vector} {self._raw_widths.get(vector, 0)} "
                    f"wide, but its convention names {len(space.names)} dimensions."
                )
        action_map, state_map = super()._unify_maps()
        if not self._spaces:
            if self._settings.unify_action and action_map is None:
                raise ConfigError(
                    f"{self._name} gives joints, and the unified slots are for end-effector "
                    "poses. Set `unify_action: false`, or give a `unify_action_map`."
                )
            return action_map, state_map
        action, state = self._spaces.values()
        if state_map is None and (action_map is None or state != action):
            state_map = state.slots
        return action_map or action.slots, state_map

    def _own_keywords(self) -> list[tuple[str, Any]]:
        # Of this package's own keys, `_meaning` has the ones that count, defaults included.
        ours: Any = next(c for c in self.SETTINGS.__mro__ if c.__module__.startswith("openwam."))
        return [item for item in super()._own_keywords() if item[0] not in ours.model_fields]

    def _describe_columns(self) -> dict[str, Any]:
        # Not the columns: a checkpoint's statistics serve every release of its benchmark.
        meaning = {"benchmark": self.CONVENTION.name, "mode": self._action_mode, **self._meaning()}
        return super()._describe_columns() | {"action": meaning, "state": meaning}

    def _recipe(self) -> Recipe:
        rot6d_dims = {vector: space.rot6d_dims for vector, space in self._spaces.items()}
        return replace(
            super()._recipe(), rot6d_dims=rot6d_dims, older_modes=self.OLDER_STATS_BLOCKS
        )

    def _load_stats(self, info: Info) -> Stats | None:
        """rot6d passes through, whatever a given file holds for it."""
        blocks: dict[str, Any] = {"action": super()._load_stats(info), "state": self._state_stats}
        for vector, space in self._spaces.items():
            if blocks[vector]:
                pin_rot6d_identity(blocks[vector], space.rot6d_dims)
        return blocks["action"]

    def _read_window(self, window: Window) -> WindowContent:
        content = super()._read_window(window)  # type: ignore[safe-super]
        return replace(content, prompt=self._prefixed(content.prompt))

    def _prefixed(self, prompt: str) -> str:
        prefix = self.CONVENTION.prompt_prefix
        return prefix + prompt.removeprefix(prefix)


class LeRobotBenchmark(Benchmark, LeRobotV3Reader):
    """A benchmark whose LeRobot releases differ in their columns, and are told apart by them."""

    # By the release's name: its action column and its state column, each with its width.
    RELEASES: ClassVar[Mapping[str, Mapping[str, int]]]

    @cached_property
    def release(self) -> str:
        features = self._root.info.features.items()
        widths = {name: f.shape[0] for name, f in features if f.shape and len(f.shape) == 1}
        for release, columns in self.RELEASES.items():
            if columns.items() <= widths.items():
                return release
        expected = "; or ".join(map(_described, self.RELEASES.values()))
        raise DataError(
            f"{self._root.folder.root} is no release of {self.CONVENTION.name}, which has "
            f"{expected}. It has {_described(widths)}. Correct `dataset_dir`, or read it with "
            "`type: lerobot`."
        )

    def _needed_columns(self) -> Sequence[str]:
        self._action_column, self._state_column = self.RELEASES[self.release]
        return [self._action_column, self._state_column, *self.NEEDED_COLS]


def _described(widths: Mapping[str, int]) -> str:
    return listing(f"{name} of width {width}" for name, width in widths.items())
