"""Where instances break the rules of the geometry."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from openwam.pack.folders import LARGE, MOVE, POSITIONS, SMALL
from openwam.pack.instances import Instances
from openwam.pack.precedence import overlaps, precedences, side_rows
from openwam.pack.stability import is_balanced

_WIDEST_ARM_TRIED = 16


class Fault(NamedTuple):
    file: str
    row: int
    problem: str


def find_faults(
    instances: Instances, width: int, height: int | None, arm_size: int
) -> Iterator[Fault]:
    """Every fault. With a `width` of 0, each instance has the one that its wall marks imply."""
    rotations = instances.bits.shape[1] // 2
    for start, part in instances.parts():
        low, high = _boxes(part)
        stored = part.precedences()
        widths = _widths(high, stored, width, arm_size)
        for row, problem in _misplaced(low, high, widths, height):
            yield Fault(POSITIONS, start + row, f"in instance {start + row}, {problem}")
        wrong = stored != precedences(low, high, widths, arm_size)
        for row, matrix in np.argwhere(wrong.any(axis=(2, 3))).tolist():
            i, j = np.argwhere(wrong[row, matrix])[0]
            obstacle = "the wall" if matrix and i == j else f"block {i}"
            verdict = "does not obstruct" if stored[row, matrix, i, j] else "obstructs"
            problem = f"by the positions of instance {start + row}, {obstacle} {verdict} block {j}"
            if matrix == 0:
                yield Fault(MOVE, start + row, problem)
            else:
                side, rotation = divmod(matrix - 1, rotations)
                line = (start + row) * rotations + rotation
                yield Fault((SMALL, LARGE)[side], line, f"{problem} in rotation {rotation}")


def likeliest_arm_size(instances: Instances, width: int) -> int:
    """No file records it. This one explains the most precedences of the first instances."""
    if instances.axes == 3:
        return 1
    _, part = next(instances.parts())
    low, high = _boxes(part)
    stored = part.precedences()

    def mistakes(arm_size: int) -> int:
        widths = _widths(high, stored, width, arm_size)
        return int(np.count_nonzero(stored != precedences(low, high, widths, arm_size)))

    return min(range(1, min(_WIDEST_ARM_TRIED, max(width, high[..., 0].max())) + 1), key=mistakes)


def _boxes(instances: Instances) -> tuple[np.ndarray, np.ndarray]:
    low = instances.positions.astype(np.int32)
    return low, low + instances.sizes


def _widths(high: np.ndarray, stored: np.ndarray, width: int, arm_size: int) -> np.ndarray:
    if width:
        return np.full(len(high), width)
    axes = high.shape[2]
    needed = []
    for axis in range(axes - 1):
        _, large = side_rows(axes, axis)
        walled = stored[:, large[0]].diagonal(axis1=1, axis2=2)
        needed.append(high[..., axis] + np.where(walled, 0, arm_size))
    return np.max(needed, axis=(0, 2))


def _misplaced(
    low: np.ndarray, high: np.ndarray, widths: np.ndarray, height: int | None
) -> Iterator[tuple[int, str]]:
    outside = (low < 0).any(axis=2) | (high[..., :-1].max(axis=2) > widths[:, None])
    if height:
        outside |= high[..., -1] > height
    for row, block in np.argwhere(outside).tolist():
        yield row, f"block {block} sticks out of the container"

    same_columns = np.all([overlaps(low, high, axis) for axis in range(low.shape[2] - 1)], axis=0)
    for row, i, j in np.argwhere(np.triu(same_columns & overlaps(low, high, -1), 1)).tolist():
        yield row, f"blocks {i} and {j} overlap"

    rests_on = same_columns & (low[:, :, None, -1] == high[:, None, :, -1])
    for row, block in _unstable(low, high, rests_on):
        yield row, f"block {block} lacks stable support"


def _unstable(low: np.ndarray, high: np.ndarray, rests_on: np.ndarray) -> Iterator[tuple[int, int]]:
    axes = low.shape[2]
    footprints = (high - low)[..., :-1].astype(np.int64)
    rows, uppers, lowers = np.nonzero(rests_on)
    # Each contact is a rectangle, measured from the corner of the upper block.
    starts = np.maximum(low[rows, lowers] - low[rows, uppers], 0)[:, :-1]
    stops = (np.minimum(high[rows, lowers], high[rows, uppers]) - low[rows, uppers])[:, :-1]
    owners = rows * low.shape[1] + uppers
    areas = np.bincount(owners, (stops - starts).prod(axis=1), low[..., 0].size)
    doubtful = np.flatnonzero(
        (low[..., -1] > 0).ravel() & (2 * areas <= footprints.prod(2).ravel())
    )

    contacts = list(map(tuple, np.hstack([starts, stops]).tolist()))
    spans = np.searchsorted(owners, [doubtful, doubtful + 1]).T.tolist()
    sizes = footprints.reshape(-1, axes - 1)[doubtful].tolist()
    for owner, size, (first, last) in zip(doubtful.tolist(), sizes, spans, strict=True):
        if not _balances_on(tuple(size), tuple(contacts[first:last])):
            yield divmod(owner, low.shape[1])


@lru_cache(maxsize=2**14)
def _balances_on(footprint: tuple[int, ...], contacts: tuple[tuple[int, ...], ...]) -> bool:
    axes = len(footprint) + 1
    if axes == 2:
        footprint, contacts = (*footprint, 1), tuple((x0, 0, x1, 1) for x0, x1 in contacts)
    corners = [(x, y) for x0, y0, x1, y1 in contacts for x in (x0, x1 - 1) for y in (y0, y1 - 1)]
    return is_balanced(2 * np.array(corners, np.int64).reshape(-1, 2) + 1 - footprint, axes)
