"""VLABench: one arm's absolute pose, relative to its base. The gripper is 0 closed, 1 open."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions.rotations import COLUMNS_6D, EXTRINSIC_XYZ, ROWS_6D
from openwam.conventions.spaces import ARM, Convention, arm_parts, joined

CONVENTION = Convention(
    "VLABench",
    action=ARM,
    state=ARM,
    cameras=tuple(
        (name, f"observation.images.{name}") for name in ("image", "wrist_image", "second_image")
    ),
)
# The canonical LeRobot release keeps the recorded grippers, and holds the matrix's first two rows.
CANONICAL_POSE_NAMES = ("x", "y", "z", "r00", "r01", "r02", "r10", "r11", "r12")


def from_native(native: ArrayLike) -> np.ndarray:
    """xyz in metres, extrinsic Euler xyz in radians and a gripper [..., 7] as [..., 10]."""
    xyz, euler, gripper = np.split(np.asarray(native), [3, 6], axis=-1)
    return joined(xyz, EXTRINSIC_XYZ.to(COLUMNS_6D, euler), gripper)


def swap_rows_and_columns(arm: ArrayLike) -> np.ndarray:
    """[..., 10] with the matrix's first two rows in place of its first two columns, or back."""
    xyz, rot6d, gripper, _ = arm_parts(arm)
    return joined(xyz, ROWS_6D.to(COLUMNS_6D, rot6d), gripper)


def to_state(arm: ArrayLike, opposite_grippers: bool = False) -> np.ndarray:
    """A recorded state [..., 10] says 1 for closed, where an action says 1 for open."""
    xyz, rot6d, closed, _ = arm_parts(arm)
    return joined(xyz, rot6d, closed if opposite_grippers else 1 - closed)


def to_command(action: ArrayLike) -> np.ndarray:
    """The inverse of `from_native`."""
    xyz, rot6d, gripper, _ = arm_parts(action)
    return joined(xyz, COLUMNS_6D.to(EXTRINSIC_XYZ, rot6d), gripper)
