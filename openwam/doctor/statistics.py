"""Where statistics from a file disagree with those of the rows."""

from collections.abc import Sequence

import numpy as np

from openwam.stats.summary import Block

MOMENTS, QUANTILES = ("min", "max", "mean", "std"), ("q01", "q99")
_SHARE_OF_RANGE = {**dict.fromkeys(MOMENTS, 0.01), **dict.fromkeys(QUANTILES, 0.05)}
_ROUNDING = 1e-4  # Of a value's size: writers sum in float32.
_ROUNDING_OF_STD = 2e-3  # The root of a difference of such sums.


def disagreement(stored: Block, actual: Block, fields: Sequence[str], is_part: bool) -> str | None:
    """The worst of them, in words. If the rows are only part of what `stored` describes, they
    need only lie within its bounds."""
    extent = actual["max"] - actual["min"]
    size = np.maximum(np.abs(actual["min"]), np.abs(actual["max"]))
    worst = {}
    for field in (field for field in fields if field in stored):
        gap = stored[field] - actual[field]
        gap = gap * {"min": 1, "max": -1}.get(field, 0) if is_part else np.abs(gap)
        rounding = _ROUNDING_OF_STD if field == "std" else _ROUNDING
        excess = gap / (_SHARE_OF_RANGE[field] * extent + rounding * size + 1e-6)
        if field == "std" and not is_part:
            is_lost = (stored[field] < actual[field] / 2) & (extent > _ROUNDING * size + 1e-6)
            excess = np.where(is_lost, np.inf, excess)
        if excess.max() > 1:
            worst[field] = int(excess.argmax())
    described = (
        f"{field} of dimension {at} is {stored[field][at]:.5g} where the rows give "
        f"{actual[field][at]:.5g}"
        for field, at in worst.items()
    )
    return "; ".join(described) or None
