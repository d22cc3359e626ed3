"""FastWAM's normalization modes. Each is a shift and a scale, so each is a z-score of some kind."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from openwam.arrays import as_array, same_kind
from openwam.config import check_keys, choose
from openwam.dataloader.processors.dataset_stats import stats_block
from openwam.dataloader.processors.shape_meta import VECTORS, Batch, ShapeMeta
from openwam.dataloader.utils.normalization import apply_normalization, invert_normalization
from openwam.errors import ConfigError

LIMIT = 5.0
_STD_EPSILON, _LEAST_RANGE = 1e-8, 1e-4
_FIELDS = {"z-score": ("mean", "std"), "min/max": ("min", "max"), "q01/q99": ("q01", "q99")}
_CONSTANTS = re.compile(r"\s*([-+]?\d*\.?\d+)\s*/\s*([-+]?\d*\.?\d+)\s*")

Mode = str | tuple[float, float]


def parse_modes(meta: ShapeMeta, default: Any, exceptions: Any) -> dict[tuple[str, str], Mode]:
    """The mode of each vector and key."""
    names = {(vector, key): default for vector in VECTORS for key in meta.keys_of(vector)}
    check_keys(exceptions or {}, VECTORS)
    for vector, by_key in (exceptions or {}).items():
        check_keys(by_key or {}, meta.keys_of(vector))
        names |= {(vector, key): name for key, name in (by_key or {}).items()}
    return {place: _parse_mode(name) for place, name in names.items()}


def _parse_mode(name: object) -> Mode:
    if (bounds := _CONSTANTS.fullmatch(str(name))) is None:
        return choose(name, _FIELDS, "normalization mode (or constant bounds, such as -2/2)")
    if float(bounds[1]) >= float(bounds[2]):
        raise ConfigError(f"The normalization mode {name!r} must be low/high.")
    return float(bounds[1]), float(bounds[2])


class _Scaling:
    def __init__(self, mode: Mode, first: np.ndarray, second: np.ndarray) -> None:
        """The mode's two fields, [width] or for each step [steps, width]."""
        if mode == "z-score":
            self._centre, self._unit = first, second + _STD_EPSILON
        else:
            is_flat = second - first < _LEAST_RANGE
            self._centre = np.where(is_flat, first, (first + second) / 2)
            self._unit = np.where(is_flat, 1, (second - first) / 2)

    def __call__(self, tensor: torch.Tensor, inverse: bool) -> torch.Tensor:
        values, centre, unit = as_array(tensor), self._centre, self._unit
        if centre.ndim == 2:
            if (steps := values.shape[-2]) > len(centre):
                raise ConfigError(
                    f"The stepwise statistics cover {len(centre)} steps, but the action has "
                    f"{steps}. Use statistics computed for this `num_frames`."
                )
            centre, unit = centre[:steps], unit[:steps]
        flat, stats = values.reshape(-1, centre.size), {"mean": centre.ravel(), "std": unit.ravel()}
        if inverse:
            flat = invert_normalization(flat, stats, "z-score", _STD_EPSILON)
        else:
            flat = apply_normalization(flat, stats, "z-score", _STD_EPSILON).clip(-LIMIT, LIMIT)
        return same_kind(tensor, flat.reshape(values.shape))


class Normalizer:
    def __init__(
        self,
        meta: ShapeMeta,
        modes: Mapping[tuple[str, str], Mode],
        is_stepwise: bool,
        stats: Mapping[str, Any],
        origin: str,
    ) -> None:
        self.stats, self._scalings = stats, {}
        for (vector, key), mode in modes.items():
            width = meta.widths(vector)[key]
            if isinstance(mode, str):
                kind = "stepwise" if is_stepwise and vector == "action" else "global"
                fields = stats_block(stats, origin, (vector, key), kind, _FIELDS[mode], width)
            else:
                fields = [np.full(width, bound) for bound in mode]
            self._scalings[vector, key] = _Scaling(mode, *fields)

    def forward(self, batch: Batch) -> Batch:
        """Results are clamped to [-5, 5]."""
        return self._scaled(batch, inverse=False)

    def backward(self, batch: Batch) -> Batch:
        return self._scaled(batch, inverse=True)

    def _scaled(self, batch: Batch, inverse: bool) -> Batch:
        return batch | {
            vector: {key: self._scalings[vector, key](part, inverse) for key, part in parts.items()}
            for vector in VECTORS
            if (parts := batch.get(vector))
        }
