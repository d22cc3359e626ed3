"""RoboTwin 2.0: two arms' absolute world poses, or joints. Grippers are 0 closed, 1 open."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions import two_arms
from openwam.conventions.rotations import WXYZ, XYZW
from openwam.conventions.spaces import TWO_ARMS, VIDEO_PROMPT_PREFIX, Convention

CONVENTION = Convention(
    "RoboTwin",
    action=TWO_ARMS,
    state=TWO_ARMS,
    cameras=two_arms.cameras("head_camera", "left_camera", "right_camera"),
    prompt_prefix=VIDEO_PROMPT_PREFIX,
)

# RoboTwin writes w first. OpenWAM takes the same four numbers for x, y, z, w.
QuaternionOrder = Literal["wxyz", "xyzw"]
_QUATERNIONS = {"wxyz": WXYZ, "xyzw": XYZW}


def to_state(arms: ArrayLike, quaternion_order: QuaternionOrder = "wxyz") -> np.ndarray:
    """xyz in metres, quaternion and gripper of the left arm, then the right [..., 16] as [..., 20].

    An action is the state of the next step.
    """
    return two_arms.to_eef20(arms, _QUATERNIONS[quaternion_order])


def to_command(action: ArrayLike, quaternion_order: QuaternionOrder = "wxyz") -> np.ndarray:
    """The inverse of `to_state`."""
    return two_arms.from_eef20(action, _QUATERNIONS[quaternion_order])
