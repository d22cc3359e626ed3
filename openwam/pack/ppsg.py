"""PPSG: the pieces of a perfect packing, piled up so that they can be packed perfectly again."""

import numpy as np

from openwam.pack.compiled import compiled, compiled_entry
from openwam.pack.cutting import below, cut_box, piece_counts
from openwam.pack.placement import best_position, fill, highest
from openwam.pack.rand import draw_side, empty_floor

# TAP-Net repeats cutting and piling without end. Here each box has budgets, counted in blocks so
# that they take about the same time for any number of them. Past the plain ones, a step is guided.
_PLAIN_CUTS, _GUIDED_CUTTINGS = 500_000, 200
_PLAIN_PLACEMENTS, _ALL_PLACEMENTS = 30_000, 400_000
_BOXES, _HEIGHT_DRAWS, _PILES_PER_CUTTING = 16, 100_000, 20


@compiled_entry
def pile_cut_blocks(
    rng: np.random.Generator,
    axes: int,
    width: int,
    ceiling: int,
    shortest: int,
    distribution: np.ndarray,
    sizes: np.ndarray,
    positions: np.ndarray,
    widths: np.ndarray,
    target_width: int,
    target_ceiling: int,
    arm_size: int,
    rotations: np.ndarray,
) -> bool:
    """Fills `sizes`, `positions` and `widths`. False if an instance cannot be made.

    An `arm_size` of 0 asks for no access from the sides.
    """
    count, blocks = sizes.shape[:2]
    longest = shortest + len(distribution) - 1
    pieces = np.empty((blocks, 6), np.int64)
    box = np.zeros(6, np.int64)
    box[3], box[4] = target_width, target_width if axes == 3 else 1
    for instance in range(count):
        heights = empty_floor(rng, width, axes)
        widths[instance] = len(heights)
        budget = _ALL_PLACEMENTS // (1 + heights.size // 256)
        piled, boxes = False, 0
        while not piled:
            boxes += 1
            drawn = _draw_height(rng, box, blocks, axes, shortest, distribution, target_ceiling)
            if not drawn or boxes > _BOXES:
                return False
            cuts = placements = 0
            while not piled and placements < budget:
                cuts = _cut(rng, box, pieces, axes, shortest, longest, cuts)
                if cuts < 0:
                    break
                for _ in range(_PILES_PER_CUTTING):
                    _order_from_the_top(rng, pieces)
                    guided = placements > min(_PLAIN_PLACEMENTS, budget // 2)
                    piled, tried = _pile(
                        rng, heights, pieces, rotations, guided, ceiling, arm_size, axes,
                        sizes[instance], positions[instance],
                    )  # fmt: skip
                    placements += tried
                    if piled:
                        break
    return True


@compiled
def _draw_height(
    rng: np.random.Generator,
    box: np.ndarray,
    blocks: int,
    axes: int,
    shortest: int,
    distribution: np.ndarray,
    ceiling: int,
) -> bool:
    """Gives `box` the height that random blocks would fill, among those that can be cut."""
    for _ in range(_HEIGHT_DRAWS):
        total = 0
        for _ in range(10):  # TAP-Net scales the volume of ten blocks, whatever their number.
            volume = 1
            for _ in range(axes):
                volume *= draw_side(rng, shortest, distribution)
            total += volume
        box[5] = total * blocks // (10 * box[3] * box[4])
        fewest, most = piece_counts(box, axes, shortest, shortest + len(distribution) - 1)
        if fewest <= blocks <= most and box[5] <= ceiling:
            return True
    return False


@compiled
def _cut(
    rng: np.random.Generator,
    box: np.ndarray,
    pieces: np.ndarray,
    axes: int,
    shortest: int,
    longest: int,
    spent: int,
) -> int:
    """Fills `pieces`. Gives the budget spent so far, or -1 on failure."""
    failures = 0
    while failures < _GUIDED_CUTTINGS:
        for column in range(6):
            pieces[0, column] = box[column]
        guided = spent > _PLAIN_CUTS
        if cut_box(rng, pieces, axes, shortest, longest, guided):
            return spent
        spent, failures = spent + len(pieces), failures + guided
    return -1


@compiled
def _order_from_the_top(rng: np.random.Generator, pieces: np.ndarray) -> None:
    """Reorders `pieces` as they come off, each drawn from those with nothing above."""
    for taken in range(len(pieces) - 1):
        while True:
            chosen = taken + below(rng, len(pieces) - taken)
            for other in range(taken, len(pieces)):
                if _is_above(pieces, other, chosen):
                    break
            else:
                break
        for column in range(6):
            held = pieces[taken, column]
            pieces[taken, column], pieces[chosen, column] = pieces[chosen, column], held


@compiled
def _is_above(pieces: np.ndarray, upper: int, lower: int) -> bool:
    above = pieces[upper, 2] > pieces[lower, 2]
    for axis in range(2):
        above &= pieces[upper, axis] < pieces[lower, axis] + pieces[lower, 3 + axis]
        above &= pieces[lower, axis] < pieces[upper, axis] + pieces[upper, 3 + axis]
    return above


@compiled
def _pile(
    rng: np.random.Generator,
    heights: np.ndarray,
    pieces: np.ndarray,
    rotations: np.ndarray,
    guided: bool,
    ceiling: int,
    arm_size: int,
    axes: int,
    sizes: np.ndarray,
    positions: np.ndarray,
) -> tuple[bool, int]:
    """Whether the rotated pieces pile up within reach, and how many placements that took.

    Blocks come off in reverse, so a block is within reach then if it was when it was put down.
    A `guided` pile tries a block's other rotations before it gives up.
    """
    heights[:] = 0
    volume = tried = 0
    for block in range(len(pieces)):
        size, rotation = sizes[block], below(rng, len(rotations))
        volume += pieces[block, 3] * pieces[block, 4] * pieces[block, 5]
        for turn in range(len(rotations) if guided else 1):
            for axis in range(3):
                size[axis] = pieces[block, 3 + rotations[(rotation + turn) % len(rotations), axis]]
            x, y, z = best_position(heights, size, volume, ceiling, axes)
            tried += 1
            if z >= 0 and (arm_size == 0 or _within_reach(heights, x, y, z, size, arm_size, axes)):
                break
        else:
            return False, tried
        fill(heights, x, y, size[0], size[1], z + size[2])
        positions[block, 0], positions[block, 1], positions[block, 2] = x, y, z
    return True, tried


@compiled
def _within_reach(
    heights: np.ndarray, x: int, y: int, z: int, size: np.ndarray, arm_size: int, axes: int
) -> bool:
    """Whether each horizontal axis has a free side."""
    grip = z + (size[2] - 1) // 2
    arm = arm_size if axes == 2 else 1
    middle_x, middle_y = x + (size[0] - 1) // 2, y + (size[1] - 1) // 2
    along_x = _is_free(heights, x - arm, middle_y, arm, grip) or _is_free(
        heights, x + size[0], middle_y, arm, grip
    )
    return along_x and (
        axes == 2
        or _is_free(heights, middle_x, y - 1, arm, grip)
        or _is_free(heights, middle_x, y + size[1], arm, grip)
    )


@compiled
def _is_free(heights: np.ndarray, x: int, y: int, width: int, grip: int) -> bool:
    inside = 0 <= x <= heights.shape[0] - width and 0 <= y < heights.shape[1]
    return inside and highest(heights, x, y, width, 1) <= grip
