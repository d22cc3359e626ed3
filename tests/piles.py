"""PACK folders for the tests, and PACK's rules worked out cell by cell."""

from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull

KINDS = ["rand_2d", "rand_3d", "gt_2d", "gt_3d"]

# The two instances of TAP-Net's document, in a container of width 4.
EXAMPLE = {
    "blocks.txt": ["3 2 1 1 1 2", "2 3 1 1 2 1", "1 2 2 3 1 2", "2 1 3 2 2 1"],
    "pos.txt": ["0 0 3 0 3 1", "0 0 1 0 3 0"],
    "dep_move.txt": ["0 0 0 0 0 0 0 1 0", "0 0 0 0 0 0 0 0 0"],
    "dep_small.txt": ["0 " * 9, "1 1 1 0 0 0 0 0 0", "0 " * 9, "1 1 0 0 0 1 0 0 0"],
    "dep_large.txt": ["0 " * 9, "0 0 0 1 1 0 1 0 1", "0 " * 9, "0 0 0 1 0 0 0 1 1"],
}


def write_example(folder, **changes):
    """With a comment after each row. A change maps a row to its new text, or is the whole file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in EXAMPLE.items():
        change = changes.get(name.removesuffix(".txt"), {})
        if isinstance(change, dict):
            change = [change.get(number, row) for number, row in enumerate(rows)]
        text = "".join(f"  {row}  #  row {number}\n" for number, row in enumerate(change))
        (folder / name).write_text(f"# {name}\n{text}  \n")
    return folder


def reference_folder(kind):
    folder = Path(__file__).parents[2] / "shared/data/pack" / kind / "pack-train-10-24-7-1-5"
    if not folder.is_dir():
        pytest.skip(f"TAP-Net's files are not in {folder}")
    return folder


def write_piles(folder, piles, width, arm_size=1, layout="reference"):
    """`piles` is a list of (sizes, positions)."""
    folder.mkdir(parents=True, exist_ok=True)
    order = "F" if layout == "reference" else "C"
    tables = {name: [] for name in EXAMPLE}
    for sizes, positions in (map(np.array, pile) for pile in piles):
        move, small, large = obstacles(sizes, positions, width, arm_size)
        turns = permutations(range(sizes.shape[1]))
        tables["blocks.txt"] += [sizes[:, turn].ravel(order) for turn in turns]
        tables["pos.txt"].append(positions.ravel(order))
        tables["dep_move.txt"].append(move.ravel(order))
        tables["dep_small.txt"] += [matrix.ravel() for matrix in small]
        tables["dep_large.txt"] += [matrix.ravel() for matrix in large]
    for name, table in tables.items():
        np.savetxt(folder / name, table, "%d")
    return folder


def read_piles(folder, axes):
    """Each instance's (sizes, positions), from the reference's layout."""
    positions = np.loadtxt(Path(folder, "pos.txt"), int, ndmin=2)
    sizes = np.loadtxt(Path(folder, "blocks.txt"), int, ndmin=2)[:: 2 if axes == 2 else 6]
    pairs = zip(sizes, positions, strict=True)
    return [(size.reshape(axes, -1).T, at.reshape(axes, -1).T) for size, at in pairs]


def cells_of(size, position):
    return tuple(slice(start, start + length) for start, length in zip(position, size, strict=True))


def voxels(sizes, positions, width):
    """The block in each cell, or -1. It asserts that all are inside and none overlap."""
    grid = np.full((width,) * (sizes.shape[1] - 1) + ((positions + sizes)[:, -1].max(),), -1)
    for block, (size, position) in enumerate(zip(sizes, positions, strict=True)):
        grid[cells_of(size, position)] = block
    assert np.bincount(grid[grid >= 0]).tolist() == sizes.prod(axis=1).tolist()
    return grid


def obstacles(sizes, positions, width, arm_size=1):
    """The move matrix, and the small and the large matrix of each rotation."""
    (blocks, axes), grid = sizes.shape, voxels(sizes, positions, width)
    move = np.zeros((blocks, blocks), int)
    for column in grid.reshape(-1, grid.shape[-1]):
        upwards = list(dict.fromkeys(column[column >= 0]))
        for level, block in enumerate(upwards):
            move[upwards[level + 1 : None if axes == 2 else level + 2], block] = 1
    sides = np.zeros((2, axes, blocks, blocks), int)
    for side, axis, block in product(range(2), range(axes - 1), range(blocks)):
        size, at = sizes[block], positions[block]
        start = at[axis] + size[axis] if side else at[axis] - arm_size
        if start < 0 or start + arm_size > width:
            sides[side, axis, block, block] = 1
            continue
        strip = list(at + (size - 1) // 2)
        strip[axis], strip[-1] = slice(start, start + arm_size), slice(strip[-1], None)
        found = grid[tuple(strip)]
        sides[side, axis, found[found >= 0], block] = 1
    upright = [turn[-1] for turn in permutations(range(axes))]
    return move, sides[0, upright], sides[1, upright]


def is_stable_on(supported):
    """For a mask of the cells beneath a block."""
    cells, centre = np.argwhere(supported) + 0.5, np.array(supported.shape) / 2
    if supported.ndim == 1:
        return len(cells) > 0 and cells.min() - 0.5 < centre[0] < cells.max() + 0.5
    if supported.mean() > 0.5 or len(cells) < 2:
        return supported.mean() > 0.5
    if np.linalg.matrix_rank(cells - cells[0]) == 2:
        inside = (ConvexHull(cells).equations @ [*centre, 1] < 1e-9).all()
        return inside and centre[1] > cells[:, 1].min()
    if np.linalg.matrix_rank(cells - centre) == 2:
        return False
    if np.ptp(cells[:, 1]) == 0:
        return cells[:, 0].min() <= centre[0] < cells[:, 0].max()
    return cells[:, 0].min() < centre[0] < cells[:, 0].max()


def is_stable(sizes, positions, width):
    grid = voxels(sizes, positions, width)
    return all(
        at[-1] == 0 or is_stable_on(grid[cells_of(size[:-1], at[:-1])][..., at[-1] - 1] >= 0)
        for size, at in zip(sizes, positions, strict=True)
    )


def repacks_perfectly(sizes, width):
    """Searches for a packing with no gap in which each block lies on later ones only."""
    axes = sizes.shape[1]
    height, rest = divmod(int(sizes.prod(axis=1).sum()), width ** (axes - 1))
    turns = [{*permutations(size)} for size in sizes.tolist()]
    if axes == 2:
        turns = [{(a, 1, c) for a, c in flat} for flat in turns]
    depth = width if axes == 3 else 1

    def search(levels, tops, left):
        if not left:
            return True
        z = min(levels)
        x, y = divmod(levels.index(z), depth)
        for block in left:
            for a, b, c in turns[block]:
                if x + a > width or y + b > depth or z + c > height:
                    continue
                cells = [i * depth + j for i in range(x, x + a) for j in range(y, y + b)]
                if all(levels[cell] == z and tops[cell] > block for cell in cells):
                    raised, owners = list(levels), list(tops)
                    for cell in cells:
                        raised[cell], owners[cell] = z + c, block
                    if search(raised, owners, [other for other in left if other != block]):
                        return True
        return False

    floor, order = width * depth, list(range(len(sizes)))[::-1]
    return rest == 0 and search([0] * floor, [len(sizes)] * floor, order)
