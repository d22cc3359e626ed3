"""Rotation representations, converted through matrices. All take any leading dimensions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike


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

    def to(self, target: Representation, rotation: ArrayLike) -> np.ndarray:
        """Rotations [..., width] as float64 [..., target.width]. Angles are in radians."""
        return target.from_matrix(self.to_matrix(np.asarray(rotation, np.float64)))

    def reordered(self, order: list[int]) -> Representation:
        """The same numbers, of which the i-th is this one's `order[i]`-th."""
        return Representation(
            self.width,
            lambda values: self.to_matrix(values[..., np.argsort(order)]),
            lambda matrix: self.from_matrix(matrix)[..., order],
        )


def _intrinsic(axes: tuple[int, int, int]) -> Representation:
    return Representation(3, partial(_euler_to_matrix, axes), partial(_matrix_to_euler, axes))


AXIS_ANGLE = Representation(3, _axis_angle_to_matrix, _matrix_to_axis_angle)
WXYZ = Representation(4, _quaternion_to_matrix, _matrix_to_quaternion)
XYZW = WXYZ.reordered([1, 2, 3, 0])
COLUMNS_6D = Representation(6, _rot6d_to_matrix, _matrix_to_rot6d)  # What "rot6d" means here.
ROWS_6D = Representation(
    6,
    lambda rows: _rot6d_to_matrix(rows).swapaxes(-1, -2),
    lambda matrix: _matrix_to_rot6d(matrix.swapaxes(-1, -2)),
)
INTRINSIC_XYZ, INTRINSIC_ZYX = _intrinsic((0, 1, 2)), _intrinsic((2, 1, 0))
EXTRINSIC_XYZ = INTRINSIC_ZYX.reordered([2, 1, 0])  # Roll, pitch and yaw: R = Rz Ry Rx.
