"""`type: vlabench`. See docs/benchmarks/vlabench.md."""

from typing import Any, ClassVar

import numpy as np

from openwam.conventions import vlabench
from openwam.dataloader.bases.benchmark import LeRobotBenchmark
from openwam.dataloader.bases.episode_reader import config_keys
from openwam.dataloader.settings import ReaderSettings
from openwam.sources.source import Rows


class VLABenchSettings(ReaderSettings):
    opposite_grippers: bool = False
    """Keep the state's gripper as recorded, 1 for closed, as OpenWAM's checkpoints expect."""


class VLABenchDataset(LeRobotBenchmark):
    """The native release's row offsets are wrong; like any LeRobot reader, this ignores them."""

    SETTINGS = VLABenchSettings
    CONFIG_KEYS = config_keys(SETTINGS)
    CONVENTION = vlabench.CONVENTION
    RELEASES: ClassVar = {
        "native": {"actions": 7, "state": 7},
        "canonical": {"action": 10, "observation.state": 10},
    }

    _settings: VLABenchSettings

    def _meaning(self) -> dict[str, Any]:
        return {"opposite_grippers": self._settings.opposite_grippers}

    def _raw_actions(self, rows: Rows) -> np.ndarray:
        return self._arm(rows[self._action_column])

    def _raw_states(self, rows: Rows) -> np.ndarray:
        arm = self._arm(rows[self._state_column])
        return vlabench.to_state(arm, self._settings.opposite_grippers)

    def _arm(self, stored: np.ndarray) -> np.ndarray:
        if self.release == "native":
            return vlabench.from_native(stored)
        return vlabench.swap_rows_and_columns(stored)
