"""Running checks over many episodes, so that no fault hides another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from openwam.errors import DatasetError
from openwam.executors import Executor, Failure

Result = TypeVar("Result")


@dataclass(frozen=True)
class Effort:
    executor: Executor
    deep: bool

    def spread(
        self,
        check: Callable[[np.ndarray], Result],
        groups: Sequence[np.ndarray],
        activity: str,
        blame: Callable[[int, str], None],
    ) -> Iterator[Result]:
        """The result for each group of episodes. One that crashes the check is singled out."""
        total = sum(map(len, groups))
        with tqdm(desc=activity, total=total, unit=" episodes", delay=2, leave=False) as bar:
            while groups:
                halves = []
                for group, result in zip(groups, self.executor.map(check, groups), strict=True):
                    if not isinstance(result, Failure):
                        yield result
                    elif len(group) == 1:
                        blame(int(group[0]), result.cause)
                    else:
                        halves += np.array_split(group, 2)
                        continue
                    bar.update(len(group))
                groups = halves


def sift(
    check: Callable[[np.ndarray], Result],
    episodes: np.ndarray,
    blame: Callable[[int, DatasetError], None],
) -> list[Result]:
    """The results of the episodes that pass. A reader's check stops at its first fault, so a
    group that fails is halved until each fault stands alone."""
    try:
        return [check(episodes)] if len(episodes) else []
    except DatasetError as error:
        if len(episodes) == 1:
            blame(int(episodes[0]), error)
            return []
    return [result for half in np.array_split(episodes, 2) for result in sift(check, half, blame)]
