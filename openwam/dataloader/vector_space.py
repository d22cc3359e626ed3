"""From a reader's own action or state vectors to the padded, masked arrays of a sample."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from openwam.arrays import float_like
from openwam.dataloader.transforms.actions import Rotation
from openwam.dataloader.utils.normalization import MODE_FIELDS, Stats, invert_normalization
from openwam.dataloader.utils.unify_action import (
    UNIFY_DIM,
    parse_unify_spec,
    unmap_from_unify,
)
from openwam.errors import ConfigError, ReaderError


class VectorSpace:
    def __init__(
        self, name: str, raw_width: int, dim_mask: ArrayLike | None, unify: bool, unify_map: Any
    ) -> None:
        self._name, self.raw_width = name, raw_width
        self.raw_mask = np.ones(raw_width, bool) if dim_mask is None else np.asarray(dim_mask, bool)
        if self.raw_mask.shape != (raw_width,):
            raise ReaderError(
                f"The {name} is {raw_width} wide, but its mask has shape {self.raw_mask.shape}."
            )
        self.width = UNIFY_DIM if unify else raw_width
        self._slots = np.arange(raw_width)
        if unify and unify_map is not None:
            self._slots = parse_unify_spec(unify_map)
        if len(self._slots) != raw_width or raw_width > self.width:
            raise ConfigError(
                f"The {name} has {raw_width} dimensions, but its unify map covers "
                f"{min(len(self._slots), self.width)}. Give each one of the {UNIFY_DIM} slots in "
                f"`unify_{name}_map`."
            )

    def pack(self, rows: np.ndarray | None, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """float32 values and their mask, [steps, width]. Steps without a row are zero and false."""
        values, mask = (
            np.zeros((steps, self.width), np.float32),
            np.zeros((steps, self.width), bool),
        )
        if rows is not None:
            if rows.ndim != 2 or rows.shape[1] != self.raw_width:
                raise ReaderError(
                    f"The reader returned {self._name} rows of shape {rows.shape}, but declares a "
                    f"width of {self.raw_width}. Correct the hook or {self._name.upper()}_DIM."
                )
            rows = rows[:steps]
            values[: len(rows), self._slots] = rows
            mask[: len(rows), self._slots] = self.raw_mask
        return values, mask

    def gather(self, packed: np.ndarray) -> np.ndarray:
        """The raw dimensions of [..., width]."""
        if packed.shape[-1:] != (self.width,):
            raise ConfigError(
                f"Expected {self._name}s {self.width} wide, got shape {packed.shape}."
            )
        return unmap_from_unify(packed, self._slots)


def covered_dims(space: VectorSpace, stats: Stats | None, mode: str) -> slice:
    """One arm's statistics cover the start of a two-arm vector whose rest is masked."""
    covered = np.size((stats or {}).get(MODE_FIELDS[mode][0], ()))
    return slice(None if space.raw_mask[covered:].any() else covered)


def denormalize(
    actions: np.ndarray,
    space: VectorSpace,
    stats: Stats | None,
    mode: str | None,
    rotation: Rotation | None,
) -> np.ndarray:
    """A sample's actions [..., width] in the recording's own form and units."""
    values = space.gather(actions)
    values = float_like(values, values)
    if mode is not None:
        dims = covered_dims(space, stats, mode)
        values[..., dims] = invert_normalization(values[..., dims], stats, mode)
    return rotation.inverse(values) if rotation else values
