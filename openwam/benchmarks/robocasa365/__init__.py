"""The RoboCasa365 adapter. Payload and lifecycle: docs/adapters.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from openwam.benchmarks.utils.adapter import Adapter
from openwam.conventions import robocasa365
from openwam.conventions.spaces import joined

_STATE = (
    "base_position",
    "base_rotation",
    "end_effector_position_relative",
    "end_effector_rotation_relative",
    "gripper_qpos",
)
_ACTION = {
    "base_motion": slice(0, 4),
    "control_mode": slice(4, 5),
    "end_effector_position": slice(5, 8),
    "end_effector_rotation": slice(8, 11),
    "gripper_close": slice(11, 12),
}


class OpenWAMRoboCasa365Policy(Adapter):
    CONVENTION = robocasa365.CONVENTION
    REPRESENTATIONS = ("robocasa365", "eef")
    RELEASES = ("native",)

    def act(self, obs: Mapping[str, Any], prompt: str | None = None) -> dict[str, np.ndarray]:
        """The action for the Gymnasium environment. By default the prompt is the observation's."""
        state = joined(*(obs[f"state.{name}"] for name in _STATE))
        action = self.step(
            lambda name: obs[f"video.{name.split('.')[-1]}"],
            str(obs["annotation.human.task_description"] if prompt is None else prompt),
            state if self.release else robocasa365.to_state(state),
        )
        command = robocasa365.to_command(robocasa365.to_action(action) if self.release else action)
        return {f"action.{name}": command[dims] for name, dims in _ACTION.items()}
