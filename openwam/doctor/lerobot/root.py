"""The order of a root's checks. Each stage takes the episodes that the one before could read."""

import warnings
from pathlib import Path

import numpy as np

from openwam.doctor.findings import Notebook
from openwam.doctor.lerobot.metadata import check_metadata
from openwam.doctor.lerobot.scope import Scope, vector_columns
from openwam.doctor.lerobot.stored_statistics import check_stored_statistics
from openwam.doctor.lerobot.tables import Tables
from openwam.doctor.lerobot.videos import check_cameras
from openwam.doctor.report import Examined, Report
from openwam.doctor.rows import report_constants
from openwam.doctor.selection import chosen_episodes
from openwam.doctor.work import Effort
from openwam.errors import ConfigError, DatasetError, DatasetWarning
from openwam.sources.lerobot import LeRobotRoot, open_root


def examine_root(
    report: Report, path: Path, follow_links: bool, scope: Scope, effort: Effort
) -> None:
    notebook, examined = Notebook(path.resolve()), None
    try:
        root = open_root(path, follow_links)
        table = root.episodes
        notebook.numbers = table.numbers
        episodes = chosen_episodes(
            notebook, root.folder, table.lengths, scope.episodes, root.locator.uncounted
        )
        form = f"LeRobot {root.info.codebase_version}"
        examined = Examined.of(notebook, form, episodes, table.lengths)
        check_metadata(notebook, root)
        with warnings.catch_warnings(action="ignore", category=DatasetWarning):  # Each is a check.
            prompts = _check_contents(notebook, root, episodes, scope, effort)
        report.note_prompts(notebook, prompts)
    except ConfigError:
        raise
    except DatasetError as error:
        notebook.add("metadata", error)
    report.include(notebook, examined)


def unopenable_episodes(root: LeRobotRoot) -> list[int]:
    """The numbers of those that could keep a reader from being built."""
    tables = Tables(Notebook(numbers=root.episodes.numbers), root, Scope())
    episodes = np.flatnonzero(root.episodes.lengths)
    uncounted = root.locator.uncounted(np.arange(len(root.episodes)))
    unopenable = [*np.setdiff1d(episodes, tables.open(episodes)), *uncounted]
    return root.episodes.numbers[sorted(unopenable)].tolist()


def _check_contents(
    notebook: Notebook, root: LeRobotRoot, episodes: np.ndarray, scope: Scope, effort: Effort
) -> dict[int, list[str]]:
    tables = Tables(notebook, root, scope)
    statistics, result = tables.check(episodes, effort)
    info, summarized = root.info, np.array(sorted(result.prompts), np.int64)
    modelled = scope.columns or [*vector_columns(info, "action"), *vector_columns(info, "state")]
    motion = [column for column in statistics if column in modelled]
    for column in motion:
        report_constants(notebook, column, statistics[column], info.dimension_names(column))
    check_stored_statistics(notebook, root, statistics, summarized)
    check_cameras(notebook, root, episodes, notebook.sound(summarized), motion, scope, effort)
    return result.prompts
