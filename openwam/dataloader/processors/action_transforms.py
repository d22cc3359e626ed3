"""Invertible changes to a window's actions and states, each {key: tensor [..., steps, width]}.

Each returns a new batch. Any object with such `forward` and `backward` methods serves as well.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from openwam.arrays import as_array, float_like, same_kind
from openwam.config import check_keys, choose
from openwam.conventions import rotations
from openwam.conventions.rotations import Representation
from openwam.dataloader.processors.shape_meta import VECTORS, Batch
from openwam.errors import ConfigError, listing


def _euler(base: Representation, shift: int) -> Representation:
    """With every axis renamed to the one `shift` later: xyz becomes yzx."""
    return Representation(
        3,
        lambda angles: np.roll(base.to_matrix(angles), shift, axis=(-2, -1)),
        lambda matrix: base.from_matrix(np.roll(matrix, -shift, axis=(-2, -1))),
    )


_COLUMN_MAJOR = Representation(
    9,
    lambda values: values.reshape(*values.shape[:-1], 3, 3).mT,
    lambda matrix: matrix.mT.reshape(*matrix.shape[:-2], 9),
)
# FastWAM's conventions, which differ from the readers' for quaternions and rotation_6d.
_ROTATIONS = {
    "quaternion": rotations.XYZW,
    "axis_angle": rotations.AXIS_ANGLE,
    "rotation_6d": rotations.ROWS_6D,
    "rotation_9d": _COLUMN_MAJOR,
    "matrix": _COLUMN_MAJOR,
    "euler_xyz": rotations.INTRINSIC_XYZ,
    "euler_yzx": _euler(rotations.INTRINSIC_XYZ, 1),
    "euler_zxy": _euler(rotations.INTRINSIC_XYZ, 2),
    "euler_zyx": rotations.INTRINSIC_ZYX,
    "euler_xzy": _euler(rotations.INTRINSIC_ZYX, 1),
    "euler_yxz": _euler(rotations.INTRINSIC_ZYX, 2),
}


def _split_pose(pose: Any, rotation: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The position, the rotation matrix and whatever follows."""
    values, end = as_array(pose).astype(np.float64), 3 + _ROTATIONS[rotation].width
    if values.shape[-1] < end:
        raise ConfigError(
            f"A position and a {rotation} take {end} values, but the pose has {values.shape[-1]}."
        )
    return values[..., :3], _ROTATIONS[rotation].to_matrix(values[..., 3:end]), values[..., end:]


def _join_pose(like: Any, rotation: str, *parts: np.ndarray) -> Any:
    position, matrix, rest = parts
    pose = np.concatenate([position, _ROTATIONS[rotation].from_matrix(matrix), rest], axis=-1)
    return same_kind(like, float_like(as_array(like), pose))


def _as_list(keys: Sequence[str]) -> list[str]:
    is_several = isinstance(keys, Iterable) and not isinstance(keys, str)
    return list(map(str, keys if is_several else [keys]))  # YAML reads the key `0` as a number.


def _part(batch: Batch, vector: str, key: str) -> Any:
    if key not in batch.get(vector, {}):
        raise ConfigError(
            f"A transform needs the {vector} {key!r}, but the {vector} keys are: "
            f"{listing(batch.get(vector, ()))}."
        )
    return batch[vector][key]


class _Relative:
    """Actions as seen from the window's first state, the only one that a policy has."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = _as_list(keys)

    def forward(self, batch: Batch) -> Batch:
        return self._changed(batch, inverse=False)

    def backward(self, batch: Batch) -> Batch:
        return self._changed(batch, inverse=True)

    def _changed(self, batch: Batch, inverse: bool) -> Batch:
        if "action" not in batch:
            return batch
        actions = dict(batch["action"])
        for key in self.keys:
            base = _part(batch, "state", key)[..., :1, :]
            actions[key] = self._move(_part(batch, "action", key), base, inverse)
        return batch | {"action": actions}

    def _move(self, action: Any, base: Any, inverse: bool) -> Any:
        raise NotImplementedError


class RelativeJointTransform(_Relative):
    def _move(self, action: Any, base: Any, inverse: bool) -> Any:
        if action.shape[-1] != base.shape[-1]:
            raise ConfigError(
                f"Relative joints need a state as wide as the action, {action.shape[-1]}, but it "
                f"is {base.shape[-1]} wide."
            )
        return action + base if inverse else action - base


class RelativePoseTransform(_Relative):
    """A pose is xyz and a quaternion xyzw. Values after those stay as they are."""

    def _move(self, action: Any, base: Any, inverse: bool) -> Any:
        position, matrix, rest = _split_pose(action, "quaternion")
        origin, axes, _ = _split_pose(base, "quaternion")
        if inverse:
            position, matrix = (axes @ position[..., None])[..., 0] + origin, axes @ matrix
        else:
            position, matrix = (axes.mT @ (position - origin)[..., None])[..., 0], axes.mT @ matrix
        return _join_pose(action, "quaternion", position, matrix, rest)


class PoseRotationTransform:
    """Rewrites the rotation that follows xyz."""

    def __init__(self, rotation_type: str, category_keys: Mapping[str, Sequence[str]]) -> None:
        """`rotation_type` is `source_to_target`, or the target alone for quaternions.
        `category_keys` lists the keys to change, under "action" and "state"."""
        source, _, target = str(rotation_type).rpartition("_to_")
        self._source, self._target = (
            choose(name, _ROTATIONS, "rotation") for name in (source or "quaternion", target)
        )
        check_keys(category_keys, VECTORS)
        self.category_keys = {vector: _as_list(keys) for vector, keys in category_keys.items()}

    @property
    def rotation_type(self) -> str:
        return f"{self._source}_to_{self._target}"

    def forward(self, batch: Batch) -> Batch:
        return self._converted(batch, self._source, self._target)

    def backward(self, batch: Batch) -> Batch:
        return self._converted(batch, self._target, self._source)

    def _converted(self, batch: Batch, source: str, target: str) -> Batch:
        batch = dict(batch)
        for vector in self.category_keys.keys() & batch.keys():
            poses = {key: _part(batch, vector, key) for key in self.category_keys[vector]}
            batch[vector] = batch[vector] | {
                key: _join_pose(pose, target, *_split_pose(pose, source))
                for key, pose in poses.items()
            }
        return batch


ACTION_TRANSFORMS = (RelativeJointTransform, RelativePoseTransform, PoseRotationTransform)
