"""End-effector vectors: xyz, rot6d and gripper for the left arm, then the same for the right."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.dataloader.utils.normalization import Stats, apply_normalization
from openwam.dataloader.utils.rotations import convert_rotation

ARM10_DIM = 10
EEF_DIM = 2 * ARM10_DIM
LEFT_ARM_DIM_MASK = np.arange(EEF_DIM) < ARM10_DIM


def euler_xyz_to_rot6d(euler: ArrayLike) -> np.ndarray:
    """Extrinsic roll, pitch and yaw: R = Rz Ry Rx."""
    return convert_rotation(np.flip(euler, axis=-1), "euler_zyx", "rotation_6d")


def quat_wxyz_to_rot6d(quat: ArrayLike) -> np.ndarray:
    return convert_rotation(quat, "quaternion", "rotation_6d")


def quat_xyzw_to_rot6d(quat: ArrayLike) -> np.ndarray:
    return quat_wxyz_to_rot6d(np.roll(quat, 1, axis=-1))


def assemble_single_arm_left(arm10: ArrayLike) -> np.ndarray:
    """One arm [..., 10] as [..., 20], with zeros for the right arm."""
    return np.concatenate([arm10, np.zeros_like(arm10)], axis=-1)


def single_arm_20d(arm10: ArrayLike, stats: Stats | None, mode: str | None) -> np.ndarray:
    """One arm, normalized by statistics of width 10, in the left half."""
    return assemble_single_arm_left(apply_normalization(arm10, stats, mode))


def eef14_to_eef20(eef12: ArrayLike, grip2: ArrayLike) -> np.ndarray:
    """Two poses of xyz and extrinsic Euler angles [..., 12], with their grippers [..., 2]."""
    grippers = np.asarray(grip2)[..., None]
    poses = np.reshape(eef12, (*grippers.shape[:-1], 6))
    arms = np.concatenate([poses[..., :3], euler_xyz_to_rot6d(poses[..., 3:]), grippers], axis=-1)
    return arms.reshape(*arms.shape[:-2], EEF_DIM)
