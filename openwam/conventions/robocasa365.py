"""RoboCasa365: one arm on a mobile base. The gripper runs from -1 closed to +1 open."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions import robosuite
from openwam.conventions.rotations import COLUMNS_6D, XYZW
from openwam.conventions.spaces import ARM, ROT6D, Convention, Space, arm_parts, joined

CONVENTION = Convention(
    "RoboCasa365",
    action=Space(
        (*ARM.names, "base_vx", "base_vy", "base_vyaw", "torso", "control_mode"), ("0-9", "68-72")
    ),
    state=Space(
        (*ARM.names, *(f"base_{name}" for name in ("x", "y", "z", *ROT6D))), ("0-9", "68-76")
    ),
    cameras=(
        ("observation.images.robot0_agentview_left",),
        ("observation.images.robot0_eye_in_hand",),
        ("observation.images.robot0_agentview_right",),
    ),
)
OPEN_METRES = 0.1
_SWITCH_THRESHOLD = 0.5


def to_state(native: ArrayLike) -> np.ndarray:
    """[..., 16] as [..., 19].

    The native state is the base's world pose, the hand's pose relative to the base, and two finger
    positions. Each pose is xyz in metres and a quaternion x, y, z, w.
    """
    base_xyz, base_quaternion, xyz, quaternion, fingers = np.split(
        np.asarray(native), [3, 7, 10, 14], axis=-1
    )
    arm = joined(xyz, XYZW.to(COLUMNS_6D, quaternion), robosuite.opening(fingers, OPEN_METRES))
    return joined(arm, base_xyz, XYZW.to(COLUMNS_6D, base_quaternion))


def to_action(command: ArrayLike) -> np.ndarray:
    """Base motion (4), control mode (-1 arm, +1 base) and the arm's command (7) as [..., 15]."""
    base_and_mode, arm = np.split(np.asarray(command), [5], axis=-1)
    return joined(robosuite.arm_action(arm), base_and_mode)


def to_command(action: ArrayLike) -> np.ndarray:
    """The inverse of `to_action`. The control mode and the gripper become -1 or +1."""
    command = joined(arm_parts(action)[-1], robosuite.arm_command(action))
    switches = [4, 11]
    command[..., switches] = switch(command[..., switches])
    return command


def switch(values: np.ndarray) -> np.ndarray:
    return np.where(values >= _SWITCH_THRESHOLD, 1, -1)
