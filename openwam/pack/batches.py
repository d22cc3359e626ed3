"""From a recipe to its instances, in batches that do not depend on who makes them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from openwam.errors import ConfigError
from openwam.pack.instances import ROTATIONS, Instances, pack_matrices, part_length
from openwam.pack.ppsg import pile_cut_blocks
from openwam.pack.precedence import precedences
from openwam.pack.rand import legacy_stream, pile_random_blocks, side_distribution
from openwam.pack.settings import PpsgRecipe, Recipe

Batch = Callable[[], Instances]
"""Finishes some instances. Any thread may call it, in any order."""

_KERNEL_AXES = {2: [0, 2], 3: [0, 1, 2]}  # The compiled code gives 2D blocks a depth of 1.
_KERNEL_ROTATIONS = {2: np.array([[0, 1, 2], [2, 1, 0]]), 3: ROTATIONS[3]}


class RandBatches:
    """One stream runs through both splits, so piling is serial. Ask for the splits in order."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self._recipe, self._rng = recipe, legacy_stream(seed)

    def __call__(self, split: str, count: int) -> Iterator[Batch]:
        recipe = self._recipe
        step = min(part_length(recipe.blocks_num), 1024)
        for start in range(0, count, step):
            piles = _empty_piles(recipe, min(step, count - start))
            containers = np.empty(piles[0].shape[:2], np.int64)
            if not pile_random_blocks(self._rng, *_rules(recipe), *piles, containers):
                raise ConfigError(
                    f"{recipe.blocks_num} random blocks hardly ever pile up in the initial "
                    "container. Make it wider or higher, or use fewer or smaller blocks."
                )
            yield partial(_with_precedences, recipe, *piles, containers)


class PpsgBatches:
    """Each batch has a stream of its own."""

    def __init__(self, recipe: PpsgRecipe, seed: int) -> None:
        self._recipe, self._seed = recipe, seed

    def __call__(self, split: str, count: int) -> Iterator[Batch]:
        blocks = self._recipe.blocks_num
        # As in TAP-Net, one even division between the containers serves a whole folder.
        containers = np.argsort(self._stream(split, 0).random(blocks)) >= blocks // 2
        step = min(max(2**16 // blocks**3, 1), 64)  # A fraction of a second, to let Ctrl-C in.
        for number, start in enumerate(range(0, count, step), start=1):
            rows = np.tile(containers, (min(step, count - start), 1))
            yield partial(self._make, self._stream(split, number), rows)

    def _stream(self, split: str, number: int) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64([self._seed, int(split == "valid"), number]))

    def _make(self, rng: np.random.Generator, containers: np.ndarray) -> Instances:
        recipe = self._recipe
        piles = _empty_piles(recipe, len(containers))
        target = recipe.target_container_width, recipe.target_container_height
        arm_size = recipe.arm_size if recipe.needs_free_sides else 0
        rotations = _KERNEL_ROTATIONS[recipe.obj_dim]
        if not pile_cut_blocks(rng, *_rules(recipe), *piles, *target, arm_size, rotations):
            raise ConfigError(
                f"The target container (width {target[0]}, height up to {target[1]}) hardly ever "
                f"cuts into {recipe.blocks_num} blocks of `size_range` {recipe.size_range} that "
                "pile up within the arm's reach. Change these, or enlarge the initial container."
            )
        return _with_precedences(recipe, *piles, containers)


def _rules(recipe: Recipe) -> tuple[int, int, int, int, np.ndarray]:
    shortest, limit = recipe.size_range
    container = recipe.initial_container_width, recipe.initial_container_height
    return recipe.obj_dim, *container, shortest, side_distribution(limit - shortest)


def _empty_piles(recipe: Recipe, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sizes, positions and container widths."""
    shape = (count, recipe.blocks_num, 3)
    return np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(count, np.int64)


def _with_precedences(
    recipe: Recipe,
    sizes: np.ndarray,
    positions: np.ndarray,
    widths: np.ndarray,
    containers: np.ndarray,
) -> Instances:
    axes = _KERNEL_AXES[recipe.obj_dim]
    sizes, low = sizes[..., axes].astype(np.int32), positions[..., axes].astype(np.int32)
    bits = pack_matrices(precedences(low, low + sizes, widths, recipe.arm_size))
    return Instances(sizes, low, bits, containers)
