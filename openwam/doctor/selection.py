"""Which of a folder's episodes are examined."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from openwam.doctor.findings import Notebook
from openwam.errors import ConfigError, listing
from openwam.sources.folder import EXCLUSIONS_FILE, DatasetFolder, read_exclusions


def chosen_episodes(
    notebook: Notebook,
    folder: DatasetFolder,
    lengths: np.ndarray,
    named: Sequence[int] | None,
    uncounted: Callable[[np.ndarray], Mapping[int, str]] = lambda episodes: {},
) -> np.ndarray:
    """The positions of those that are named, not excluded, and have rows.

    `uncounted` gives the problem of each episode that has rows in spite of its length.
    """
    numbers, excluded = notebook.numbers, read_exclusions(folder)
    if unknown := sorted(set(named or ()) - set(numbers.tolist())):
        raise ConfigError(f"`episodes` names {listing(unknown)}, which {folder.root} lacks.")
    if excluded:
        problem = f"these episodes are excluded, and were not examined: {listing(excluded)}."
        notebook.add("excluded", problem, EXCLUSIONS_FILE)
    is_chosen = ~np.isin(numbers, excluded) & np.isin(numbers, numbers if named is None else named)
    for episode, problem in uncounted(np.flatnonzero(is_chosen)).items():
        notebook.add("damaged-rows", problem, None, [episode])
        is_chosen[episode] = False
    if (empty := np.flatnonzero(is_chosen & (lengths == 0))).size:
        notebook.add("empty-episode", "there are no rows to use.", None, empty)
    if not (is_chosen & (lengths > 0)).any():
        notebook.add("metadata", "No episode is left to read.")
    return np.flatnonzero(is_chosen & (lengths > 0))
