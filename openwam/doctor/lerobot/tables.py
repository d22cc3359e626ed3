"""A root's data files: where the rows are, how they are stored, and their clocks and tasks."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from openwam.doctor.findings import Notebook
from openwam.doctor.lerobot.scope import COUNTERS, Scope, numeric_columns
from openwam.doctor.rows import RowCheck, RowResult
from openwam.doctor.work import Effort
from openwam.errors import DataError, DatasetError, listing
from openwam.sources.lerobot import LeRobotRoot, LeRobotSource
from openwam.sources.lerobot.info import INFO_FILE
from openwam.sources.lerobot.source import BOOKKEEPING
from openwam.sources.parquet import open_parquet
from openwam.sources.source import Rows
from openwam.stats.summary import Block

_TRIED_EPISODES = 8  # If a column fails in so many, the fault is the column's.
_RATE_TOLERANCE = 0.01
_RANGE_COLUMNS = ["dataset_from_index", "dataset_to_index"]


class Tables:
    def __init__(self, notebook: Notebook, root: LeRobotRoot, scope: Scope) -> None:
        self._notebook, self._root, self._scope = notebook, root, scope
        self._columns = numeric_columns(root.info) if scope.columns is None else scope.columns
        self._layouts: dict[str, np.dtype] = {}
        self._has_tasks = True
        frame = root.episodes.frame
        self._listed_tasks = frame["tasks"].tolist() if "tasks" in frame else None
        has_ranges = set(_RANGE_COLUMNS) <= set(frame)
        self._ranges = frame[_RANGE_COLUMNS].to_numpy().tolist() if has_ranges else None

    def open(self, episodes: np.ndarray) -> np.ndarray:
        """Learn the columns' layouts. Returns the episodes from the first that shows them all."""
        located = self._locate(episodes)
        readable = list(islice(self._readable(located), _TRIED_EPISODES))
        if not readable:
            return located[:0]
        first = max(self._learn_layout(name, readable) for name in [*self._columns, ""])
        return self._notebook.sound(located[located >= first])

    def check(self, episodes: np.ndarray, effort: Effort) -> tuple[dict[str, Block], RowResult]:
        self.open(episodes)
        root, notebook = self._root, self._notebook
        episodes = notebook.sound(episodes)
        if self._scope.skips_missing:
            notebook.findings[:] = [
                found.tolerated() if found.check == "missing-rows" else found
                for found in notebook.findings
            ]
        if len(episodes):
            self._note_storage(int(episodes[0]))
        if self._scope.prompt is None:
            self._open_tasks()
        source = LeRobotSource(root, list(self._layouts))
        source.column_layouts = self._layouts
        columns = [name for name in self._layouts if name not in COUNTERS]
        vectors = self._scope.vectors if set(self._columns) <= set(self._layouts) else None
        rows = RowCheck(source, notebook, columns, root.locator.file, vectors, self._check_episode)
        return rows.run(episodes, effort)

    def _locate(self, episodes: np.ndarray) -> np.ndarray:
        locator, notebook = self._root.locator, self._notebook
        locator.locate(episodes)
        missing, problems = locator.missing(episodes), locator.problems(episodes)
        for episode, problem in problems.items():
            file = locator.file(episode) or locator.pointer(episode)
            is_missing = episode in missing
            kind = ("missing-rows", "it is missing.") if is_missing else ("damaged-rows", problem)
            notebook.add(*kind, file, [episode])
        located = episodes[~np.isin(episodes, list(problems))]
        for episode in located.tolist():
            if (file := locator.file(episode)) != locator.pointer(episode):
                problem = f"the rows are here, but the metadata says {locator.pointer(episode)}."
                notebook.add("stale-pointer", problem, file, [episode])
        return located

    def _readable(self, episodes: np.ndarray) -> Iterator[int]:
        for episode in episodes.tolist():
            try:
                self._root.rows.head(episode, [], BOOKKEEPING)
                yield episode
            except DatasetError as error:
                file = self._root.locator.file(episode)
                self._notebook.add("damaged-rows", error, file, [episode])

    def _learn_layout(self, column: str, episodes: list[int]) -> int:
        """Of one column, or of the counters. Returns the first episode that shows it."""
        required, optional = ([column], []) if column else ([], [*BOOKKEEPING, "index"])
        errors = []
        for episode in episodes:
            try:
                head = self._root.rows.head(episode, required, optional)
                if column and column not in head:
                    raise DataError(f"{column!r} holds no numbers.")
            except DatasetError as error:
                errors.append(error)
                continue
            self._layouts |= {name: np.dtype((v.dtype, v.shape[1:])) for name, v in head.items()}
            return episode
        self._notebook.add("column", errors[0], self._root.locator.file(episodes[0]))
        return episodes[0]

    def _note_storage(self, episode: int) -> None:
        with open_parquet(self._root.rows.path(episode)) as file:
            lists = [field.name for field in file.schema if pa.types.is_list(field.type)]
        kinds = {
            "Standard columns that are absent": [
                name for name in (*BOOKKEEPING, "index") if name not in self._layouts
            ],
            "Columns of float64": [
                name for name, layout in self._layouts.items() if layout.base == np.float64
            ],
            "Columns of variable-length lists": [
                name for name, layout in self._layouts.items() if name in lists and layout.ndim == 1
            ],
            "Columns of shape [1] that are stored as lists": [
                name for name, layout in self._layouts.items() if layout.shape == (1,)
            ],
        }
        for kind, names in kinds.items():
            if names:
                self._notebook.add("layout", f"{kind}: {listing(names, limit=6)}.")

    def _open_tasks(self) -> None:
        try:
            tasks = self._root.tasks
        except DatasetError as error:
            self._has_tasks = False
            return self._notebook.add("metadata", error)
        if not tasks.is_in_order:
            self._notebook.add("layout", "The tasks are not listed in the order of their numbers.")
        stated = self._root.info_document.get("total_tasks")
        if stated not in (None, len(tasks)):
            problem = f"`total_tasks` is {stated!r:.40}, but {len(tasks)} are listed."
            self._notebook.add("totals", problem, INFO_FILE)

    def _check_episode(self, notebook: Notebook, episode: int, rows: Rows) -> list[str]:
        file = self._root.locator.file(episode)
        try:
            if drift := self._root.rows.clock_drift(episode, rows):
                notebook.add(*self._described_drift(drift, rows["timestamp"]), file, [episode])
        except DatasetError as error:
            notebook.add("damaged-rows", error, file, [episode])
        if problem := self._wrong_range(episode, rows):
            notebook.add("row-range", problem, file, [episode])
        try:
            prompts = self._prompts(episode, rows) if self._has_tasks else []
        except DatasetError as error:
            notebook.add("prompt", error, file, [episode])
            return []
        listed = self._listed_tasks[episode] if self._listed_tasks and any(prompts) else None
        listed = listed if isinstance(listed, list | np.ndarray) else ()
        if labels := [repr(task) for task in listed if str(task).strip() not in prompts]:
            problem = f"`tasks` lists {listing(labels, limit=3):.200}, which no row names."
            notebook.add("task-labels", problem, None, [episode])
        return prompts

    def _described_drift(self, drift: float, timestamps: np.ndarray) -> tuple[str, str]:
        seconds, fps = timestamps.ravel().astype(float), self._root.info.fps
        problem = f"timestamps start at {seconds[0]:.3g} s and are up to {drift:.1f} frames off"
        if seconds[-1] > seconds[0]:
            rate = (len(seconds) - 1) / (seconds[-1] - seconds[0])
            if abs(rate / fps - 1) > _RATE_TOLERANCE:
                problem += f": they drift, at {rate:.4g} rows a second where `fps` is {fps:g}"
        return "timestamps", f"{problem}."

    def _wrong_range(self, episode: int, rows: Rows) -> str | None:
        if self._ranges is None or "index" not in rows:
            return None
        index, (first, stop) = rows["index"].ravel(), self._ranges[episode]
        if (first, stop) == (index[0], index[-1] + 1):
            return None
        return (
            f"`dataset_from_index` and `dataset_to_index` are {first} and {stop}, but its rows "
            f"give {index[0]} and {index[-1] + 1}."
        )

    def _prompts(self, episode: int, rows: Rows) -> list[str]:
        root, own = self._root, self._scope.prompt
        if "task_index" not in rows:
            return [own(episode, {}) if own else root.episodes.only_task(episode)]
        tasks = np.unique(rows["task_index"])
        if own:
            return [own(episode, {"task_index": task}) for task in tasks[:, None]]
        return [root.tasks[task] for task in tasks.tolist()]
