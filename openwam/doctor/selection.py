"""Which of a folder's episodes are examined."""

from collections.abc import Sequence

import numpy as np

from openwam.doctor.findings import Notebook
from openwam.errors import ConfigError, listing
from openwam.sources.folder import EXCLUSIONS_FILE, DatasetFolder, read_exclusions


def chosen_episodes(
    notebook: Notebook, folder: DatasetFolder, lengths: np.ndarray, named: Sequence[int] | None
) -> np.ndarray:
    """The positions of those that are named, not excluded, and have rows."""
    numbers, excluded = notebook.numbers, read_exclusions(folder)
    if unknown := sorted(set(named or ()) - set(numbers.tolist())):
        raise ConfigError(f"`episodes` names {listing(unknown)}, which {folder.root} lacks.")
    if excluded:
        problem = f"these episodes are excluded, and were not examined: {listing(excluded)}."
        notebook.add("excluded", problem, EXCLUSIONS_FILE)
    is_chosen = ~np.isin(numbers, excluded) & np.isin(numbers, numbers if named is None else named)
    if (empty := np.flatnonzero(is_chosen & (lengths == 0))).size:
        notebook.add("empty-episode", "there are no rows to use.", None, empty)
    if not (is_chosen & (lengths > 0)).any():
        notebook.add("metadata", "No episode is left to read.")
    return np.flatnonzero(is_chosen & (lengths > 0))
