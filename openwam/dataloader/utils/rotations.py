"""Rotation representations, converted through matrices. All take any leading dimensions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from openwam.config import choose
from openwam.dataloader.utils.arrays import float_like
from openwam.errors import ConfigError


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-8)


def _quaternion_to_matrix(quaternion: np.ndarray) -> np.ndarray:
    w, x, y, z = np.moveaxis(_unit(quaternion), -1, 0)
    entries = [
        *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    ]
    return np.stack(entries, axis=-1).reshape(*quaternion.shape[:-1], 3, 3)


def _matrix_to_quaternion(matrix: np.ndarray) -> np.ndarray:
    # Every row of 4 q q^T is a multiple of q; the largest is the best conditioned.
    trace = np.trace(matrix, axis1=-2, axis2=-1)
    transposed = np.swapaxes(matrix, -1, -2)
    outer = np.empty((*matrix.shape[:-2], 4, 4))
    outer[..., 0, 0] = 1 + trace
    outer[..., 0, 1:] = outer[..., 1:, 0] = (matrix - transposed)[..., [2, 0, 1], [1, 2, 0]]
    outer[..., 1:, 1:] = matrix + transposed + (1 - trace)[..., None, None] * np.eye(3)
    best = np.diagonal(outer, axis1=-2, axis2=-1).argmax(axis=-1)
    quaternion = _unit(np.take_along_axis(outer, best[..., None, None], axis=-2)[..., 0, :])
    return np.where(quaternion[..., :1] < 0, -quaternion, quaternion)


def _axis_angle_to_matrix(vector: np.ndarray) -> np.ndarray:
    half = np.linalg.norm(vector, axis=-1, keepdims=True) / 2
    quaternion = np.concatenate([np.cos(half), vector * np.sinc(half / np.pi) / 2], axis=-1)
    return _quaternion_to_matrix(quaternion)


def _matrix_to_axis_angle(matrix: np.ndarray) -> np.ndarray:
    quaternion = _matrix_to_quaternion(matrix)
    scalar, vector = quaternion[..., :1], quaternion[..., 1:]
    half = np.arctan2(np.linalg.norm(vector, axis=-1, keepdims=True), scalar)
    return 2 * vector / np.sinc(half / np.pi)


def _rot6d_to_matrix(rot6d: np.ndarray) -> np.ndarray:
    first, second = _unit(rot6d[..., :3]), rot6d[..., 3:]
    second = _unit(second - first * (first * second).sum(axis=-1, keepdims=True))
    return np.stack([first, second, np.cross(first, second)], axis=-1)


def _matrix_to_rot6d(matrix: np.ndarray) -> np.ndarray:
    return np.concatenate([matrix[..., 0], matrix[..., 1]], axis=-1)


def _about(axis: int, angle: np.ndarray) -> np.ndarray:
    return _axis_angle_to_matrix(angle[..., None] * np.eye(3)[axis])


def _euler_to_matrix(axes: tuple[int, int, int], angles: np.ndarray) -> np.ndarray:
    first, second, third = (_about(axis, angles[..., at]) for at, axis in enumerate(axes))
    return first @ second @ third


def _matrix_to_euler(axes: tuple[int, int, int], matrix: np.ndarray) -> np.ndarray:
    i, j, k = axes
    sign = 1 if (j - i) % 3 == 1 else -1
    first = np.arctan2(-sign * matrix[..., j, k], matrix[..., k, k])
    # Solving the rest from what the first angle leaves keeps the result right at gimbal lock.
    rest = _about(i, -first) @ matrix
    second = np.arctan2(sign * rest[..., i, k], rest[..., k, k])
    third = np.arctan2(sign * rest[..., j, i], rest[..., j, j])
    return np.stack([first, second, third], axis=-1)


@dataclass(frozen=True)
class Representation:
    width: int
    to_matrix: Callable[[np.ndarray], np.ndarray]
    from_matrix: Callable[[np.ndarray], np.ndarray]


def _intrinsic(axes: tuple[int, int, int]) -> Representation:
    return Representation(3, partial(_euler_to_matrix, axes), partial(_matrix_to_euler, axes))


REPRESENTATIONS = {
    "axis_angle": Representation(3, _axis_angle_to_matrix, _matrix_to_axis_angle),
    "quaternion": Representation(4, _quaternion_to_matrix, _matrix_to_quaternion),  # w, x, y, z
    "rotation_6d": Representation(6, _rot6d_to_matrix, _matrix_to_rot6d),  # First two columns.
    "euler_xyz": _intrinsic((0, 1, 2)),
    "euler_zyx": _intrinsic((2, 1, 0)),
}


def convert_rotation(rotation: ArrayLike, source: str, target: str) -> np.ndarray:
    """Rotations [..., source width] as [..., target width]. Angles are in radians."""
    values = np.asarray(rotation)
    old, new = (
        REPRESENTATIONS[choose(name, REPRESENTATIONS, "rotation")] for name in (source, target)
    )
    if values.shape[-1:] != (old.width,):
        raise ConfigError(f"{source} has {old.width} values, but the shape is {values.shape}.")
    return float_like(values, new.from_matrix(old.to_matrix(values.astype(np.float64))))
