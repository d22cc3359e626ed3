"""The statistics that came with a root, against its rows."""

from typing import Any

import numpy as np

from openwam.doctor.findings import Notebook
from openwam.doctor.statistics import MOMENTS, QUANTILES, disagreement
from openwam.errors import DataError, DatasetError
from openwam.sources.lerobot import LeRobotRoot
from openwam.stats.store import checked_block
from openwam.stats.summary import FIELDS, Block

_WHOLE, _BY_EPISODE = "meta/stats.json", "meta/episodes_stats.jsonl"


def check_stored_statistics(
    notebook: Notebook, root: LeRobotRoot, actual: dict[str, Block], episodes: np.ndarray
) -> None:
    """`actual` covers `episodes`."""
    _check_files(notebook, root)
    # Writers disagree on the axes over which a matrix is reduced.
    matrices = [name for name, kind in root.info.features.items() if len(kind.shape or ()) > 1]
    actual = {name: block for name, block in actual.items() if name not in matrices}
    is_part = len(episodes) < int(np.count_nonzero(root.episodes.lengths))
    for file in filter(root.folder.has, (_WHOLE, _BY_EPISODE)):
        try:
            documents = _documents(root, file, episodes)
        except DatasetError as error:
            notebook.add("stored-statistics", error, file)
            continue
        has_quantiles = []
        for column in (c for c in actual if all(c in document for document in documents)):
            try:
                width = len(actual[column]["min"])
                blocks = [_flat(document[column], column, width) for document in documents]
            except DatasetError as error:
                notebook.add("stored-statistics", error, file)
                continue
            is_whole = file == _WHOLE
            stored = blocks[0] if is_whole else _pooled(blocks, root.episodes.lengths[episodes])
            has_quantiles.append("q01" in blocks[0])
            for check, fields in (("stored-statistics", MOMENTS), ("stored-quantiles", QUANTILES)):
                if problem := disagreement(stored, actual[column], fields, is_part and is_whole):
                    notebook.add(check, f"in {column!r}, {problem}.", file)
        if has_quantiles and not any(has_quantiles):
            notebook.add("statistics-files", "it has no quantiles.", file)


def _check_files(notebook: Notebook, root: LeRobotRoot) -> None:
    version, has = root.info.codebase_version, root.folder.has
    is_by_episode = version.lstrip("vV").startswith("2.1")
    usual, other = (_BY_EPISODE, _WHOLE) if is_by_episode else (_WHOLE, _BY_EPISODE)
    if not has(usual):
        notebook.add("statistics-files", f"it is absent, though {version} has one.", usual)
    elif not has(_WHOLE):
        notebook.add("statistics-files", "it is absent; statistics are only by episode.", _WHOLE)
    if has(other):
        notebook.add("statistics-files", f"it is there, though {version} has none.", other)


def _documents(root: LeRobotRoot, file: str, episodes: np.ndarray) -> list[dict[str, Any]]:
    """The file's blocks by column: once, or for each of `episodes`."""
    if file == _WHOLE:
        document = root.folder.read_json(file)
        if not isinstance(document, dict):
            raise DataError("it does not map columns to their statistics.")
        return [document]
    records = root.folder.read_json_lines(file)
    by_number = {str(record.get("episode_index")): record.get("stats") for record in records}
    documents = []
    for number in root.episodes.numbers[episodes]:
        if not isinstance(document := by_number.get(str(number)), dict):
            raise DataError(f"it has no statistics for episode {number}.")
        documents.append(document)
    return documents


def _flat(block: Any, column: str, width: int) -> Block:
    """For a column of one number, some writers store numbers and others lists."""
    if isinstance(block, dict):
        block = {key: np.array(block[key], object).ravel() for key in FIELDS if key in block}
    return checked_block(block, repr(column), MOMENTS, {width})


def _pooled(blocks: list[Block], lengths: np.ndarray) -> Block:
    low, high, means, deviations = (np.array([b[field] for b in blocks]) for field in MOMENTS)
    mean = np.average(means, axis=0, weights=lengths)
    variance = np.average(deviations**2 + (means - mean) ** 2, axis=0, weights=lengths)
    return {"min": low.min(axis=0), "max": high.max(axis=0), "mean": mean, "std": np.sqrt(variance)}
