"""RAND: blocks of random sizes, piled up in order.

It draws from NumPy's legacy stream just as TAP-Net does, so a seed gives the same instances.
"""

from typing import Any, cast

import numpy as np

from openwam.pack.compiled import compiled, compiled_entry
from openwam.pack.placement import best_position, fill

_WEIGHTS = {4: [0.15, 0.35, 0.35, 0.15], 5: [0.08, 0.26, 0.32, 0.26, 0.08]}
_MAX_CELLS_VISITED = 50_000_000  # For one instance: a few seconds.


def side_distribution(count: int) -> np.ndarray:
    """The cumulative probabilities of `count` side lengths, the shortest first."""
    cumulative = np.cumsum(_WEIGHTS.get(count) or np.exp(-(np.linspace(-3, 3, count) ** 2) / 2))
    return cumulative / cumulative[-1]


def legacy_stream(seed: int) -> np.random.Generator:
    """The bits of `RandomState(seed)`, in a form that Numba can take."""
    bits = np.random.MT19937()
    bits.state = cast(Any, np.random.RandomState(seed).get_state(legacy=False))
    return np.random.Generator(bits)


@compiled
def draw_side(rng: np.random.Generator, shortest: int, distribution: np.ndarray) -> int:
    chance, extra = rng.random(), 0
    while distribution[extra] <= chance:
        extra += 1
    return shortest + extra


@compiled
def empty_floor(rng: np.random.Generator, width: int, axes: int) -> np.ndarray:
    """A height map. A `width` of 0 stands for a random one, from 5 to 10."""
    if width == 0:
        width = 5 + int(rng.random() * 6)
    return np.zeros((width, width if axes == 3 else 1), np.int64)


@compiled
def _legacy_integer(rng: np.random.Generator, largest: int) -> int:
    mask = 1
    while mask < largest:
        mask = 2 * mask + 1
    while True:
        value = rng.integers(0, 2**32, dtype=np.uint32) & mask
        if value <= largest:
            return int(value)


@compiled_entry
def pile_random_blocks(
    rng: np.random.Generator,
    axes: int,
    width: int,
    ceiling: int,
    shortest: int,
    distribution: np.ndarray,
    sizes: np.ndarray,
    positions: np.ndarray,
    widths: np.ndarray,
    containers: np.ndarray,
) -> bool:
    """Fills the last four arrays with instances. False if one of them cannot be made."""
    count, blocks = containers.shape
    for instance in range(count):
        for last in range(blocks - 1, 0, -1):  # TAP-Net makes a shuffle that it does not use.
            _legacy_integer(rng, last)
        heights = empty_floor(rng, width, axes)
        widths[instance] = len(heights)
        for _ in range(1 + _MAX_CELLS_VISITED // (blocks * heights.size)):
            for block in range(blocks):
                for axis in range(3):
                    flat = axis == 1 and axes == 2
                    side = 1 if flat else draw_side(rng, shortest, distribution)
                    sizes[instance, block, axis] = side
            if _pile(heights, sizes[instance], ceiling, axes, positions[instance]):
                break
        else:
            return False
        for block in range(blocks):
            containers[instance, block] = _legacy_integer(rng, 1)
    return True


@compiled
def _pile(
    heights: np.ndarray, sizes: np.ndarray, ceiling: int, axes: int, positions: np.ndarray
) -> bool:
    heights[:] = 0
    volume = 0
    for block in range(len(sizes)):
        size = sizes[block]
        volume += size[0] * size[1] * size[2]
        x, y, z = best_position(heights, size, volume, ceiling, axes)
        if z < 0:
            return False
        fill(heights, x, y, size[0], size[1], z + size[2])
        positions[block, 0], positions[block, 1], positions[block, 2] = x, y, z
    return True
