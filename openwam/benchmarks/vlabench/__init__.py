"""The VLABench adapter. Payload and lifecycle: docs/adapters.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from openwam.benchmarks.utils.action_conversion import eef10_to_vlabench_ee, vlabench_obs_to_eef10
from openwam.benchmarks.utils.adapter import Adapter
from openwam.conventions import vlabench

_CAMERA_INDEX = {"image": 2, "wrist_image": 3, "second_image": 0}
_USUAL_BASE = (0, -0.4, 0.78)


class OpenWAMVLABenchPolicy(Adapter):
    CONVENTION = vlabench.CONVENTION
    RELEASES = ("canonical",)
    OPENWAM_CONVENTIONS: ClassVar = {"opposite_grippers": True}
    # VLABench's evaluator reads these.
    name, control_mode = "openwam", "ee"

    def predict(
        self, obs: Mapping[str, Any], **_: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """World xyz, extrinsic Euler angles, and both fingers' positions."""
        base = _USUAL_BASE if obs.get("robot_frame") is None else obs["robot_frame"]
        is_opposite = bool(self.release) or self.conventions["opposite_grippers"]
        state = vlabench_obs_to_eef10(obs["ee_state"], base, opposite_grippers=is_opposite)
        swap = vlabench.swap_rows_and_columns if self.release else np.asarray
        action = self.step(
            lambda name: obs["rgb"][_CAMERA_INDEX[name]], obs["instruction"], swap(state)
        )
        return eef10_to_vlabench_ee(swap(action), base)
