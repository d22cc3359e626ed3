"""`type: libero`. See docs/benchmarks/libero.md."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from openwam.conventions import libero
from openwam.dataloader.bases.benchmark import LeRobotBenchmark
from openwam.errors import DataError
from openwam.sources.source import Rows, require

_CONVERSION_FILE, _REPRESENTATION = "meta/conversion.json", "native_delta_eef10"


class LiberoDataset(LeRobotBenchmark):
    CONVENTION = libero.CONVENTION
    RELEASES: ClassVar = {
        "openwam": {"action": 10, "observation.state": 10},
        "native": {"action": 7, "observation.state": 8},
    }
    OLDER_STATS_BLOCKS = ("libero",)

    def _set_up_vectors(self) -> None:
        if self.release == "openwam":
            # Ten numbers could as well be absolute poses, or have the gripper the other way round.
            folder = self._root.folder
            notes = folder.read_json(_CONVERSION_FILE)
            found = notes.get("output_representation") if isinstance(notes, dict) else None
            if found != _REPRESENTATION:
                raise DataError(
                    f"{folder.path(_CONVERSION_FILE)} gives the output_representation "
                    f"{found!r:.80}, not {_REPRESENTATION!r}. Download a current release."
                )
        super()._set_up_vectors()

    @cached_property
    def _stores_opening(self) -> bool:
        """Whether the gripper is 0 closed and 1 open, where the controller has +1 and -1."""
        if self.release == "openwam":
            return False
        episodes = np.union1d(self._training.episodes, self._selection.episodes)
        for block in self._source.blocks(episodes[self._root.locator.first_row[episodes] >= 0]):
            for batch in self._source.scan(block):
                if (lowest := np.nanmin(batch.columns["action"][:, -1], initial=1)) < 1:
                    return bool(lowest >= 0)
        return True  # Episodes begin open, so a gripper that is always 1 is open.

    def _check_rows(self, rows: Rows) -> None:
        if self._stores_opening:
            problem = "a negative gripper, where the first episodes have 0 to 1,"
            require(~(rows["action"][:, -1] < 0), "action", problem)

    def _raw_actions(self, rows: Rows) -> np.ndarray:
        action = rows["action"]
        if self._stores_opening:
            action[:, -1] = 1 - 2 * action[:, -1]
        return action if self.release == "openwam" else libero.to_action(action)

    def _raw_states(self, rows: Rows) -> np.ndarray:
        state = rows["observation.state"]
        return state if self.release == "openwam" else libero.to_state(state)
