"""The tasks that a LeRobot root's windows start on, found without reading each window."""

from collections.abc import Iterator

import numpy as np

from openwam.dataloader.windows import Windows
from openwam.sources.lerobot import LeRobotSource
from openwam.sources.source import Rows

TASK_COLUMN = "task_index"


def task_rows(
    source: LeRobotSource, episodes: np.ndarray, windows: Windows
) -> Iterator[tuple[int, Rows]]:
    """An episode and the task column of one row, for each episode and for each distinct task."""
    seen: set[int] = set()
    firsts, counts, stride = windows.layout
    for episode, first, count in zip(episodes.tolist(), firsts, counts, strict=True):
        if count and TASK_COLUMN not in source.layouts:
            yield episode, {}
        elif count:
            column = source.rows(episode, range(first, first + count * stride))[TASK_COLUMN]
            tasks = np.unique(column[::stride]).tolist()
            for task in [task for task in tasks if task not in seen] or tasks[:1]:
                yield episode, {TASK_COLUMN: np.array([task])}
            seen.update(tasks)
