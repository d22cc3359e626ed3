"""Whether a block stays where it is put.

Plain loops, so that the checker runs them as they are and the generators compile them.
"""

import numpy as np


def is_balanced(supports: np.ndarray, axes: int) -> bool:
    """Whether a block with at most half of its underside supported is stable.

    Args:
        supports: Shape [k, 2]: the (x, y) centres of the supporting cells, in half cells from the
            block's centre. Cells inside the others' convex hull may be left out.
        axes: 2 or 3.
    """
    count = len(supports)
    if count == 0:
        return False
    x0, y0 = supports[0, 0], supports[0, 1]
    left, right, front, back = x0, x0, y0, y0
    along_x, along_y, collinear = 0, 0, True
    for p in range(count):
        x, y = supports[p, 0], supports[p, 1]
        left, right, front, back = min(left, x), max(right, x), min(front, y), max(back, y)
        if along_x == 0 and along_y == 0:
            along_x, along_y = x - x0, y - y0
        collinear = collinear and along_x * (y - y0) == along_y * (x - x0)

        # The centre is outside the hull if all supports lie within half a turn from this one.
        one_sided = True
        for q in range(count):
            turn = x * supports[q, 1] - y * supports[q, 0]
            if turn < 0 or (turn == 0 and x * supports[q, 0] + y * supports[q, 1] <= 0):
                one_sided = False
                break
        if one_sided:
            return False

    # On the hull's border, TAP-Net's rule is not symmetric.
    if axes == 2:
        return True
    if not collinear:
        return front < 0
    return right > 0 and (front == back or left < 0)
