"""`type: robocasa365`. See docs/benchmarks/robocasa365.md."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar

import numpy as np

from openwam.conventions import robocasa365
from openwam.dataloader.bases.benchmark import LeRobotBenchmark
from openwam.sources.source import Rows


class RoboCasa365Dataset(LeRobotBenchmark):
    CONVENTION = robocasa365.CONVENTION
    RELEASES: ClassVar = {
        "openwam": {"action": 15, "observation.state": 19},
        "native": {"action": 12, "observation.state": 16},
    }

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        episode = self._selection.episodes[self._windows[index].entry]
        sample["episode_length"] = int(self._source.lengths[episode])
        if self._source_prefixes is not None:
            sample["task_name"] = PurePosixPath(str(self._source_prefixes[episode])).parent.name
        return sample

    def prompts(self) -> Iterator[str]:
        if self._source_prefixes is None:
            return super().prompts()
        return (self._stored_prompt(episode, {}) for episode in self._selection.episodes.tolist())

    @cached_property
    def _source_prefixes(self) -> np.ndarray | None:
        """Releases that were merged from a dataset for each task name those datasets."""
        prefixes = self._root.episodes.frame.get("source_prefix")
        return None if prefixes is None else prefixes.to_numpy()

    def _stored_prompt(self, episode: int, rows: Any) -> str:
        if self._source_prefixes is None:
            return super()._stored_prompt(episode, rows)
        match list(np.atleast_1d(self._root.episodes.frame.iloc[episode].get("tasks", ""))):
            case [str(instruction), *_] if instruction.strip():
                return instruction.strip()
        raise self._source.damaged(episode, "the first of its `tasks` is not an instruction.")

    def _raw_actions(self, rows: Rows) -> np.ndarray:
        action = rows["action"]
        return action if self.release == "openwam" else robocasa365.to_action(action)

    def _raw_states(self, rows: Rows) -> np.ndarray:
        state = rows["observation.state"]
        return state if self.release == "openwam" else robocasa365.to_state(state)

    def _train_min_window_len(self) -> int:
        return 2

    def _n_supervised_action_steps(self, n: int) -> int:
        return n - 1  # The outcome of an episode's last action is not recorded.
