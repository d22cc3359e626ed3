"""Reading parquet files: cached footers, clear errors, and Arrow columns as NumPy arrays."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from openwam.caching import ThreadCache
from openwam.errors import DataError, DatasetError, suggestion
from openwam.files import unreadable

_CELL_CACHE_BYTES = 256 * 2**20
_READ_BUFFER_BYTES = 2**20


@dataclass(frozen=True)
class _Footer:
    metadata: pq.FileMetaData
    group_starts: np.ndarray  # The first row of each row group, then the number of rows.


_cells: ThreadCache[pa.ChunkedArray] = ThreadCache(
    _CELL_CACHE_BYTES, lambda cells: 2**16 + cells.nbytes
)


class ParquetFile:
    """An open file, as `open_parquet` gives it. It reads on the calling thread alone."""

    def __init__(self, path: str, source: pa.NativeFile) -> None:
        status = os.stat(path)
        self.path = path
        self._version = (path, status.st_ino, status.st_size, status.st_ctime_ns)
        footer = _read_footer(path, self._version)
        self.group_starts = footer.group_starts
        self.num_rows = int(footer.group_starts[-1])
        self._reader = pq.ParquetFile(
            source,
            metadata=footer.metadata,
            buffer_size=_READ_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        self.schema: pa.Schema = self._reader.schema_arrow

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self._reader.read(self._existing(columns), use_threads=False)

    def batches(
        self, columns: Sequence[str], rows: range, batch_rows: int
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The row groups that hold `rows`, streamed; each batch with its first row's number."""
        groups = range(self._group_of(rows[0]), self._group_of(rows[-1]) + 1)
        first = int(self.group_starts[groups[0]])
        for batch in self._reader.iter_batches(
            batch_rows, list(groups), self._existing(columns), use_threads=False
        ):
            yield first, batch
            first += batch.num_rows
            if first >= rows.stop:
                return
        raise DataError(f"{self.path} ends at row {first}, short of its footer's count.")

    def cell(self, column: str, row: int) -> object:
        """One value of a column that is too bulky or irregular for an array."""
        group = self._group_of(row)
        cells = _cells.get((self._version, column, group), lambda: self._read_group(column, group))
        return cells[row - int(self.group_starts[group])].as_py()

    def _read_group(self, column: str, group: int) -> pa.ChunkedArray:
        return self._reader.read_row_group(group, self._existing([column]), use_threads=False)[0]

    def _group_of(self, row: int) -> int:
        return int(self.group_starts.searchsorted(row, side="right")) - 1

    def _existing(self, columns: Sequence[str]) -> list[str]:
        for name in columns:
            if self.schema.get_field_index(name) < 0:
                raise DataError(
                    f"{self.path} has no column {name!r}. {suggestion(name, self.schema.names)}"
                )
        return list(columns)


@contextmanager
def open_parquet(path: str) -> Iterator[ParquetFile]:
    try:
        with pa.OSFile(path) as source:
            yield ParquetFile(path, source)
    except DatasetError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise unreadable(
            path,
            f"cannot be read as parquet ({str(error).strip()}). A file lacks its footer when a "
            "recording or download was interrupted: restore it, or leave its episodes out.",
        ) from error


@lru_cache(maxsize=2)  # A footer of thousands of row groups takes tens of milliseconds and of MB.
def _read_footer(path: str, version: object) -> _Footer:
    with pa.OSFile(path) as source:
        metadata = pq.read_metadata(source)
    rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return _Footer(metadata, np.cumsum([0, *rows]))


class BadCellError(Exception):
    """A row of a column that cannot become part of an array."""

    def __init__(self, row: int, found: str) -> None:
        self.row, self.found = row, found


def numeric_layout(cells: pa.Array) -> np.dtype | None:
    """The type and shape of the first cell, as one dtype; None if it is not numeric."""
    shape = []
    while _is_list(cells := _storage(cells)):
        cells = cells[:1].flatten()
        shape.append(len(cells))
    if not _is_number(cells):
        return None
    return np.dtype((cells[:0].to_numpy(zero_copy_only=False).dtype, tuple(shape)))


def to_numpy(cells: pa.Array, layout: np.dtype) -> np.ndarray:
    """A column whose cells all have the given layout, shape [rows, *layout.shape]."""
    rows, values_per_row = len(cells), 1
    widths = list(layout.shape)
    while True:
        cells = _storage(cells)
        if cells.null_count:
            first_null = np.argmax(cells.is_null().to_numpy(zero_copy_only=False))
            raise BadCellError(int(first_null) // values_per_row, "a null")
        if not _is_list(cells):
            break
        width = widths.pop(0) if widths else 1  # Writers differ on whether shape [1] is a list.
        if pa.types.is_fixed_size_list(cells.type):
            found = np.array([cells.type.list_size])
        else:
            found = np.diff(cells.offsets.to_numpy())
        if (wrong := np.flatnonzero(found != width)).size:
            raise BadCellError(
                int(wrong[0]) // values_per_row, f"{found[wrong[0]]} values where {width} belong"
            )
        cells, values_per_row = cells.flatten(), values_per_row * width
    values = cells.to_numpy(zero_copy_only=False) if _is_number(cells) else None
    if (
        values is None
        or np.prod(widths) != 1
        or not np.can_cast(values.dtype, layout.base, "same_kind")
    ):
        raise BadCellError(0, f"{cells.type} where {layout.base} of shape {layout.shape} belongs")
    return values.astype(layout.base, copy=False).reshape(rows, *layout.shape)


def _storage(cells: pa.Array) -> pa.Array:
    return cells.storage if isinstance(cells, pa.ExtensionArray) else cells


def _is_list(cells: pa.Array) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(cells: pa.Array) -> bool:
    kind = cells.type
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
