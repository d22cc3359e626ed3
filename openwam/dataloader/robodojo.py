"""`type: robodojo`. See docs/benchmarks/robodojo.md."""

from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from openwam.config import one_of
from openwam.conventions import robodojo
from openwam.dataloader.bases.episode_reader import config_keys
from openwam.dataloader.bases.two_arm_benchmark import (
    TaskSettings,
    TwoArmHdf5Reader,
    TwoArmLeRobotReader,
)
from openwam.errors import warn
from openwam.sources.hdf5.tasks import TaskLayout
from openwam.sources.source import Rows

_SIM_ROBOT = "arx_x5"
_HUB_FOLDERS = {"sim": "data/RoboDojo", "real": "data/RoboDojo_real"}
_FRAMES = {"sim": "the simulator's world frame", "real": "each arm's base frame"}


class RoboDojoSettings(TaskSettings):
    embodiment: str = _SIM_ROBOT
    """The robot, as the folders name it: arx_x5, piper or piper_x."""
    variant: Annotated[robodojo.Variant | None, one_of(robodojo.Variant)] = None
    """Simulated or real recordings. By default the poses tell; of both, sim is read."""

    @property
    def stated_variant(self) -> robodojo.Variant | None:
        return self.variant or (None if self.embodiment == _SIM_ROBOT else "real")

    def layout(self) -> TaskLayout:
        variants = [self.stated_variant] if self.stated_variant else list(_HUB_FOLDERS)
        folders = [_HUB_FOLDERS[variant] for variant in variants]
        wrappers = [*folders, *(folder.removeprefix("data/") for folder in folders)]
        return TaskLayout(wrappers, [self.embodiment], self.embodiment == _SIM_ROBOT)


class RoboDojoLeRobotDataset(TwoArmLeRobotReader):
    SETTINGS = RoboDojoSettings
    CONFIG_KEYS = config_keys(SETTINGS)
    CONVENTION = robodojo.CONVENTION
    HDF5_KEYS: ClassVar = {"tasks": [None], "embodiment": [_SIM_ROBOT], "variant": [None, "sim"]}


class RoboDojoDataset(TwoArmHdf5Reader):
    SETTINGS = RoboDojoSettings
    CONFIG_KEYS = config_keys(SETTINGS)
    CONVENTION = robodojo.CONVENTION
    LEROBOT_READER = RoboDojoLeRobotDataset
    FPS = 25
    CAMERA_DATASET = "vision/{}/colors"
    COLUMNS: ClassVar = {
        f"state/{side}_{part}": width
        for side in ("left", "right")
        for part, width in (("ee_poses", 7), ("ee_joint_states", 1))
    }

    _settings: RoboDojoSettings

    @cached_property
    def variant(self) -> robodojo.Variant:
        stated = self._settings.stated_variant
        arms = self._arms(self._source.head)
        if not np.isfinite(arms).all(axis=1).any():
            raise self._source.unusable(self._reference, "its first poses are all NaN or infinite.")
        found = robodojo.variant_of(arms)
        if stated not in (None, found):
            warn(
                f"{self._name} is read as `variant: {stated}`, with poses in {_FRAMES[stated]}, "
                f"but they seem to be in {_FRAMES[found]}."
            )
        return stated or found

    def _raw_states(self, rows: Rows) -> np.ndarray:
        return robodojo.to_state(self._arms(rows), self.variant)

    def _read_instructions(self, episode: int) -> list[str]:
        with self._source.open(episode) as file:
            return [file.text("instruction")]
