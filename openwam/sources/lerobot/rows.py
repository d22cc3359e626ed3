"""The data files' rows: streamed for statistics, and kept in shared memory for windows."""

import math
from collections import deque
from collections.abc import Container, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from openwam.errors import DataError
from openwam.shared import SharedArray, WarnOnce
from openwam.sources.folder import DatasetFolder
from openwam.sources.lerobot.episodes import EpisodeTable
from openwam.sources.lerobot.info import INFO_FILE, Info
from openwam.sources.lerobot.locator import RowLocator, wrong_length
from openwam.sources.parquet import BadCellError, numeric_layout, open_parquet, to_numpy
from openwam.sources.source import HEAD_ROWS, Layouts, RowBatch, Rows

_BATCH_ROWS = 16_384
# Two rows may share a coarse timestamp, but not a frame.
_IS_MISPLACED = {"frame_index": np.less_equal, "timestamp": np.less}


def order_counter(columns: Container[str]) -> str | None:
    """The column, if any, that shows the order of an episode's rows."""
    return next((name for name in _IS_MISPLACED if name in columns), None)


def is_out_of_order(counter: str, values: np.ndarray) -> bool:
    values = values.ravel()
    return bool(_IS_MISPLACED[counter](values[1:], values[:-1]).any())


def as_frame(rows: Rows) -> pd.DataFrame:
    """The rows as pandas would read them from parquet, with an array in each vector cell."""
    return pd.DataFrame(
        {
            name: np.fromiter(cells, object) if cells.ndim > 1 else cells
            for name, cells in rows.items()
        },
        copy=False,
    )


