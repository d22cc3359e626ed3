"""Invertible changes to action vectors [..., D]."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from openwam.arrays import float_like
from openwam.config import Settings, one_of
from openwam.dataloader.utils.normalization import (
    EPSILON,
    Stats,
    apply_normalization,
    invert_normalization,
    stat_fields,
)
from openwam.dataloader.utils.rotations import REPRESENTATIONS, convert_rotation
from openwam.errors import ConfigError

RotationName = Literal["axis_angle", "quaternion", "rotation_6d", "euler_xyz", "euler_zyx"]
NormalizeName = Literal["q99", "min_max", "mean_std", "binary", "scale"]
_READER_MODES = {"q99": "quantile", "min_max": "min-max", "mean_std": "z-score"}


class Rotation(Settings):
    """Rewrites the rotation inside an action in another representation."""

    source: Annotated[RotationName, one_of(RotationName)] = "axis_angle"
    target: Annotated[RotationName, one_of(RotationName)] = "rotation_6d"
    rotation_slice: tuple[NonNegativeInt, NonNegativeInt] = (3, 6)
    """Where the rotation lies in the raw action; the end is excluded."""

    @model_validator(mode="after")
    def _fits_source(self) -> Self:
        (start, end), width = self.rotation_slice, REPRESENTATIONS[self.source].width
        if end - start != width:
            raise ValueError(
                f"{self.source} has {width} values, but rotation_slice is {[start, end]}. "
                f"Did you mean {[start, start + width]}?"
            )
        return self

    @property
    def target_dims(self) -> range:
        start = self.rotation_slice[0]
        return range(start, start + REPRESENTATIONS[self.target].width)

    def forward(self, action: np.ndarray) -> np.ndarray:
        return _convert(action, *self.rotation_slice, self.source, self.target)

    def inverse(self, action: np.ndarray) -> np.ndarray:
        dims = self.target_dims
        return _convert(action, dims.start, dims.stop, self.target, self.source)

    def resize_mask(self, mask: np.ndarray, inverse: bool = False) -> np.ndarray:
        """`mask` at the converted width. A rotation is valid only as a whole."""
        old, new = range(*self.rotation_slice), self.target_dims
        if inverse:
            old, new = new, old
        before, rotation, after = np.split(mask, [old.start, old.stop], axis=-1)
        is_valid = rotation.all(axis=-1, keepdims=True).repeat(len(new), axis=-1)
        return np.concatenate([before, is_valid, after], axis=-1)


def _convert(action: np.ndarray, start: int, end: int, source: str, target: str) -> np.ndarray:
    if action.shape[-1] < end:
        raise ConfigError(
            f"The rotation should lie in dimensions {start} to {end - 1}, but the action has "
            f"{action.shape[-1]}. Correct `rotation_slice`."
        )
    before, rotation, after = np.split(action, [start, end], axis=-1)
    return np.concatenate([before, convert_rotation(rotation, source, target), after], axis=-1)


class Normalize(Settings):
    mode: Annotated[NormalizeName, one_of(NormalizeName)] = "q99"

    def forward(self, action: np.ndarray, stats: Stats | None) -> np.ndarray:
        if self.mode == "binary":
            return float_like(action, action > 0.5)
        if self.mode == "scale":
            return float_like(action, action / _largest_bound(stats, action))
        return apply_normalization(action, stats, _READER_MODES[self.mode])

    def inverse(self, action: np.ndarray, stats: Stats | None) -> np.ndarray:
        if self.mode == "binary":
            return self.forward(action, stats)
        if self.mode == "scale":
            return float_like(action, action * _largest_bound(stats, action))
        return invert_normalization(action, stats, _READER_MODES[self.mode])


def _largest_bound(stats: Stats | None, action: np.ndarray) -> np.ndarray:
    return np.abs(stat_fields(stats, ("min", "max"), action)).max(axis=0).clip(min=EPSILON)
