"""Which blocks obstruct which, from their sizes and positions.

Boxes are given by `low` and `high` corners of shape [D, n, d]. In a result of shape [D, n, n],
entry [i, j] is true if block i obstructs block j.
"""

import numpy as np

from openwam.pack.instances import ROTATIONS


def precedences(low: np.ndarray, high: np.ndarray, widths: np.ndarray, arm_size: int) -> np.ndarray:
    """Shape [D, 1 + 2R, n, n], as `Instances.precedences`. `widths` has shape [D]."""
    count, blocks, axes = low.shape
    upright = ROTATIONS[axes][:, -1]
    matrices = np.zeros((count, 1 + 2 * len(upright), blocks, blocks), bool)
    matrices[:, 0] = _anywhere_above(low, high) if axes == 2 else _next_above(low, high)
    for axis in range(axes - 1):
        small, large = side_rows(axes, axis)
        before, after = _beside(low, high, widths, arm_size, axis)
        matrices[:, small], matrices[:, large] = before[:, None], after[:, None]
    return matrices


def side_rows(axes: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the 1 + 2R matrices are about the small and the large side of a horizontal axis.

    A block is gripped along the axis that its rotation turns upright.
    """
    small = 1 + np.flatnonzero(ROTATIONS[axes][:, -1] == axis)
    return small, small + len(ROTATIONS[axes])


def overlaps(low: np.ndarray, high: np.ndarray, axis: int) -> np.ndarray:
    return _meets(low, high, axis, low[..., axis], high[..., axis])


def _meets(
    low: np.ndarray, high: np.ndarray, axis: int, start: np.ndarray, stop: np.ndarray
) -> np.ndarray:
    """Whether block i shares a cell with range j along an axis."""
    return (low[:, :, None, axis] < stop[:, None]) & (high[:, :, None, axis] > start[:, None])


def _anywhere_above(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return overlaps(low, high, 0) & (low[:, :, None, -1] > low[:, None, :, -1])


def _next_above(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Lays the blocks down from the lowest, noting whose columns each one covers."""
    count, blocks, _ = low.shape
    columns = []
    for axis in (0, 1):
        start, stop = low[..., axis, None], high[..., axis, None]
        # On a wide floor, the columns at the blocks' edges stand for all others.
        edges = np.concatenate([start, stop], axis=1).swapaxes(1, 2)
        probes = np.arange(stop.max()) if stop.max() <= 2 * blocks else edges
        columns.append((start <= probes) & (probes < stop))
    floor = blocks
    topmost = np.full((count, columns[0].shape[2] * columns[1].shape[2]), floor, np.int16)
    above = np.zeros((count, blocks, blocks + 1), bool)
    each = np.arange(count)
    for block in np.argsort(low[..., 2], axis=1, kind="stable").T:
        covered = np.flatnonzero(columns[0][each, block, :, None] & columns[1][each, block, None])
        instance = covered // topmost.shape[1]
        above[instance, block[instance], topmost.ravel()[covered]] = True
        topmost.ravel()[covered] = block[instance]
    return above[..., :floor]


def _beside(
    low: np.ndarray, high: np.ndarray, widths: np.ndarray, arm_size: int, axis: int
) -> list[np.ndarray]:
    """What is in the arm's way on the small side of each block, and on the large side."""
    middle = (low + high - 1) // 2
    in_line = high[:, :, None, -1] > middle[:, None, :, -1]
    if low.shape[2] == 3:
        across = middle[..., 1 - axis]
        in_line &= _meets(low, high, 1 - axis, across, across + 1)
    sides = []
    for start in (low[..., axis] - arm_size, high[..., axis]):
        wall = (start < 0) | (start + arm_size > widths[:, None])
        blocked = in_line & _meets(low, high, axis, start, start + arm_size)
        sides.append(np.where(wall[:, None], np.eye(low.shape[1], dtype=bool), blocked))
    return sides
