"""What the readers of RoboTwin and RoboDojo share, in HDF5 and in LeRobot."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from openwam.conventions.spaces import joined
from openwam.dataloader.bases.benchmark import Benchmark, LeRobotBenchmark
from openwam.dataloader.bases.hdf5_reader import Hdf5Reader
from openwam.dataloader.bases.lerobot_config import read_config
from openwam.dataloader.settings import OneOrMany, ReaderSettings
from openwam.dataloader.splits import TRAIN
from openwam.errors import ConfigError, MissingFileError
from openwam.sources.folder import DatasetFolder, named_folders
from openwam.sources.hdf5.tasks import TaskLayout
from openwam.sources.lerobot.discovery import roots_in
from openwam.sources.source import Rows, require

_QUATERNION_TOLERANCE = 1e-3
_GRIPPER_TOLERANCE = 0.05  # Real grippers overshoot.


class TaskSettings(ReaderSettings):
    tasks: Annotated[list[str] | None, OneOrMany] = Field(default=None, min_length=1)
    """The names of the task folders to use. By default, all."""

    @abstractmethod
    def layout(self) -> TaskLayout: ...


class TwoArmLeRobotReader(LeRobotBenchmark):
    """A release of joints, or what `openwam convert` writes."""

    RELEASES: ClassVar = {
        release: {"action": width, "observation.state": width}
        for release, width in (("eef", 20), ("joint", 14), ("joint, 7 an arm", 16))
    }
    # Keys that apply only to HDF5 folders, with the values that ask for nothing.
    HDF5_KEYS: ClassVar[dict[str, Sequence[Any]]]

    def _adopt_settings(self, given: dict[str, Any]) -> None:
        super()._adopt_settings(given)
        for key, harmless in self.HDF5_KEYS.items():
            if getattr(self._settings, key) not in harmless:
                raise ConfigError(
                    f"`{key}` is for the HDF5 release, but `dataset_dir` is a LeRobot dataset. "
                    "Remove that key."
                )

    @classmethod
    def _choose_roots(cls, roots: list[Path], values: dict[str, Any]) -> dict[str, Any]:
        """The config to read those roots with."""
        return values | {"dataset_dir": roots}

    def _action_modes(self) -> Sequence[str]:
        return ["eef" if self.release == "eef" else "joint"]

    def _raw_actions(self, rows: Rows) -> np.ndarray:
        return rows["action"]

    def _raw_states(self, rows: Rows) -> np.ndarray:
        return rows["observation.state"]

    def _summarized_vectors(self, rows: Rows) -> dict[str, np.ndarray]:
        """What was converted from HDF5 is normalized as it was there: actions like states."""
        vectors = super()._summarized_vectors(rows)
        is_converted = self._root.info_document["features"]["action"].get("is_next_state")
        return vectors | {"action": vectors["state"]} if is_converted else vectors

    def _train_min_window_len(self) -> int:
        return 2

    def _n_supervised_action_steps(self, n: int) -> int:
        return n - 1  # An episode's last row has no next state.


class TwoArmHdf5Reader(Benchmark, Hdf5Reader):
    """`COLUMNS` has the left pose and gripper, then the right."""

    UNMARKED_JPEGS_ARE_BGR = True
    ACTIONS_ARE_NEXT_STATES = True
    LEROBOT_READER: ClassVar[type[TwoArmLeRobotReader]]

    @classmethod
    def from_config(cls, config: Any, split: str = TRAIN) -> Any:
        """A reader of the HDF5 folders in `dataset_dir`, or else of the LeRobot datasets."""
        values, keywords = read_config(cls, config)
        settings = cls._parse_settings(keywords)
        layout, named = settings.layout(), named_folders(values.get("dataset_dir"))
        found = {path: layout.find(path, settings.tasks, settings.follow_links) for path in named}
        roots = {path: roots_in(path, settings.follow_links) for path in named if not found[path]}
        for path in (path for path in roots if not roots[path]):
            raise MissingFileError(layout.not_found(DatasetFolder(path, settings.follow_links)))
        if not roots:
            folders = [folder for path in named for folder in found[path]]
            return cls._build_on(folders, split, keywords, settings)
        if any(found.values()):
            raise ConfigError(
                "`dataset_dir` names both HDF5 folders and LeRobot datasets. "
                "Give each its own config, in a mixture."
            )
        reader, paths = cls.LEROBOT_READER, [root for path in named for root in roots[path]]
        return reader.from_config(reader._choose_roots(paths, values), split)

    @property
    def task_name(self) -> str:
        return self._dataset_dir.parent.name

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        sample["task_name"] = self.task_name
        return sample

    def _arms(self, rows: Rows) -> np.ndarray:
        return joined(*(rows[name] for name in self.COLUMNS))

    def _check_rows(self, rows: Rows) -> None:
        for name in (name for name in self.COLUMNS if name in rows):
            # Put this way round, NaN passes, and is reported as what it is.
            if self.COLUMNS[name] == 1:
                is_wrong = abs(rows[name] - 0.5) > 0.5 + _GRIPPER_TOLERANCE
                require(~is_wrong, name, "a gripper outside 0 to 1")
            else:
                is_wrong = (
                    abs(np.linalg.norm(rows[name][:, 3:], axis=1) - 1) > _QUATERNION_TOLERANCE
                )
                require(~is_wrong, name, "a quaternion whose length is not 1")
