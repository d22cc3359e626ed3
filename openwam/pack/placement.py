"""Where the next block goes in a container, by TAP-Net's greedy rule.

A container is its height map, shape [x, y]. In 2D, it and every block are one cell deep.
"""

import numpy as np

from openwam.pack.compiled import compiled
from openwam.pack.stability import is_balanced

_is_balanced = compiled(is_balanced)
_UNKNOWN, _TRIED = -1, -2
_FIELD = 1 << 10  # Above any width, so that a corner's sort key can hold its x and y.


@compiled
def highest(heights: np.ndarray, x: int, y: int, width: int, depth: int) -> int:
    level = 0
    for i in range(x, x + width):
        for j in range(y, y + depth):
            level = max(level, heights[i, j])
    return level


@compiled
def fill(heights: np.ndarray, x: int, y: int, width: int, depth: int, level: int) -> None:
    for i in range(x, x + width):
        for j in range(y, y + depth):
            heights[i, j] = level


@compiled
def best_position(
    heights: np.ndarray, size: np.ndarray, volume: int, ceiling: int, axes: int
) -> tuple[int, int, int]:
    """The (x, y, z) for a block, with z = -1 if it has none. `volume` includes this block."""
    width, depth, height = size[0], size[1], size[2]
    xs, ys = heights.shape[0] - width + 1, heights.shape[1] - depth + 1
    best, best_score = (0, 0, -1), 0.0
    if xs < 1 or ys < 1:
        return best
    peak = total = 0
    for level in heights.flat:
        peak, total = max(peak, level), total + level

    scratch = np.empty(2 * xs * ys + 4 * width, np.int64)
    levels, corners = scratch[: xs * ys], scratch[xs * ys : 2 * xs * ys]
    supports = scratch[2 * xs * ys :].reshape(2 * width, 2)
    for corner in range(_list_corners(heights, width, depth, levels, corners)):
        key = corners[corner]
        z = key // (3 * _FIELD * _FIELD)
        if z + height > ceiling:
            break
        corner_x, corner_y = key % _FIELD, key // (3 * _FIELD) % _FIELD
        found = False
        for x in range(corner_x, xs):
            for y in range(corner_y, ys):
                if levels[x * ys + y] == _UNKNOWN:
                    levels[x * ys + y] = highest(heights, x, y, width, depth)
                if levels[x * ys + y] != z:
                    continue
                levels[x * ys + y] = _TRIED
                found, beneath = _rest(heights, x, y, z, width, depth, axes, supports)
                if found:
                    box = heights.size * max(peak, z + height)
                    score = volume / box + volume / (total - beneath + width * depth * (z + height))
                    if score + 1 > best_score:  # The 1 is in the reference, and rounds ties alike.
                        best, best_score = (x, y, z), score + 1
                    break
            if found:
                break
    return best


@compiled
def _list_corners(
    heights: np.ndarray, width: int, depth: int, levels: np.ndarray, corners: np.ndarray
) -> int:
    """Fills `corners` with keys sorted by (z, y, kind, x), resets `levels`, and gives the count."""
    xs, ys = heights.shape[0] - width + 1, heights.shape[1] - depth + 1
    count = 0
    for x in range(xs):
        for y in range(ys):
            here, left = heights[x, y], heights[max(x - 1, 0), y]
            front, diagonal = heights[x, max(y - 1, 0)], heights[max(x - 1, 0), max(y - 1, 0)]
            if x == 0 and y == 0:
                kind = 0
            elif here != left and not (y > 0 and front == here and diagonal == left):
                kind = 1
            elif here != front and not (
                x > 0 and left != diagonal and here == left == heights[max(x - 2, 0), y]
            ):
                kind = 2
            else:
                levels[x * ys + y] = _UNKNOWN
                continue
            z = levels[x * ys + y] = highest(heights, x, y, width, depth)
            key = ((z * _FIELD + y) * 3 + kind) * _FIELD + x
            slot = count
            while slot > 0 and corners[slot - 1] > key:
                corners[slot] = corners[slot - 1]
                slot -= 1
            corners[slot] = key
            count += 1
    return count


@compiled
def _rest(
    heights: np.ndarray,
    x: int,
    y: int,
    z: int,
    width: int,
    depth: int,
    axes: int,
    supports: np.ndarray,
) -> tuple[bool, int]:
    """Whether a block is stable here, and the sum of the heights beneath it."""
    touching = beneath = count = 0
    for i in range(width):
        first = last = -1
        for j in range(depth):
            beneath += heights[x + i, y + j]
            if heights[x + i, y + j] == z:
                touching += 1
                first, last = j if first < 0 else first, j
        if first >= 0:
            for j in (first, last):
                supports[count, 0], supports[count, 1] = 2 * i + 1 - width, 2 * j + 1 - depth
                count += 1
    return 2 * touching > width * depth or _is_balanced(supports[:count], axes), beneath
