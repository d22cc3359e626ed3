"""The RoboTwin 2.0 adapter, with the functions that its evaluation script calls.

Payload and lifecycle: docs/adapters.md.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from openwam.benchmarks.utils.action_conversion import eef20d_to_ee16d, robotwin_endpose_to_eef20d
from openwam.benchmarks.utils.adapter import Adapter, PolicyMismatchError
from openwam.conventions import robotwin

__all__ = ["ModelClient", "eval", "get_model", "reset_model"]

_POSE_KEYS = ("left_endpose", "right_endpose", "left_gripper", "right_gripper")
_OWN_ARGUMENTS = ("host", "port", "request_timeout", "token", "release", "action_type")


class ModelClient(Adapter):
    """`action_type`, "ee" or "qpos", is the server's unless given; then the two must agree."""

    CONVENTION = robotwin.CONVENTION
    REPRESENTATIONS = ("eef", "joint")
    RELEASES = ("joint",)
    OPENWAM_CONVENTIONS: ClassVar = {"quaternion_order": "xyzw"}
    OPENWAM_RESIZES = False

    def __init__(self, *arguments: Any, action_type: str | None = None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._stated_type, self._instruction = action_type, ""

    @property
    def action_type(self) -> str:
        served = "qpos" if self.gives_joints else "ee"
        if self._stated_type not in (None, served):
            raise PolicyMismatchError(
                f"`action_type` is {self._stated_type!r}, but the server's policy gives "
                f"{served!r}. Leave `action_type` out."
            )
        return served

    def act(self, observation: Mapping[str, Any], instruction: str) -> np.ndarray:
        """The action for `take_action`. A new instruction starts a new episode."""

        def camera(name: str) -> np.ndarray:
            views = observation["observation"]
            return observation[name] if name in observation else views[name]["rgb"]

        if instruction != self._instruction:
            self.reset()
            self._instruction = instruction
        if self.action_type == "qpos":
            return self.step(camera, instruction, observation["joint_action"]["vector"])
        order = self.conventions["quaternion_order"]
        left, right, left_grip, right_grip = (observation["endpose"][key] for key in _POSE_KEYS)
        state = robotwin_endpose_to_eef20d(left, right, left_grip, right_grip, order)
        return eef20d_to_ee16d(self.step(camera, instruction, state), order)


def get_model(usr_args: Mapping[str, Any]) -> ModelClient:
    """`usr_args` also holds RoboTwin's own settings."""
    return ModelClient(**{k: usr_args[k] for k in _OWN_ARGUMENTS if usr_args.get(k) is not None})


def reset_model(model: ModelClient) -> None:
    model.reset()


def eval(TASK_ENV: Any, model: ModelClient, observation: Mapping[str, Any]) -> None:
    action = model.act(observation, str(TASK_ENV.get_instruction()))
    TASK_ENV.take_action(action, action_type=model.action_type)
