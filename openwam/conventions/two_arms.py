"""What RoboTwin and RoboDojo share: two arms, each with xyz, a quaternion and a gripper."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions.rotations import COLUMNS_6D, WXYZ, Representation
from openwam.conventions.spaces import arm_parts, joined

_LEROBOT_CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")


def cameras(*native: str) -> tuple[tuple[str, ...], ...]:
    """Each camera's name in HDF5, and in LeRobot."""
    return tuple(
        (name, f"observation.images.{_LEROBOT_CAMERAS[place]}") for place, name in enumerate(native)
    )


def apart(arms: ArrayLike) -> np.ndarray:
    """[..., 2 n] as [..., 2, n]."""
    *leading, width = np.shape(arms)
    return np.reshape(arms, (*leading, 2, width // 2))


def together(arms: np.ndarray) -> np.ndarray:
    return arms.reshape(*arms.shape[:-2], 2 * arms.shape[-1])


def to_eef20(arms: ArrayLike, quaternion: Representation = WXYZ) -> np.ndarray:
    """[..., 16] as [..., 20]."""
    xyz, rotation, gripper = np.split(apart(arms), [3, 7], axis=-1)
    return together(joined(xyz, quaternion.to(COLUMNS_6D, rotation), gripper))


def from_eef20(eef20: ArrayLike, quaternion: Representation = WXYZ) -> np.ndarray:
    xyz, rot6d, gripper, _ = arm_parts(apart(eef20))
    return together(joined(xyz, COLUMNS_6D.to(quaternion, rot6d), gripper))
