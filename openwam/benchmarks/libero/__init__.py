"""The LIBERO adapter. Payload and lifecycle: docs/adapters.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from openwam.benchmarks.utils.action_conversion import quat_xyzw_to_axis_angle
from openwam.benchmarks.utils.adapter import Adapter
from openwam.conventions import libero
from openwam.conventions.spaces import joined

_CAMERAS = {
    "observation.images.image": "agentview_image",
    "observation.images.image2": "robot0_eye_in_hand_image",
}


class OpenWAMLiberoPolicy(Adapter):
    CONVENTION = libero.CONVENTION
    RELEASES = ("lerobot", "easywam")

    def act(self, obs: Mapping[str, Any], prompt: str) -> np.ndarray:
        """The 7 numbers for `env.step`, from the observation as the environment gives it."""

        def camera(name: str) -> np.ndarray:
            return np.rot90(obs[_CAMERAS[name]], 2)  # As the datasets hold it.

        rotation = quat_xyzw_to_axis_angle(obs["robot0_eef_quat"])
        state = joined(obs["robot0_eef_pos"], rotation, obs["robot0_gripper_qpos"])
        if not self.release:
            return libero.to_command(self.step(camera, prompt, libero.to_state(state)))
        state[3:6] = _as_recorded(rotation, obs["robot0_eef_quat"][3])
        command = self.step(camera, prompt, state)
        if self.release == "easywam":
            command[6] = 1 - 2 * command[6]  # It stores 0 for closed and 1 for open.
        return command.clip(-1, 1)


def _as_recorded(rotation: np.ndarray, w: float) -> np.ndarray:
    """robosuite's angle is 2 acos(w), up to 2 pi. A hand that points down is at about pi."""
    angle = np.linalg.norm(rotation)
    return rotation * (1 - 2 * np.pi / angle) if w < 0 and angle else rotation
