"""The content of `dataset_stats.json`: true statistics of the training rows, after the transforms.

Padding is never counted. Stepwise fields describe step k of all windows that reach it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, starmap
from typing import Any

import numpy as np
import torch

from openwam.dataloader.processors.action_transforms import PoseRotationTransform
from openwam.dataloader.processors.base import BaseProcessor
from openwam.dataloader.processors.shape_meta import VECTORS
from openwam.stats.summary import FIELDS, Block, Summary, accumulate

_WINDOWS_AT_ONCE = 8192

Columns = Mapping[str, Mapping[str, np.ndarray]]  # By vector and key, [rows, width].
# Reads whole episodes, some at a time: their lengths, and their rows laid end to end.
Episodes = Callable[[], Iterable[tuple[np.ndarray, Columns]]]


def window_statistics(
    processor: BaseProcessor,
    readers: Iterable[Episodes],
    lengths: np.ndarray,
    num_frames: int,
    stride: int,
    advance: Callable[[int], object],
) -> dict[str, Any]:
    """`lengths` are those of all the episodes that `readers` give."""
    meta, total = processor.meta, int(lengths.sum())
    action_width, state_width = (sum(meta.widths(vector).values()) for vector in VECTORS)
    counts = [int((lengths - k * stride).clip(min=0).sum()) for k in range(num_frames - 1)]
    counts = [count for count in counts if count]
    # Where a row's value does not depend on its window, step k is step k + 1 and a few rows more.
    by_row = type(processor).transformed is BaseProcessor.transformed and all(
        type(step) is PoseRotationTransform for step in processor.action_state_transforms
    )
    totals = {"state": Summary(total, state_width)}
    totals |= {f"step {k}": Summary(total, action_width) for k in range(len(counts))}
    if not by_row:
        totals["action"] = Summary(sum(counts), action_width)
    split = partial(_row_bands if by_row else _window_steps, processor, num_frames, stride)

    def arrays(read: Episodes) -> Iterator[dict[str, np.ndarray]]:
        return chain.from_iterable(starmap(split, read()))

    accumulate((partial(arrays, read) for read in readers), totals, advance)

    steps: list[Block] = []
    later = Summary(total, action_width)
    for k in reversed(range(len(counts))):
        part = totals.pop(f"step {k}")
        if by_row:
            later.merge(part)
        steps.insert(0, (later if by_row else part).result(skipped_rows=total - counts[k]))
    action, state = steps[0] if by_row else totals["action"].result(), totals["state"].result()
    steps += steps[-1:] * (num_frames - 1 - len(steps))  # No episode reaches these.
    return {
        "state": _by_key(meta.widths("state"), state, [state]),
        "action": _by_key(meta.widths("action"), action, steps),
        "num_episodes": len(lengths),
        "num_transition": total,
    }


def _row_bands(
    processor: BaseProcessor, num_frames: int, stride: int, lengths: np.ndarray, columns: Columns
) -> Iterator[dict[str, np.ndarray]]:
    """Each row once, under the last step at which some window has it."""
    rows = np.arange(lengths.sum())
    action, state = _transformed(processor, columns, rows, rows)
    steps = rows - np.repeat(np.cumsum(lengths) - lengths, lengths)
    bands = np.minimum(steps // stride, num_frames - 2)
    order = np.argsort(bands, kind="stable")
    parts = np.split(action[order], bands[order].searchsorted(np.arange(1, num_frames - 1)))
    yield {"state": state} | {f"step {k}": part for k, part in enumerate(parts)}


def _window_steps(
    processor: BaseProcessor, num_frames: int, stride: int, lengths: np.ndarray, columns: Columns
) -> Iterator[dict[str, np.ndarray]]:
    last_rows = np.repeat(np.cumsum(lengths) - 1, lengths)[:, None]
    for first in range(0, len(last_rows), _WINDOWS_AT_ONCE):
        last = last_rows[first : first + _WINDOWS_AT_ONCE]
        rows = first + np.arange(len(last))[:, None] + stride * np.arange(num_frames)
        is_real, rows = rows[:, :-1] <= last, np.minimum(rows, last)
        action, state = _transformed(processor, columns, rows[:, :-1], rows)
        steps = {f"step {k}": action[is_real[:, k], k] for k in range(num_frames - 1)}
        yield {"state": state[:, 0], "action": action[is_real]} | steps


def _transformed(processor: BaseProcessor, columns: Columns, *rows: np.ndarray) -> list[np.ndarray]:
    """The actions and the states at those rows, each with its keys joined."""
    meta = processor.meta
    batch = processor.transformed(
        {
            vector: {key: torch.from_numpy(cells[places]) for key, cells in columns[vector].items()}
            for vector, places in zip(VECTORS, rows, strict=True)
        }
    )
    return [
        np.concatenate([batch[vector][key].numpy() for key in meta.keys_of(vector)], axis=-1)
        for vector in VECTORS
    ]


def _by_key(widths: Mapping[str, int], overall: Block, steps: list[Block]) -> dict[str, Any]:
    fields = {f"stepwise_{name}": np.stack([step[name] for step in steps]) for name in FIELDS}
    fields |= {f"global_{name}": overall[name] for name in FIELDS}
    ends = np.cumsum(list(widths.values()))
    return {
        key: {name: values[..., end - width : end].tolist() for name, values in fields.items()}
        for (key, width), end in zip(widths.items(), ends, strict=True)
    }
