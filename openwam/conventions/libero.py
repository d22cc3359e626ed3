"""LIBERO: one arm, moved by deltas. The gripper runs from -1 closed to +1 open."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions import robosuite
from openwam.conventions.rotations import AXIS_ANGLE, COLUMNS_6D
from openwam.conventions.spaces import ARM, Convention, joined

CONVENTION = Convention(
    "LIBERO",
    action=ARM,
    state=ARM,
    cameras=(
        ("observation.images.image",),
        ("observation.images.image2", "observation.images.wrist_image"),
        (),
    ),
)
OPEN_METRES = 0.08

to_action = robosuite.arm_action
to_command = robosuite.arm_command


def to_state(native: ArrayLike) -> np.ndarray:
    """World xyz in metres, a rotation vector and two finger positions [..., 8] as [..., 10]."""
    xyz, rotation, fingers = np.split(np.asarray(native), [3, 6], axis=-1)
    rot6d = AXIS_ANGLE.to(COLUMNS_6D, rotation)
    return joined(xyz, rot6d, robosuite.opening(fingers, OPEN_METRES))
