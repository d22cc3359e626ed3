"""Mean, deviation, bounds and exact 1% and 99% quantiles, in one pass.

Those quantiles depend only on the lowest and highest hundredth of the values, so only these are
kept.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from openwam.errors import DataError
from openwam.executors.base import Executor, Failure, ambient_executor
from openwam.processes import cores

FIELDS = ("mean", "std", "min", "max", "q01", "q99")
MAX_WORKERS = 4
MAX_PENDING = 8
_TAIL_SHARE = 0.01

Block = dict[str, np.ndarray]  # One array [D] for each of FIELDS.
Task = Callable[[], Iterable[Mapping[str, np.ndarray]]]  # Yields named arrays [rows, D].


class _Lowest:
    """The `keep` lowest values seen, and for a while some more."""

    def __init__(self, keep: int) -> None:
        self._keep, self._size = keep, 0
        self._parts: list[np.ndarray] = [np.empty(0, np.float32)]
        self.bound = math.inf  # `keep` values at or below this are known, here or elsewhere.

    def add(self, values: np.ndarray) -> None:
        self._parts.append(values.compress(values < self.bound))
        self._size += len(self._parts[-1])
        if self._size > 1.5 * self._keep:
            self.values()

    def values(self) -> np.ndarray:
        if len(self._parts) == 1:
            return self._parts[0]
        values = np.concatenate(self._parts)
        if len(values) >= self._keep:
            values.partition(self._keep - 1)
            values = values[: self._keep].copy()
            self.bound = values[-1]
        self._parts, self._size = [values], len(values)
        return values

    def around(self, position: float) -> tuple[float, float, float]:
        """The least value, and those at the ranks on either side of `position`."""
        rank = math.ceil(position)
        values = np.partition(self.values(), rank)[: rank + 1]
        return values.min(), values[: math.floor(position) + 1].max(), values[rank]


class Summary:
    """A mergeable reduction of part of a table that has `total_rows` rows of `width` values."""

    def __init__(self, total_rows: int, width: int) -> None:
        self._total_rows, self._count = total_rows, 0
        self._mean, self._squares = np.zeros(width), np.zeros(width)
        keep = math.ceil(total_rows * _TAIL_SHARE) + 2
        # The low tail of each column, then the low tail of each negated column.
        self._tails = [_Lowest(keep) for _ in range(2 * width)]

    def branch(self) -> "Summary":
        """An empty summary that drops whatever this one would."""
        branch = Summary(self._total_rows, len(self._mean))
        for tail, known in zip(branch._tails, self._tails, strict=True):
            tail.bound = known.bound
        return branch

    def add(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        columns = np.ascontiguousarray(rows.T, np.result_type(rows.dtype, np.float32))
        mean, squares = np.empty_like(self._mean), np.empty_like(self._mean)
        for at, column in enumerate(columns):
            self._tails[at].add(column)
            self._tails[at + len(columns)].add(-column)
            centred = column.astype(np.float64)
            mean[at] = centred.mean()
            centred -= mean[at]
            squares[at] = np.einsum("i,i", centred, centred)
        self._add_moments(len(rows), mean, squares)

    def merge(self, other: "Summary") -> None:
        if other._count:
            self._add_moments(other._count, other._mean, other._squares)
            for tail, addition in zip(self._tails, other._tails, strict=True):
                tail.add(addition.values())

    def result(self, skipped_rows: int = 0) -> Block:
        if self._count + skipped_rows != self._total_rows:
            raise RuntimeError(f"Summarized {self._count} rows of {self._total_rows}.")
        position = (self._count - 1) * _TAIL_SHARE
        ranked = np.array([tail.around(position) for tail in self._tails], np.float64)
        extreme, below, above = ranked.T.reshape(3, 2, -1) * np.array([[1], [-1]])
        (least, greatest), (q01, q99) = extreme, below + (above - below) * (position % 1)
        # Rounding in the sums must not move a constant, which a tiny divisor would magnify.
        std = np.where(least == greatest, 0, np.sqrt(self._squares / self._count))
        values = (self._mean.clip(least, greatest), std, least, greatest, q01, q99)
        return {field: value.copy() for field, value in zip(FIELDS, values, strict=True)}

    def _add_moments(self, count: int, mean: np.ndarray, squares: np.ndarray) -> None:
        shift, share = mean - self._mean, count / (self._count + count)
        self._squares = self._squares + squares + shift**2 * self._count * share
        self._mean = self._mean + shift * share
        self._count += count


Summaries = dict[str, Summary]


def summarize(
    tasks: Iterable[Task],
    total_rows: int,
    widths: Mapping[str, int],
    advance: Callable[[int], object] = lambda rows: None,
) -> dict[str, Block]:
    """The statistics of each named array."""
    totals = {name: Summary(total_rows, width) for name, width in widths.items()}
    accumulate(tasks, totals, advance)
    return {name: total.result() for name, total in totals.items()}


def accumulate(
    tasks: Iterable[Task], totals: Summaries, advance: Callable[[int], object] = lambda rows: None
) -> None:
    """Add the named arrays to `totals`. Tasks merge in order, so timing cannot change a bit.

    After each task, `advance` gets its rows of the first array.
    """
    executor = ambient_executor.get()
    for parts in _on_executor(executor, tasks, totals) if executor else _on_threads(tasks, totals):
        for name, part in parts.items():
            totals[name].merge(part)
        advance(next((part._count for part in parts.values()), 0))


def _reduce(totals: Summaries, task: Task) -> Summaries:
    parts = {name: total.branch() for name, total in totals.items()}
    for arrays in task():
        for name, part in parts.items():
            part.add(arrays[name])
    return parts


def _on_threads(tasks: Iterable[Task], totals: Summaries) -> Iterator[Summaries]:
    pending: deque[Future[Summaries]] = deque()
    with ThreadPoolExecutor(min(MAX_WORKERS, cores())) as pool:
        for task in tasks:
            pending.append(pool.submit(_reduce, totals, task))
            if len(pending) == MAX_PENDING:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _on_executor(
    executor: Executor, tasks: Iterable[Task], totals: Summaries
) -> Iterator[Summaries]:
    listed = list(tasks)  # They hold the reader, so they go with the function, once.
    seen = {name: total.branch() for name, total in totals.items()}
    for parts in executor.map(partial(_reduce_in_worker, listed, seen), range(len(listed))):
        if isinstance(parts, Failure):
            raise DataError(f"The statistics cannot be computed: {parts.cause}")
        yield parts


def _reduce_in_worker(tasks: list[Task], seen: Summaries, number: int) -> Summaries:
    """Each worker's own `seen` lets it drop values that cannot matter, before sending the rest."""
    parts = _reduce(seen, tasks[number])
    for name, part in parts.items():
        seen[name].merge(part)
    return parts
