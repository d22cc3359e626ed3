"""PACK instances in memory, and how the two layouts put them on lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, Self

import numpy as np

Layout = Literal["reference", "document"]
MAX_BLOCKS = 256
MAX_COORDINATE = 2**15 - 1

# For each number of axes: which of a block's sides lies along x, [y] and z in each rotation.
ROTATIONS = {axes: np.array(list(permutations(range(axes)))) for axes in (2, 3)}


@dataclass(frozen=True)
class Instances:
    """D piles of n blocks on d axes (x, [y], z), with R = d! rotations."""

    sizes: np.ndarray
    """Shape [D, n, d], unrotated."""
    positions: np.ndarray
    """Shape [D, n, d]: each block's lowest corner."""
    bits: np.ndarray
    """Shape [D, 1 + 2R, bytes]: `precedences()`, eight entries a byte."""
    containers: np.ndarray | None
    """Shape [D, n]: each block's target container, where the folder gives them."""

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        containers = None if self.containers is None else self.containers[rows]
        return type(self)(self.sizes[rows], self.positions[rows], self.bits[rows], containers)

    @property
    def blocks(self) -> int:
        return self.sizes.shape[1]

    @property
    def axes(self) -> int:
        return self.sizes.shape[2]

    def precedences(self) -> np.ndarray:
        """Shape [D, 1 + 2R, n, n]: move, then small and large for each rotation.

        Entry [i, j] is 1 if block i obstructs block j.
        """
        return unpack_matrices(self.bits, self.blocks)

    def parts(self) -> Iterator[tuple[int, Self]]:
        """Runs of instances small enough to unpack, each with the index of its first."""
        step = part_length(self.blocks)
        return ((start, self[start : start + step]) for start in range(0, len(self), step))


def part_length(blocks: int) -> int:
    return max(1, 2**17 // blocks**2)


def pack_matrices(matrices: np.ndarray) -> np.ndarray:
    return np.packbits(matrices.reshape(*matrices.shape[:-2], -1), axis=-1)


def unpack_matrices(bits: np.ndarray, blocks: int) -> np.ndarray:
    return np.unpackbits(bits, axis=-1, count=blocks**2).reshape(*bits.shape[:-1], blocks, blocks)


def rotated(sizes: np.ndarray) -> np.ndarray:
    """From [D, n, d] to [D, R, n, d]."""
    return sizes[:, :, ROTATIONS[sizes.shape[2]]].swapaxes(1, 2)


def vectors_from_lines(lines: np.ndarray, axes: int, layout: Layout) -> np.ndarray:
    """From [..., n·d] to [..., n, d]."""
    if layout == "reference":
        return lines.reshape(*lines.shape[:-1], axes, -1).swapaxes(-1, -2)
    return lines.reshape(*lines.shape[:-1], -1, axes)


def vectors_to_lines(vectors: np.ndarray, layout: Layout) -> np.ndarray:
    """From [..., n, d] to [lines, n·d]."""
    ordered = vectors.swapaxes(-1, -2) if layout == "reference" else vectors
    return ordered.reshape(-1, vectors.shape[-2] * vectors.shape[-1])


def reoriented_move(move: np.ndarray, layout: Layout) -> np.ndarray:
    """[..., n, n] matrices from the order of dep_move.txt to ours, or back."""
    return move.swapaxes(-1, -2) if layout == "reference" else move
