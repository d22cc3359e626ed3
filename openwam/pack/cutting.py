"""Cutting a box into pieces whose sides all lie in a range.

Pieces are rows of (x, y, z, width, depth, height). In 2D they are one cell deep.
"""

import numpy as np

from openwam.pack.compiled import compiled

_X, _Y, _Z = 0, 1, 2
_SIZE = 3  # The first column of a piece's size.


@compiled
def below(rng: np.random.Generator, count: int) -> int:
    return int(rng.random() * count)


@compiled
def piece_counts(piece: np.ndarray, axes: int, shortest: int, longest: int) -> tuple[int, int]:
    """The fewest and the most pieces that this one can be cut into. The most is 0 if none fit."""
    fewest = most = 1
    for axis in range(_X, _Z + 1, 4 - axes):
        length = piece[_SIZE + axis]
        few, many = (length + longest - 1) // longest, length // shortest
        fewest, most = fewest * few, most * many * (few <= many)
    return fewest, most


@compiled
def cut_box(
    rng: np.random.Generator,
    pieces: np.ndarray,
    axes: int,
    shortest: int,
    longest: int,
    guided: bool,
) -> bool:
    """One attempt to cut `pieces[0]` into `len(pieces)` pieces, in place.

    TAP-Net makes all its cuts and then starts again if a side is out of range. Giving up at the
    first cut that dooms the attempt leaves the same distribution. A `guided` attempt draws such a
    cut again, which ends far sooner but has a distribution of its own.
    """
    wanted = len(pieces)
    fewest, most = piece_counts(pieces[0], axes, shortest, longest)
    for count in range(1, wanted):
        for _ in range(16 * wanted if guided else 1):
            if axes == 2 and not guided:
                index, axis, offset = _draw_flat_cut(rng, pieces[:count], shortest, longest)
            else:
                index, axis, offset = _draw_cut(rng, pieces[:count], axes, shortest, longest)
            length = pieces[index, _SIZE + axis]
            if not shortest <= offset <= length - shortest:
                continue
            few, many = piece_counts(pieces[index], axes, shortest, longest)
            for column in range(6):
                pieces[count, column] = pieces[index, column]
            pieces[index, _SIZE + axis] = offset
            pieces[count, axis] += offset
            pieces[count, _SIZE + axis] -= offset
            few_a, many_a = piece_counts(pieces[index], axes, shortest, longest)
            few_b, many_b = piece_counts(pieces[count], axes, shortest, longest)
            few, many = fewest - few + few_a + few_b, most - many + many_a + many_b
            if few <= wanted <= many and many_a > 0 and many_b > 0:
                fewest, most = few, many
                break
            pieces[index, _SIZE + axis] = length
        else:
            return False
    return True


@compiled
def _draw_cut(
    rng: np.random.Generator, pieces: np.ndarray, axes: int, shortest: int, longest: int
) -> tuple[int, int, int]:
    """A piece by volume, an axis by length, and an offset."""
    index = _draw_piece(rng, pieces, 0)
    axis = _draw_axis(rng, pieces[index], axes)
    choices = min(pieces[index, _SIZE + axis], longest + 1) - shortest
    return index, axis, shortest + below(rng, choices)


@compiled
def _draw_flat_cut(
    rng: np.random.Generator, pieces: np.ndarray, shortest: int, longest: int
) -> tuple[int, int, int]:
    """The 2D rule, which turns to oversized pieces first and cuts long ones near the middle."""
    limit = longest + 1
    index = _draw_piece(rng, pieces, limit)
    if index < 0:
        index = max(_draw_piece(rng, pieces, 2 * shortest), 0)
    width, height = pieces[index, _SIZE + _X], pieces[index, _SIZE + _Z]
    if width != height and max(width, height) >= 2 * limit:
        axis = _X if width > height else _Z
    else:
        axis = _draw_axis(rng, pieces[index], 2)
        if pieces[index, _SIZE + axis] < 2 * shortest:
            axis = _Z - axis
    length = pieces[index, _SIZE + axis]
    if length < 2 * limit - 1:
        return index, axis, shortest + below(rng, max(min(length, limit) - 2 * shortest + 1, 1))
    choices = length - 2 * shortest
    while True:  # Normal weights at evenly spaced points from -3 to 3 deviations.
        choice = below(rng, choices)
        deviations = 6 * choice / (choices - 1) - 3 if choices > 2 else 0.0
        if rng.random() < np.exp(-deviations * deviations / 2):
            return index, axis, shortest + choice


@compiled
def _draw_piece(rng: np.random.Generator, pieces: np.ndarray, side: int) -> int:
    """By volume, among the pieces at least `side` wide or high. -1 if there is none."""
    total = 0
    for index in range(len(pieces)):
        total += _weight(pieces, index, side)
    left = below(rng, total)
    for index in range(len(pieces)):
        left -= _weight(pieces, index, side)
        if left < 0:
            return index
    return -1


@compiled
def _weight(pieces: np.ndarray, index: int, side: int) -> int:
    width, depth, height = pieces[index, 3], pieces[index, 4], pieces[index, 5]
    return width * depth * height * (max(width, height) >= side)


@compiled
def _draw_axis(rng: np.random.Generator, piece: np.ndarray, axes: int) -> int:
    width, depth = piece[_SIZE + _X], piece[_SIZE + _Y] * (axes == 3)
    point = below(rng, width + depth + piece[_SIZE + _Z])
    return _X if point < width else _Y if point < width + depth else _Z
