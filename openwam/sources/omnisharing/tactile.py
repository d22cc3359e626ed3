"""Tactile rows for windows. They are too wide to keep in memory, so each window reads its own."""

from itertools import accumulate

import numpy as np

from openwam.caching import ThreadCache
from openwam.sources.omnisharing.source import OmniSharingSource

# For each hand: its dataset, and the order of its columns unless that is the stored one.
_plans: ThreadCache[list[tuple[str, np.ndarray | slice]]] = ThreadCache(
    16 * 2**20, lambda plan: 500 + sum(getattr(order, "nbytes", 0) for _, order in plan)
)


class TactileRows:
    def __init__(self, source: OmniSharingSource) -> None:
        self._source, pads = source, source.needs.layout.pads
        widths = {f"{side}/{pad}": width for side in pads for pad, width in pads[side].items()}
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        self.places = {name: slice(end - width, end) for (name, width), end in ends}

    def read(self, episode: int, steps: range, count: int) -> np.ndarray:
        """float32 [count, width]: the rows of `steps`, then zeros."""
        plan = _plans.get((self._source.key, episode), lambda: self._plan(episode))
        with self._source.open(episode) as file:
            parts = [file.dataset(name)[steps.start : steps.stop][:, order] for name, order in plan]
        rows = np.zeros((count, sum(part.shape[1] for part in parts)), np.float32)
        np.concatenate(parts, axis=1, out=rows[: len(steps)], casting="unsafe")
        if not np.isfinite(rows).all():
            step = steps[np.isfinite(rows).all(axis=1).argmin()]
            raise self._source.damaged(episode, f"its tactile data is not finite at step {step}.")
        return rows

    def _plan(self, episode: int) -> list[tuple[str, np.ndarray | slice]]:
        recording = self._source.episode(episode)
        return [
            (
                f"{recording.hands[side].group}/tactile/data",
                slice(len(order)) if np.array_equal(order, np.arange(len(order))) else order,
            )
            for side, order in self._source.needs.layout.pad_columns(recording).items()
        ]
