"""Scale vectors by their statistics, and back. The arithmetic is float64."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from openwam.arrays import float_like
from openwam.config import choose
from openwam.errors import ConfigError, listing

EPSILON = 1e-6
MODE_FIELDS = {"min-max": ("min", "max"), "quantile": ("q01", "q99"), "z-score": ("mean", "std")}
ROT6D_DIMS_ARM10 = tuple(range(3, 9))
ROT6D_DIMS_EEF20 = (*range(3, 9), *range(13, 19))
_IDENTITY = {"min": -1.0, "q01": -1.0, "max": 1.0, "q99": 1.0, "mean": 0.0, "std": 1.0}

Stats = Mapping[str, Any]


def resolve_mode(mode: object) -> str | None:
    """One of `MODE_FIELDS`, or None where `mode` turns normalization off."""
    if type(mode) is str and mode in MODE_FIELDS:
        return mode
    if mode is False or str(mode).strip().casefold() in ("none", "null"):
        return None
    return choose(mode, MODE_FIELDS, "normalization mode")


def apply_normalization(
    arr: ArrayLike, stats: Stats | None, mode: str | None, epsilon: float = EPSILON
) -> np.ndarray:
    """`arr` [..., D] scaled to [-1, 1] and clipped there, or as z-scores."""
    values, mode = np.asarray(arr), resolve_mode(mode)
    if mode is None:
        return values
    origin, unit = _origin_and_unit(stats, mode, values, epsilon)
    # Clipping must not pass an infinity off as a valid value.
    scaled = np.where(np.isinf(values), np.nan, values - origin) / unit
    return float_like(values, scaled if mode == "z-score" else (2 * scaled - 1).clip(-1, 1))


def invert_normalization(
    arr: ArrayLike, stats: Stats | None, mode: str | None, epsilon: float = EPSILON
) -> np.ndarray:
    """Physical units again. Nothing is clipped."""
    values, mode = np.asarray(arr), resolve_mode(mode)
    if mode is None:
        return values
    origin, unit = _origin_and_unit(stats, mode, values, epsilon)
    scaled = values if mode == "z-score" else (values.astype(np.float64) + 1) / 2
    return float_like(values, scaled * unit + origin)


def flat_dimensions(stats: Stats, mode: str) -> list[int]:
    """The dimensions that vary too little, in absolute or float32 terms, for `mode` to scale."""
    origin, unit = _origin_and_unit(stats, mode)
    return np.flatnonzero(unit <= EPSILON * np.maximum(1, np.abs(origin))).tolist()


def pin_rot6d_identity(
    stats: MutableMapping[str, Any], dims: Sequence[int]
) -> MutableMapping[str, Any]:
    """Change `stats` so that every mode leaves `dims` as they are. Returns `stats`."""
    for field in _IDENTITY.keys() & stats.keys():
        stats[field] = np.array(stats[field], np.float64)
        stats[field][list(dims)] = _IDENTITY[field]
    return stats


def stat_fields(
    stats: Stats | None, fields: Sequence[str], values: np.ndarray | None = None
) -> list[np.ndarray]:
    """Those fields as float64, checked to be as wide as `values`."""
    if stats is None or any(field not in stats for field in fields):
        raise ConfigError(
            f"Normalizing needs the statistics {listing(fields)}; found {listing(stats or ())}. "
            "Run `openwam stats CONFIG`."
        )
    arrays = [np.asarray(stats[field], np.float64) for field in fields]
    if values is not None and arrays[0].shape != values.shape[-1:]:
        raise ConfigError(
            f"The statistics have shape {arrays[0].shape}, but the values {values.shape}. "
            "Use statistics of the same columns."
        )
    return arrays


def _origin_and_unit(
    stats: Stats | None, mode: str, values: np.ndarray | None = None, epsilon: float = EPSILON
) -> tuple[np.ndarray, np.ndarray]:
    first, second = stat_fields(stats, MODE_FIELDS[mode], values)
    return first, np.maximum(second if mode == "z-score" else second - first, epsilon)
