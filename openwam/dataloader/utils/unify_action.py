"""Scatter a robot's own action vector into shared slots, and gather it back."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from openwam.config import plain
from openwam.errors import ConfigError

UNIFY_DIM = 80


def parse_unify_spec(spec: Any, unify_dim: int = UNIFY_DIM) -> np.ndarray:
    """The slot of each raw dimension, int64 [raw width].

    A token is `7`, `"7"` or the inclusive range `"0-9"`. The flat form lists the slots in raw
    order: `["0-9", 31]`. The paired form lists `[source, destination]`:
    `[["0-8", "0-8"], [9, 31]]`.
    """
    spec = plain(spec)
    if not isinstance(spec, list) or not spec:
        raise ConfigError(f'A unify map is a list such as ["0-9", 31], not {spec!r}.')
    pairs = [item for item in spec if isinstance(item, list)]
    if pairs and len(pairs) != len(spec):
        raise ConfigError(f"The unify map {spec} mixes pairs and single tokens. Use one form.")
    slots = _paired_slots(pairs, unify_dim) if pairs else _expand(spec, unify_dim)
    values, counts = np.unique(slots, return_counts=True)
    if counts.max() > 1:
        raise ConfigError(
            f"The unify map {spec} uses slot {values[counts.argmax()]} more than once."
        )
    return np.array(slots, np.int64)


def _paired_slots(pairs: list[list], unify_dim: int) -> list[int]:
    links: list[tuple[int, int]] = []
    for pair in pairs:
        if len(pair) != 2:
            raise ConfigError(f"A unify pair is [source, destination], not {pair}.")
        sources, slots = (
            _expand(side if isinstance(side, list) else [side], unify_dim) for side in pair
        )
        if len(sources) != len(slots) or not slots:
            raise ConfigError(
                f"The unify pair {pair} maps {len(sources)} dimensions to {len(slots)} slots. "
                "Each side needs the same number, at least one."
            )
        links += zip(sources, slots, strict=True)
    links.sort()
    for expected, (source, _) in enumerate(links):
        if source != expected:
            fault = (
                f"maps dimension {source} twice"
                if source < expected
                else f"skips dimension {expected}"
            )
            raise ConfigError(f"The unify map {pairs} {fault}. Map each raw dimension once.")
    return [slot for _, slot in links]


def _expand(tokens: list, unify_dim: int) -> list[int]:
    indices: list[int] = []
    for token in tokens:
        bounds = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", str(token))
        if not bounds:
            raise ConfigError(
                f'The unify token {token!r} is neither an index nor a range like "0-9".'
            )
        first, last = int(bounds[1]), int(bounds[2] or bounds[1])
        if last < first:
            raise ConfigError(f"The unify range {token!r} runs backwards.")
        if last >= unify_dim:
            raise ConfigError(f"The unify token {token!r} is out of the range 0-{unify_dim - 1}.")
        indices += range(first, last + 1)
    return indices


def map_to_unify(
    action: ArrayLike, dst_index: ArrayLike, unify_dim: int = UNIFY_DIM
) -> tuple[np.ndarray, np.ndarray]:
    """`action` [..., raw width] as [..., unify_dim] with zeros elsewhere, and the slots in use."""
    action, slots = np.asarray(action), np.asarray(dst_index)
    if action.shape[-1:] != slots.shape:
        raise ConfigError(f"The unify map has {len(slots)} slots, but the shape is {action.shape}.")
    unified = np.zeros((*action.shape[:-1], unify_dim), action.dtype)
    unified[..., slots] = action
    in_use = np.zeros(unify_dim, bool)
    in_use[slots] = True
    return unified, in_use


def unmap_from_unify(unified: ArrayLike, dst_index: ArrayLike) -> np.ndarray:
    """The raw vector [..., raw width] that `map_to_unify` scattered."""
    return np.asarray(unified)[..., np.asarray(dst_index)]
