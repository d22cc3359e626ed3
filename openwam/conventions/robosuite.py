"""The arm controller and the two-finger gripper that LIBERO and RoboCasa365 share."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions.rotations import AXIS_ANGLE, COLUMNS_6D
from openwam.conventions.spaces import arm_parts, joined


def opening(fingers: ArrayLike, open_metres: float) -> np.ndarray:
    """Two finger positions [..., 2] as [..., 1], from -1 closed to +1 open."""
    gap = -np.diff(np.asarray(fingers), axis=-1)
    return np.clip(2 * gap / open_metres - 1, -1, 1)


def arm_action(command: ArrayLike) -> np.ndarray:
    """A command [..., 7] as [..., 10]. Its deltas stay in the controller's range of -1 to 1.

    The command is xyz, a rotation vector, and a gripper that +1 closes.
    """
    xyz, rotation, close = np.split(np.asarray(command), [3, 6], axis=-1)
    return joined(xyz, AXIS_ANGLE.to(COLUMNS_6D, rotation), -close)


def arm_command(action: ArrayLike, clip: bool = True) -> np.ndarray:
    """The inverse of `arm_action`, clipped to the controller's range."""
    xyz, rot6d, gripper, _ = arm_parts(action)
    command = joined(xyz, COLUMNS_6D.to(AXIS_ANGLE, rot6d), -gripper)
    return command.clip(-1, 1) if clip else command
