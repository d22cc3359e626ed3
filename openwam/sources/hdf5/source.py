"""The episodes and numeric columns of a folder that one reader uses."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from openwam.errors import DataError, MissingFileError, listing
from openwam.executors.base import Failure, InProcess, ambient_executor
from openwam.extras import import_extra
from openwam.shared import SharedArray
from openwam.sources.folder import EXCLUSIONS_FILE, DatasetFolder
from openwam.sources.hdf5.file import Hdf5File, open_hdf5
from openwam.sources.hdf5.index import indexed_lengths
from openwam.sources.source import HEAD_ROWS, Layouts, RowBatch, Rows

_BLOCK_EPISODES = 32

Causes = dict[int, tuple[str, str]]  # By episode number: its file, and what is wrong.


class UnusableFilesError(DataError):
    """Some of a folder's episodes keep a reader from opening."""

    root: Path
    causes: Causes


class Hdf5Source:
    head: Rows
    column_layouts: Layouts

    def __init__(
        self,
        folder: DatasetFolder,
        files: Mapping[int, str],
        columns: Mapping[str, int | None],
        clock: str,
    ) -> None:
        """
        Args:
            files: The name of each episode's file, by its number.
            columns: The width of each numeric dataset; None takes it from the data.
            clock: The dataset that has an entry for each step.
        """
        self.folder, self._widths, self._clock = folder, dict(columns), clock
        self.key = uuid.uuid4().int  # For caches: the files may differ when next opened.
        self.numbers = np.array(sorted(files), np.int64)
        self.names = [files[number] for number in sorted(files)]
        folder.fetch(self.names)
        statuses = {name: folder.status(name) or self._absent(name) for name in self.names}
        self._stamps = np.array([(s.st_size, s.st_mtime_ns) for s in statuses.values()], np.int64)
        lengths = indexed_lengths(folder.root, clock, statuses, self._measure)
        self.lengths = np.array(lengths, np.int64)
        self._starts = np.cumsum(self.lengths) - self.lengths

    def use(self, reference: int) -> None:
        """Prepare to read episodes, whose columns must have the shapes of `reference`'s."""
        try:
            self.head = {name: v[:HEAD_ROWS].copy() for name, v in self._read(reference).items()}
        except DataError as error:
            raise self._unusable(str(error), {self.names[reference]: error}) from error
        self.column_layouts = {
            name: np.dtype((np.float64, rows.shape[1:])) for name, rows in self.head.items()
        }
        record, total = np.dtype(list(self.column_layouts.items())), int(self.lengths.sum())
        try:
            self._records = SharedArray(total, record)
        except OSError as error:
            raise DataError(f"{self.folder.root}: {total} rows do not fit in memory.") from error
        self._is_loaded = SharedArray(len(self.names), bool)

    def rows(self, episode: int, steps: range) -> dict[str, np.ndarray]:
        """A private copy of some rows. The first process to need an episode reads it for all."""
        records = self._records.values[self._starts[episode] :][: self.lengths[episode]]
        if not self._is_loaded.values[episode]:
            for name, values in self._read_alike(episode).items():
                records[name] = values
            self._is_loaded.values[episode] = True
        return {name: records[name][steps.start : steps.stop].copy() for name in self._widths}

    def path(self, episode: int) -> str:
        """The episode's file, which must still be the one that was indexed."""
        name = self.names[episode]
        if self.folder.stamp(name) != tuple(self._stamps[episode].tolist()):
            raise DataError(
                f"{self.folder.file(name)} has changed since the dataset was built. Build it again."
            )
        return f"{self.folder.root}/{name}"

    def open(self, episode: int) -> Any:
        """A context that gives the episode's `Hdf5File`."""
        return self._opened(self.path(episode))

    def file_stamps(self, episodes: np.ndarray) -> list[Any]:
        return [[self.names[at] for at in episodes.tolist()], self._stamps[episodes].tolist()]

    def blocks(self, episodes: np.ndarray) -> list[np.ndarray]:
        firsts = range(0, len(episodes), _BLOCK_EPISODES)
        return [episodes[first : first + _BLOCK_EPISODES] for first in firsts]

    def scan(self, block: np.ndarray) -> Iterator[RowBatch]:
        parts, lengths = [self._read_alike(episode) for episode in block], self.lengths[block]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in self._widths}
        steps = np.concatenate([np.arange(length) for length in lengths])
        yield RowBatch(np.repeat(block, lengths), steps, columns)

    def damaged(self, episode: int, problem: str) -> DataError:
        return self._with_remedy(f"{self.folder.root}/{self.names[episode]}: {problem}")

    def unusable(self, episode: int, problem: str) -> UnusableFilesError:
        """Like `damaged`, for a fault that keeps a reader from opening."""
        error = self.damaged(episode, problem)
        return self._unusable(str(error), {self.names[episode]: error})

    def _measure(self, names: Sequence[str]) -> list[int]:
        """Every bad file is found now, rather than one by one in the middle of training."""
        import_extra("h5py", "hdf5")  # Or the files would be blamed for its absence.
        groups = [names[at : at + _BLOCK_EPISODES] for at in range(0, len(names), _BLOCK_EPISODES)]
        executor, lengths, failures = ambient_executor.get() or InProcess(), [], {}
        title = f"Indexing {self.folder.root}"
        with tqdm(desc=title, total=len(names), unit=" files", delay=2) as progress:
            for group, results in zip(groups, executor.map(self._count_all, groups), strict=True):
                if isinstance(results, Failure):
                    raise DataError(f"{self.folder.root}, one of {listing(group)}: {results.cause}")
                for name, result in zip(group, results, strict=True):
                    if isinstance(result, DataError):
                        failures[name] = result
                    else:
                        lengths.append(result)
                progress.update(len(group))
        if failures:
            raise self._unusable(self._describe(failures), failures)
        return lengths

    def _count_all(self, names: Sequence[str]) -> list[int | DataError]:
        results: list[int | DataError] = []
        for name in names:
            try:
                results.append(self._count_steps(name))
            except DataError as error:
                results.append(error.with_traceback(None))
        return results

    def _describe(self, failures: Mapping[str, DataError]) -> str:
        count = f"{len(failures)} of {len(self.names)} files cannot be read. "
        return f"{count * (len(failures) > 1)}{next(iter(failures.values()))}"

    def _unusable(self, message: str, failures: Mapping[str, Exception]) -> UnusableFilesError:
        error, files = UnusableFilesError(message), zip(self.numbers, self.names, strict=True)
        error.root = self.folder.root
        error.causes = {
            int(n): (name, str(failures[name])) for n, name in files if name in failures
        }
        return error

    def _count_steps(self, name: str) -> int:
        with self._opened(self.folder.path(name)) as file:
            return len(file.series(self._clock))

    def _absent(self, name: str) -> Any:
        raise MissingFileError(f"{self.folder.path(name)} is not a file. Complete the download.")

    def _with_remedy(self, problem: object) -> DataError:
        return DataError(
            f"{problem} To leave the episode out, list its number in "
            f'{self.folder.root}/{EXCLUSIONS_FILE}, as {{"episode_indices": [3, 7]}}.'
        )

    @contextmanager
    def _opened(self, path: str) -> Iterator[Hdf5File]:
        try:
            with open_hdf5(path) as file:
                yield file
        except DataError as error:
            raise self._with_remedy(error) from error

    def _read(self, episode: int) -> dict[str, np.ndarray]:
        with self.open(episode) as file:
            rows = {name: file.numbers(name, self.lengths[episode]) for name in self._widths}
        for name, width in self._widths.items():
            if width is not None:
                self._check_shape(episode, name, rows[name], (width,))
        return {name: values.astype(np.float64) for name, values in rows.items()}

    def _read_alike(self, episode: int) -> dict[str, np.ndarray]:
        rows = self._read(episode)
        for name, layout in self.column_layouts.items():
            self._check_shape(episode, name, rows[name], layout.shape)
        return rows

    def _check_shape(self, episode: int, name: str, rows: np.ndarray, cell: tuple) -> None:
        if rows.shape[1:] != cell:
            raise self.damaged(episode, f"{name!r} has shape {rows.shape}, not {len(rows), *cell}.")
