"""Where each episode's rows really are. The metadata's pointers are only a first guess."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from openwam.errors import DataError
from openwam.sources.folder import DatasetFolder, Stamp
from openwam.sources.lerobot.episodes import EpisodeTable
from openwam.sources.lerobot.paths import PathTemplate
from openwam.sources.parquet import BadCellError, open_parquet, to_numpy

_BLOCK_ROWS = 49_152
_SEARCH_BATCH_ROWS = 2**18


class RowLocator:
    def __init__(
        self, folder: DatasetFolder, episodes: EpisodeTable, template: PathTemplate
    ) -> None:
        self._folder, self._episodes, self._template = folder, episodes, template
        self._pointers = episodes.files(template, "data")
        self.stamps: dict[str, Stamp | None] = {}  # Every file looked at so far.
        self.first_row = np.full(len(episodes), -1)  # Within its file; -1 until found.
        self._file = np.full(len(episodes), "", object)
        self._group_start = np.zeros(len(episodes), np.int64)
        self._file_problems: dict[str, str] = {}
        self._episode_problems: dict[int, str] = {}

    @property
    def is_per_episode(self) -> bool:
        return self._template.is_per_episode

    def locate(self, episodes: np.ndarray) -> None:
        """Look for the episodes' rows. What is wrong with them shows in `missing` and `check`."""
        pointed = [self._pointers.names[at] for at in np.unique(self._pointers.file_of[episodes])]
        self._folder.fetch(pointed)
        if self.is_per_episode:
            # A file of its own leaves no doubt, so opening it can wait until it is read.
            for episode in episodes[self.first_row[episodes] < 0].tolist():
                name = self._pointers.name(episode)
                if self._look_at(name):
                    self._file[episode], self.first_row[episode] = name, 0
            return
        for name in pointed:
            self._search(name)
        if (self.first_row[episodes] < 0).any():
            self._folder.fetch_matching(self._template.glob)
            for name in self._folder.find(self._template.glob):
                self._search(name)

    def file(self, episode: int) -> str:
        return self._file[episode]

    def pointer(self, episode: int) -> str:
        """The file that the metadata names."""
        return self._pointers.name(episode)

    def files(self, episodes: np.ndarray) -> list[str]:
        return sorted(set(self._file[episodes]))

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        """The episodes whose rows are in no file, with the absent file that they point to."""
        lost = episodes[self.first_row[episodes] < 0].tolist()
        pointed = {episode: self._pointers.name(episode) for episode in lost}
        return {episode: name for episode, name in pointed.items() if not self.stamps[name]}

    def problems(self, episodes: np.ndarray) -> dict[int, str]:
        """What is wrong with each episode whose rows cannot be used."""
        is_bad = (self.first_row[episodes] < 0) | np.isin(episodes, list(self._episode_problems))
        return {
            episode: self._episode_problems.get(episode)
            or self._file_problems.get(self.pointer(episode))
            or f"its rows are neither in {self.pointer(episode)} nor in any other data file."
            for episode in episodes[is_bad].tolist()
        }

    def uncounted(self, episodes: np.ndarray) -> dict[int, str]:
        """Those that have rows although their length is 0, and would be skipped as empty."""
        is_empty = self._episodes.lengths[episodes] == 0
        if not (empty := episodes[is_empty].tolist()):
            return {}
        self.locate(episodes[~is_empty])  # Where pointers are stale, that searches every file.
        self._folder.fetch(list(dict.fromkeys(map(self.pointer, empty))))
        for episode in empty:
            name = self.pointer(episode)
            if not self.is_per_episode:
                self._search(name)
            elif self._look_at(name):
                with suppress(DataError), open_parquet(self._folder.path(name)) as file:
                    if file.num_rows:
                        self._episode_problems[episode] = wrong_length(0, file.num_rows, name)
        return {at: self._episode_problems[at] for at in empty if at in self._episode_problems}

    def check(self, episodes: np.ndarray) -> None:
        self.refuse(self.problems(episodes))

    def refuse(self, problems: Mapping[int, str]) -> None:
        for episode, problem in problems.items():
            raise DataError(
                f"{self._folder.root}, episode {self._episodes.numbers[episode]}: {problem} "
                f"Episodes affected: {len(problems)}. Repair them or leave them out of `episodes`."
            )

    def blocks(self, episodes: np.ndarray, rows: int = _BLOCK_ROWS) -> list[np.ndarray]:
        """Groups of episodes that are cheapest to read together, each in the order of its rows.

        A group has about `rows` rows, or else a whole row group.
        """
        members: dict[tuple[str, int], list[int]] = {}
        episodes = episodes[np.argsort(self.first_row[episodes], kind="stable")]
        keys = zip(
            self._file[episodes], (self._group_start[episodes] // rows).tolist(), strict=True
        )
        for episode, key in zip(episodes.tolist(), keys, strict=True):
            members.setdefault(key, []).append(episode)
        return [np.array(members[key]) for key in sorted(members)]

    def _look_at(self, name: str) -> bool:
        self.stamps[name] = self._folder.stamp(name)
        return self.stamps[name] is not None

    def _search(self, name: str) -> None:
        if name in self.stamps or not self._look_at(name):
            return
        try:
            firsts, numbers, group_starts = _episode_runs(self._folder.path(name))
        except DataError as error:
            self._file_problems[name] = str(error)
            return
        counts = np.diff(firsts, append=group_starts[-1])
        table = self._episodes
        episodes = table.numbers.searchsorted(numbers).clip(max=len(table) - 1)
        is_listed = table.numbers[episodes] == numbers
        groups = group_starts[group_starts.searchsorted(firsts, side="right") - 1]
        runs = np.column_stack([episodes, firsts, counts, groups])[is_listed]
        for episode, first, count, group_start in runs.tolist():
            if self.first_row[episode] >= 0:
                self._episode_problems[episode] = (
                    f"its rows start twice: at row {self.first_row[episode]} of "
                    f"{self._file[episode]}, and at row {first} of {name}."
                )
                continue
            self._file[episode], self.first_row[episode] = name, first
            self._group_start[episode] = group_start
            if count != table.lengths[episode]:
                self._episode_problems[episode] = wrong_length(table.lengths[episode], count, name)


def wrong_length(length: int, rows: int, file: str) -> str:
    return f"the metadata gives it {length} rows, but {file} holds {rows}."


def _episode_runs(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row and the number of each run of equal `episode_index`, and the row groups."""
    firsts, numbers, previous = [np.empty(0, int)], [np.empty(0, int)], -1
    with open_parquet(path) as file:
        rows = range(file.num_rows)
        for first, batch in (
            file.batches(["episode_index"], rows, _SEARCH_BATCH_ROWS) if rows else ()
        ):
            try:
                values = to_numpy(batch[0], np.dtype(np.float64))
            except BadCellError as bad:
                raise DataError(
                    f"{path}, row {first + bad.row}: 'episode_index' holds {bad.found}."
                ) from None
            changes = np.flatnonzero(np.diff(values, prepend=previous))
            firsts.append(first + changes)
            numbers.append(values[changes])
            previous = values[-1]
        return np.concatenate(firsts), np.concatenate(numbers), file.group_starts
