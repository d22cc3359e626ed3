"""`type: robotwin`. See docs/benchmarks/robotwin.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from openwam.config import one_of
from openwam.conventions import robotwin
from openwam.dataloader.bases.episode_reader import Info, config_keys
from openwam.dataloader.bases.two_arm_benchmark import (
    TaskSettings,
    TwoArmHdf5Reader,
    TwoArmLeRobotReader,
)
from openwam.errors import ConfigError, DataError, listing, warn
from openwam.sources.hdf5 import Hdf5File
from openwam.sources.hdf5.tasks import TaskLayout
from openwam.sources.source import Rows

Variant = Literal["both", "clean_50", "randomized_500"]
_LEROBOT_ROOTS = {"clean_50": "clean", "randomized_500": "random"}
_USUAL_ROBOT = "aloha-agilex"
_JOINTS, _THIRD_VIEW = "joint_action/vector", "third_view_rgb"


class RoboTwinSettings(TaskSettings):
    embodiment: str = _USUAL_ROBOT
    """The robot, as the folders name it."""
    variant: Annotated[Variant, one_of(Variant)] = "both"
    """The clean episodes of each task, the randomized ones, or both."""
    quaternion_order: Annotated[robotwin.QuaternionOrder, one_of(robotwin.QuaternionOrder)] = "wxyz"
    """RoboTwin writes wxyz. OpenWAM's checkpoints were trained on those numbers read as xyzw."""
    instructions_per_episode: PositiveInt | None = None
    """Draw prompts from only so many of an episode's instructions. By default, from all."""

    def layout(self) -> TaskLayout:
        variants = list(_LEROBOT_ROOTS) if self.variant == "both" else [self.variant]
        is_default = (self.embodiment, self.variant) == (_USUAL_ROBOT, "both")
        return TaskLayout(["dataset"], [f"{self.embodiment}_{v}" for v in variants], is_default)


class RoboTwinLeRobotDataset(TwoArmLeRobotReader):
    SETTINGS = RoboTwinSettings
    CONFIG_KEYS = config_keys(SETTINGS)
    CONVENTION = robotwin.CONVENTION
    HDF5_KEYS: ClassVar = {
        "tasks": [None],
        "embodiment": [_USUAL_ROBOT],
        "instructions_per_episode": [None],
    }

    _settings: RoboTwinSettings

    @classmethod
    def _choose_roots(cls, roots: list[Path], values: dict[str, Any]) -> dict[str, Any]:
        variant = RoboTwinSettings.parse({"variant": values.get("variant")}).variant
        chosen = [root for root in roots if _LEROBOT_ROOTS.get(variant, root.name) == root.name]
        if not chosen:
            raise ConfigError(
                f"`variant: {variant}` is the LeRobot dataset named {_LEROBOT_ROOTS[variant]!r}, "
                f"but `dataset_dir` has: {listing(roots)}. Set `variant: both`."
            )
        return super()._choose_roots(chosen, values)

    def _meaning(self) -> dict[str, Any]:
        return {"quaternion_order": self._settings.quaternion_order}

    def _raw_vectors(self, rows: Rows) -> dict[str, np.ndarray]:
        vectors, order = super()._raw_vectors(rows), self._settings.quaternion_order
        if self.release != "eef" or order == "wxyz":
            return vectors
        return {key: robotwin.to_state(robotwin.to_command(v), order) for key, v in vectors.items()}


class RoboTwinDataset(TwoArmHdf5Reader):
    SETTINGS = RoboTwinSettings
    CONFIG_KEYS = config_keys(SETTINGS)
    CONVENTION = robotwin.CONVENTION
    LEROBOT_READER = RoboTwinLeRobotDataset
    FPS = 250 / 15
    COLUMNS: ClassVar = {
        f"endpose/{side}_{part}": width
        for side in ("left", "right")
        for part, width in (("endpose", 7), ("gripper", 1))
    }

    _settings: RoboTwinSettings

    @classmethod
    def _columns(cls, settings: RoboTwinSettings) -> Mapping[str, int | None]:
        return {_JOINTS: None} if settings.action_mode == "joint" else cls.COLUMNS

    def _action_modes(self) -> Sequence[str]:
        return ["eef", "joint"]

    def _meaning(self) -> dict[str, Any]:
        return {"quaternion_order": self._settings.quaternion_order}

    def _raw_states(self, rows: Rows) -> np.ndarray:
        if _JOINTS in rows:
            return rows[_JOINTS]
        return robotwin.to_state(self._arms(rows), self._settings.quaternion_order)

    def _camera_datasets(self, file: Hdf5File) -> dict[str, str]:
        third_view = {_THIRD_VIEW: _THIRD_VIEW} if _THIRD_VIEW in file.children("") else {}
        return super()._camera_datasets(file) | third_view

    def _read_instructions(self, episode: int) -> list[str]:
        folder, file = self._source.folder, self._instructions_file(episode)
        name = f"instructions/{file}"
        lists = folder.read_json(name) if file in self._instruction_files else {"seen": []}
        has_lists = isinstance(lists, dict) and lists.keys() & {"seen", "unseen"}
        texts = (lists.get("seen") or lists.get("unseen") or []) if has_lists else None
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise DataError(f'{folder.path(name)} must look like {{"seen": ["Lift the pot."]}}.')
        texts = texts[: self._settings.instructions_per_episode]
        return texts or [f"The bimanual robot is performing a {self.task_name} task."]

    def _instructions_file(self, episode: int) -> str:
        return f"episode{self._source.numbers[episode]}.json"

    def _post_init(self, info: Info) -> None:
        self._instruction_files = set(self._source.folder.children("instructions"))
        names = map(self._instructions_file, self._selection.episodes.tolist())
        if absent := [name for name in names if name not in self._instruction_files]:
            warn(
                f"{self._source.folder.path('instructions')} lacks {listing(absent, limit=4)}. "
                "The prompt of those episodes only names the task."
            )
