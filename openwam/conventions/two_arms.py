"""What RoboTwin and RoboDojo share: two arms, each with xyz, a quaternion and a gripper."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions.spaces import arm_parts, joined
from openwam.dataloader.utils.rotations import convert_rotation

_LEROBOT_CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")


def cameras(*native: str) -> tuple[tuple[str, ...], ...]:
    """Each camera's name in HDF5, and in LeRobot."""
    pairs = zip(native, _LEROBOT_CAMERAS, strict=True)
    return tuple((name, f"observation.images.{other}") for name, other in pairs)


def apart(arms: ArrayLike) -> np.ndarray:
    """[..., 2 n] as [..., 2, n]."""
    *leading, width = np.shape(arms)
    return np.reshape(arms, (*leading, 2, width // 2))


def together(arms: np.ndarray) -> np.ndarray:
    return arms.reshape(*arms.shape[:-2], 2 * arms.shape[-1])


def to_eef20(arms: np.ndarray) -> np.ndarray:
    """[..., 2, 8], with w first in each quaternion, as [..., 20]."""
    rot6d = convert_rotation(arms[..., 3:7], "quaternion", "rotation_6d")
    return together(joined(arms[..., :3], rot6d, arms[..., 7:]))


def from_eef20(eef20: ArrayLike) -> np.ndarray:
    xyz, rot6d, gripper, _ = arm_parts(apart(eef20))
    return joined(xyz, convert_rotation(rot6d, "rotation_6d", "quaternion"), gripper)
