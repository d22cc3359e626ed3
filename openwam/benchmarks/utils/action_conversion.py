"""Between simulators' vectors and the readers'. All take any leading dimensions.

Rotation as rot6d is the matrix's first two columns. Defaults are those of this package's readers.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions import libero, robocasa365, robosuite, robotwin, vlabench
from openwam.conventions.rotations import AXIS_ANGLE, COLUMNS_6D, EXTRINSIC_XYZ, WXYZ, XYZW
from openwam.conventions.spaces import arm_parts, joined


def quat_xyzw_to_rot6d(quat: ArrayLike) -> np.ndarray:
    return XYZW.to(COLUMNS_6D, quat)


def rot6d_to_quat_xyzw(r6d: ArrayLike) -> np.ndarray:
    return COLUMNS_6D.to(XYZW, r6d)


def quat_xyzw_to_axis_angle(quat: ArrayLike) -> np.ndarray:
    """The angle is at most pi."""
    return XYZW.to(AXIS_ANGLE, quat)


def rot6d_to_axis_angle(r6d: ArrayLike) -> np.ndarray:
    return COLUMNS_6D.to(AXIS_ANGLE, r6d)


def rot6d_to_euler_xyz(r6d: ArrayLike) -> np.ndarray:
    """Extrinsic roll, pitch and yaw."""
    return COLUMNS_6D.to(EXTRINSIC_XYZ, r6d)


def robotwin_endpose_to_eef20d(
    left_endpose: ArrayLike,
    right_endpose: ArrayLike,
    left_gripper: ArrayLike,
    right_gripper: ArrayLike,
    quaternion_order: robotwin.QuaternionOrder = "wxyz",
) -> np.ndarray:
    """OpenWAM's checkpoints need `quaternion_order="xyzw"`."""
    shape = (*np.shape(left_endpose)[:-1], 1)
    left, right = np.reshape(left_gripper, shape), np.reshape(right_gripper, shape)
    return robotwin.to_state(joined(left_endpose, left, right_endpose, right), quaternion_order)


def eef20d_to_ee16d(
    action: ArrayLike, quaternion_order: robotwin.QuaternionOrder = "wxyz"
) -> np.ndarray:
    """xyz, quaternion and gripper of each arm. OpenWAM's checkpoints need "xyzw"."""
    return robotwin.to_command(action, quaternion_order)


def libero_obs_to_eef10(
    eef_pos: ArrayLike, eef_quat_xyzw: ArrayLike, gripper_qpos: ArrayLike
) -> np.ndarray:
    return libero.to_state(joined(eef_pos, quat_xyzw_to_axis_angle(eef_quat_xyzw), gripper_qpos))


def libero_gripper_qpos_to_cmd(width: ArrayLike) -> np.ndarray:
    """The gap between the fingers in metres, as -1 closed to +1 open."""
    return robosuite.opening(_fingers(width), libero.OPEN_METRES)[..., 0]


def libero_open_scale_to_gripper_cmd(value: ArrayLike) -> np.ndarray:
    """From +1 for open to the controller's +1 for close."""
    return np.clip(np.negative(value), -1, 1)


def native_eef10_to_libero7d(action: ArrayLike, *, clip: bool = True) -> np.ndarray:
    """xyz, a rotation vector, and a gripper that +1 closes."""
    return robosuite.arm_command(action, clip)


def robocasa_state_to_eef10(
    eef_pos_rel: ArrayLike, eef_rot_rel_quat_xyzw: ArrayLike, gripper_qpos: ArrayLike
) -> np.ndarray:
    opening = robosuite.opening(gripper_qpos, robocasa365.OPEN_METRES)
    return joined(eef_pos_rel, quat_xyzw_to_rot6d(eef_rot_rel_quat_xyzw), opening)


def rc365_gripper_width_to_cmd(width: ArrayLike) -> np.ndarray:
    """The gap between the fingers in metres, as -1 closed to +1 open."""
    return robosuite.opening(_fingers(width), robocasa365.OPEN_METRES)[..., 0]


def binarize_robocasa_action12(action: ArrayLike) -> np.ndarray:
    """The gripper and the control mode as -1 or +1.

    The order is the environment's: position, rotation, gripper, base motion, control mode.
    """
    command = np.array(action, float)
    command[..., [6, 11]] = robocasa365.switch(command[..., [6, 11]])
    return command


def eef10_to_robocasa12d(
    action: ArrayLike,
    proprio_eef_pos: ArrayLike,
    proprio_eef_rot6d: ArrayLike,
    *,
    pos_scale: float,
    rot_scale: float,
    base_motion: ArrayLike | None = None,
    control_mode: float = -1.0,
    clip: bool = True,
) -> np.ndarray:
    """An absolute pose as the controller's step towards it. Its usual scales are 0.05 and 0.5."""
    xyz, rot6d, gripper, _ = arm_parts(np.asarray(action, float))
    to_matrix = COLUMNS_6D.to_matrix
    turn = to_matrix(rot6d) @ to_matrix(np.asarray(proprio_eef_rot6d, float)).swapaxes(-1, -2)
    rotation = AXIS_ANGLE.from_matrix(turn)
    arm = joined((xyz - np.asarray(proprio_eef_pos)) / pos_scale, rotation / rot_scale, -gripper)
    base = np.broadcast_to(0.0 if base_motion is None else base_motion, (*arm.shape[:-1], 4))
    return joined(arm.clip(-1, 1) if clip else arm, base, np.full_like(gripper, control_mode))


def vlabench_obs_to_eef10(
    ee_state: ArrayLike, robot_base: ArrayLike, *, opposite_grippers: bool = False
) -> np.ndarray:
    """From world xyz, a quaternion w, x, y, z, and a gripper that is 1 when closed.

    OpenWAM's checkpoints need `opposite_grippers`.
    """
    xyz, quaternion, closed = np.split(np.asarray(ee_state, float), [3, 7], axis=-1)
    arm = joined(xyz - np.asarray(robot_base), WXYZ.to(COLUMNS_6D, quaternion), closed)
    return vlabench.to_state(arm, opposite_grippers)


def eef10_to_vlabench_ee(
    action: ArrayLike,
    robot_base: ArrayLike,
    *,
    gripper_open_threshold: float = 0.5,
    gripper_open_width: float = 0.04,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """World xyz, extrinsic Euler angles, and both fingers' positions."""
    xyz, euler, gripper = np.split(vlabench.to_command(action), [3, 6], axis=-1)
    fingers = (gripper >= gripper_open_threshold) * np.full(2, gripper_open_width)
    return xyz + np.asarray(robot_base), euler, fingers


def _fingers(width: ArrayLike) -> np.ndarray:
    return np.multiply.outer(width, [0.5, -0.5])
