"""Rotation representations by name. All take any leading dimensions."""

import numpy as np
from numpy.typing import ArrayLike

from openwam.arrays import float_like
from openwam.config import choose
from openwam.conventions import rotations
from openwam.errors import ConfigError

REPRESENTATIONS = {
    "axis_angle": rotations.AXIS_ANGLE,
    "quaternion": rotations.WXYZ,
    "rotation_6d": rotations.COLUMNS_6D,
    "euler_xyz": rotations.INTRINSIC_XYZ,
    "euler_zyx": rotations.INTRINSIC_ZYX,
}


def convert_rotation(rotation: ArrayLike, source: str, target: str) -> np.ndarray:
    """Rotations [..., source width] as [..., target width]. Angles are in radians."""
    values = np.asarray(rotation)
    old, new = (
        REPRESENTATIONS[choose(name, REPRESENTATIONS, "rotation")] for name in (source, target)
    )
    if values.shape[-1:] != (old.width,):
        raise ConfigError(f"{source} has {old.width} values, but the shape is {values.shape}.")
    return float_like(values, old.to(new, values))
