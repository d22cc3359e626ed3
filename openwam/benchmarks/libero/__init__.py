"""The LIBERO adapter. Payload and lifecycle: docs/adapters.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from openwam.benchmarks.utils.action_conversion import libero_obs_to_eef10, native_eef10_to_libero7d
from openwam.benchmarks.utils.adapter import Adapter
from openwam.conventions import libero

_CAMERAS = {
    "observation.images.image": "agentview_image",
    "observation.images.image2": "robot0_eye_in_hand_image",
}


class OpenWAMLiberoPolicy(Adapter):
    CONVENTION = libero.CONVENTION

    def act(self, obs: Mapping[str, Any], prompt: str) -> np.ndarray:
        """The 7 numbers for `env.step`, from the observation as the environment gives it."""
        state = libero_obs_to_eef10(
            obs["robot0_eef_pos"], obs["robot0_eef_quat"], obs["robot0_gripper_qpos"]
        )
        # The datasets hold the simulator's pictures turned by 180 degrees.
        action = self.step(lambda name: np.rot90(obs[_CAMERAS[name]], 2), prompt, state)
        return native_eef10_to_libero7d(action)
