"""What every source offers of its rows. An `episode` argument is a position in the source."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from openwam.errors import DataError
from openwam.sources.folder import DatasetFolder

HEAD_ROWS = 64

Rows = Mapping[str, np.ndarray]  # Column name -> values, shape [rows, ...].
Layouts = Mapping[str, np.dtype]  # Column name -> the type and shape of one cell.


@dataclass(frozen=True)
class RowBatch:
    """Rows, each with its episode and its step in that episode."""

    episodes: np.ndarray
    steps: np.ndarray
    columns: Rows

    @classmethod
    def joined(cls, batches: Sequence["RowBatch"]) -> "RowBatch":
        return cls(
            np.concatenate([batch.episodes for batch in batches]),
            np.concatenate([batch.steps for batch in batches]),
            {
                name: np.concatenate([batch.columns[name] for batch in batches])
                for name in batches[0].columns
            },
        )

    def where(self, mask: np.ndarray | slice) -> "RowBatch":
        columns = {name: values[mask] for name, values in self.columns.items()}
        return RowBatch(self.episodes[mask], self.steps[mask], columns)


class BadRowError(Exception):
    """A row of a batch that cannot be right. The catcher adds its episode and step."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def require(is_valid: np.ndarray, column: str, otherwise: str) -> None:
    """Refuse the first row for which `is_valid` [n, ...] is not all true."""
    if not is_valid.all():
        row = int(np.argmin(is_valid.reshape(len(is_valid), -1).all(axis=1)))
        raise BadRowError(row, f"column {column!r} holds {otherwise}")


class Source(Protocol):
    folder: DatasetFolder  # Statistics are kept in its `meta`.
    numbers: np.ndarray  # Of the episodes, ascending.
    lengths: np.ndarray
    head: Rows  # The first rows of one episode.
    column_layouts: Layouts  # Of the reader's numeric columns.

    def file_stamps(self, episodes: np.ndarray) -> list[Any]:
        """JSON values that change with the files that hold those episodes' rows."""

    def blocks(self, episodes: np.ndarray) -> list[np.ndarray]:
        """Groups of episodes that are cheapest to read together."""

    def scan(self, block: np.ndarray) -> Iterator[RowBatch]:
        """The block's rows, in batches of bounded size."""

    def damaged(self, episode: int, problem: str) -> DataError:
        """An error that names the episode, and says what to do."""


def gathered(
    blocks: Iterable[np.ndarray], lengths: np.ndarray, least_rows: int
) -> Iterator[list[np.ndarray]]:
    """Runs of blocks that are each worth a task. Only the last may have fewer rows."""
    run, rows = [], 0
    for block in blocks:
        run.append(block)
        rows += lengths[block].sum()
        if rows >= least_rows:
            yield run
            run, rows = [], 0
    if run:
        yield run


def finite_vectors(
    source: Source, batch: RowBatch, vectors: Callable[[Rows], Mapping[str, np.ndarray]]
) -> Mapping[str, np.ndarray]:
    """The raw vectors of some rows. A NaN or infinity is traced back to its column."""
    try:
        result = vectors(batch.columns)
        for name, values in result.items():
            if not np.isfinite(values).all():
                row = int(np.argmin(np.isfinite(values).all(axis=1)))
                columns = (
                    key
                    for key, cells in batch.columns.items()
                    if cells.dtype.kind == "f" and not np.isfinite(cells[row]).all()
                )
                raise BadRowError(row, f"column {next(columns, name)!r} holds NaN or infinity")
    except BadRowError as bad:
        problem = f"{bad.problem} at step {batch.steps[bad.row]}."
        raise source.damaged(batch.episodes[bad.row], problem) from None
    return result
