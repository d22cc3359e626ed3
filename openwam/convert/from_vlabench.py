"""VLABench's own LeRobot release, as the canonical one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from openwam.conventions import vlabench
from openwam.convert.episode import Episode, Output, Recording
from openwam.convert.from_lerobot import LeRobotEpisodes
from openwam.errors import DataError, listing

_VECTORS = {"state": "observation.state", "actions": "action"}
_GRIPPERS = {"state": "gripper_closed", "actions": "gripper_open"}
_NEW_NAMES = _VECTORS | {names[0]: names[1] for names in vlabench.CONVENTION.cameras}


class VLABenchEpisodes(LeRobotEpisodes):
    def __init__(self, path: Path, follow_links: bool = False) -> None:
        super().__init__(path, follow_links=follow_links)
        features = self.root.info.features
        if any(name not in features or features[name].shape != [7] for name in _VECTORS):
            raise DataError(
                f"{path} is not VLABench's own release, which has 'state' and 'actions' of width "
                f"7. It has {listing(f'{name} {kind.shape}' for name, kind in features.items())}. "
                "The canonical release needs no conversion."
            )
        # Statistics beside the source describe other vectors.
        self.meta.files = [name for name in self.meta.files if "stats" not in name]

    def output(self) -> Output:
        return replace(super().output(), options={"converter": "vlabench"})

    def read(self, recording: Recording) -> Episode:
        episode = super().read(recording)
        columns, features = dict(episode.columns), dict(episode.features)
        for name, gripper in _GRIPPERS.items():
            by_columns = vlabench.from_native(np.asarray(columns[name], np.float64))
            columns[name] = vlabench.swap_rows_and_columns(by_columns).astype(np.float32)
            features[name] = {"names": [*vlabench.CANONICAL_POSE_NAMES, gripper]}
        return replace(
            episode,
            columns=_renamed(columns),
            videos=_renamed(episode.videos),
            features=_renamed(features),
            statistics=_renamed(episode.statistics),
        )


def _renamed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {_NEW_NAMES.get(name, name): value for name, value in values.items()}