class RowTable:
    def __init__(
        self, folder: DatasetFolder, info: Info, episodes: EpisodeTable, locator: RowLocator
    ) -> None:
        self._folder, self._info, self._episodes, self._locator = folder, info, episodes, locator
        self.starts = np.cumsum(episodes.lengths) - episodes.lengths  # With all laid end to end.
        self._stores: dict[np.dtype, tuple[SharedArray, SharedArray]] = {}
        self._report_drift = WarnOnce()

    def head(self, episode: int, required: Sequence[str], optional: Sequence[str]) -> Rows:
        """The first few rows of an episode's numeric columns. They show how those are stored."""
        start = int(self._locator.first_row[episode])
        with open_parquet(self.path(episode)) as file:
            self._check_row_count(episode, file.num_rows)
            present = [name for name in optional if name in file.schema.names]
            names = list(dict.fromkeys([*required, *present]))
            ((first, batch),) = deque(file.batches(names, range(start, start + 1), 1024), maxlen=1)
        batch = batch.slice(start - first, min(HEAD_ROWS, self._episodes.lengths[episode]))
        layouts = {
            name: kind for name in names if (kind := numeric_layout(batch[name])) is not None
        }
        for name, layout in layouts.items():
            declared = name in self._info.features and self._info.features[name].shape
            if declared and math.prod(declared) != math.prod(layout.shape):
                raise self.damaged(
                    episode,
                    f"{name!r} has shape {list(layout.shape)} at step 0, "
                    f"but {declared} in {INFO_FILE}.",
                )
        steps = np.arange(batch.num_rows)
        return self._convert(batch, layouts, np.full_like(steps, episode), steps).columns

    def scan(self, block: np.ndarray, layouts: Layouts) -> Iterator[RowBatch]:
        """The rows of the block's episodes, in batches of bounded size."""
        firsts = self._locator.first_row[block]
        lengths = self._episodes.lengths[block]
        with open_parquet(self.path(block[0])) as file:
            if "episode_index" in file.schema.names:
                layouts = {"episode_index": np.dtype(np.float64), **layouts}
            self._check_row_count(block[0], file.num_rows)
            span = range(firsts[0], firsts[-1] + lengths[-1])
            for first, batch in file.batches(list(layouts), span, _BATCH_ROWS):
                rows = np.arange(first, first + batch.num_rows)
                owners = firsts.searchsorted(rows, side="right") - 1
                steps = rows - firsts[owners]
                wanted = (owners >= 0) & (steps < lengths[owners])
                if wanted.any():
                    kept = batch if wanted.all() else batch.filter(pa.array(wanted))
                    yield self._convert(kept, layouts, block[owners[wanted]], steps[wanted])

    def reserve(self, layouts: Layouts) -> np.dtype:
        """Set memory aside for these columns, before workers fork. Returns the key to `episode`."""
        record = np.dtype(sorted(layouts.items()), align=True)
        if record not in self._stores:
            rows = int(self._episodes.lengths.sum())
            try:
                self._stores[record] = (
                    SharedArray(rows, record),
                    SharedArray(len(self._episodes), bool),
                )
            except OSError as error:
                raise DataError(
                    f"{self._folder.root}: {rows} rows of {record.itemsize} bytes do not fit in "
                    "this machine's memory. Use fewer columns, or split the dataset."
                ) from error
        return record

    def episode(self, episode: int, record: np.dtype, block: np.ndarray) -> np.ndarray:
        """An episode's records. The first process to need them reads its block for all."""
        records, is_loaded = (shared.values for shared in self._stores[record])
        if not is_loaded[episode]:
            names = record.names or ()
            for batch in self.scan(block, {name: record[name] for name in names}):
                positions = self.starts[batch.episodes] + batch.steps
                for name in names:
                    records[name][positions] = batch.columns[name]
            for member in block:
                self._check_clock(member, self._slice(records, member))
            is_loaded[block] = True
        return self._slice(records, episode)

    def cells(self, episode: int, column: str, steps: Sequence[int]) -> list[object]:
        """Values of a column that is not numeric, such as text or pictures."""
        first = int(self._locator.first_row[episode])
        with open_parquet(self.path(episode)) as file:
            return [file.cell(column, first + step) for step in steps]

    def path(self, episode: int) -> str:
        """The episode's data file, which must still be the one that statistics were checked on."""
        name = self._locator.file(episode)
        if self._folder.stamp(name) != self._locator.stamps[name]:
            raise DataError(
                f"{self._folder.path(name)} has changed since the dataset was built. "
                "Build it again."
            )
        return self._folder.path(name)

    def _where(self, episode: int) -> str:
        return f"{self._folder.root}, episode {self._episodes.numbers[episode]}"

    def _slice(self, records: np.ndarray, episode: int) -> np.ndarray:
        return records[self.starts[episode] :][: self._episodes.lengths[episode]]

    def _convert(
        self, batch: pa.RecordBatch, layouts: Layouts, episodes: np.ndarray, steps: np.ndarray
    ) -> RowBatch:
        columns = {}
        try:
            for name, layout in layouts.items():
                columns[name] = to_numpy(batch[name], layout)
                if name == "episode_index":
                    numbers = columns[name].ravel()
                    if (strays := np.flatnonzero(numbers != self._episodes.numbers[episodes])).size:
                        raise BadCellError(strays[0], f"{numbers[strays[0]]:g}")
        except BadCellError as bad:
            episode = episodes[bad.row]
            raise self.damaged(
                episode,
                f"in {self._locator.file(episode)}, {name!r} holds {bad.found} at step "
                f"{steps[bad.row]}.",
            ) from None
        return RowBatch(episodes, steps, columns)

    def _check_row_count(self, episode: int, rows: int) -> None:
        length = self._episodes.lengths[episode]
        end = self._locator.first_row[episode] + length
        if rows < end or (self._locator.is_per_episode and rows > end):
            raise self.damaged(episode, wrong_length(length, rows, self._locator.file(episode)))

    def check_order(self, episode: int, rows: Rows) -> None:
        if (counter := order_counter(rows)) and is_out_of_order(counter, rows[counter]):
            raise self.damaged(episode, f"its rows are not in the order of {counter!r}.")

    def clock_drift(self, episode: int, rows: Rows) -> float:
        """The most frames by which a timestamp is off, or 0 if each is nearest to its own frame.

        Rows that are out of order are an error.
        """
        self.check_order(episode, rows)
        if "timestamp" not in rows:
            return 0
        frames = rows["timestamp"].ravel().astype(float) * self._info.fps
        drift = np.abs(frames - np.arange(len(frames))).max()
        return drift if drift > 0.5 else 0

    def _check_clock(self, episode: int, records: np.ndarray) -> None:
        rows = {name: records[name] for name in records.dtype.names or ()}
        if drift := self.clock_drift(episode, rows):
            self._report_drift(
                f"{self._where(episode)}: timestamps drift up to {drift:.1f} frames from "
                f"{self._info.fps:g} fps, as may those of other episodes. Row k is paired "
                "with frame k regardless."
            )

    def damaged(self, episode: int, problem: str) -> DataError:
        return DataError(
            f"{self._where(episode)}: {problem} Repair the episode or leave it out of `episodes`."
        )
