"""A Hugging Face `datasets.Dataset` as a table of numbers, whatever its formatting mode."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from openwam.arrays import as_array
from openwam.errors import ConfigError, DataError, suggestion
from openwam.sources.parquet import BadCellError, numeric_layout, to_numpy

_COUNTERS = ("episode_index", "frame_index")


class HFTable:
    """How to read the columns is settled here, once. `dataset` itself is not changed.

    A built-in format only changes the container, so values come straight from Arrow. A transform
    may change the values, so it runs, on the requested rows alone.
    """

    def __init__(self, dataset: Any, columns: Sequence[str]) -> None:
        if not hasattr(dataset, "format") or not len(dataset):
            raise ConfigError(
                f"`hf_dataset` must be a datasets.Dataset with rows, not {dataset!r:.80}."
            )
        self._columns = list(dict.fromkeys(columns))
        counters = [name for name in _COUNTERS if name in dataset.column_names]
        self._counters = dataset.with_format("arrow").select_columns(counters)
        self._is_transformed = dataset.format["type"] == "custom"
        if self._is_transformed:
            self._view = self._without_media(dataset)
            self._check_columns(list(self._view[:1]))
            return
        self._check_columns(dataset.column_names)
        self._view = dataset.with_format("arrow").select_columns(self._columns)
        head = self._view[:1]
        self._layouts = {}
        for name in self._columns:
            if (layout := numeric_layout(head[name].combine_chunks())) is None:
                raise DataError(f"In `hf_dataset`, {name!r} holds {head[name].type}, not numbers.")
            self._layouts[name] = layout

    def __len__(self) -> int:
        return len(self._view)

    def check_order(self, numbers: np.ndarray, lengths: np.ndarray) -> None:
        """Refuse a table that is not those episodes' rows, laid end to end."""
        advice = "It needs every row of the root, sorted by episode and frame."
        if len(self) != lengths.sum():
            raise DataError(f"`hf_dataset` has {len(self)} rows, not {lengths.sum()}. {advice}")
        episodes = np.repeat(numbers, lengths)
        for name in self._counters.column_names:
            found = self._counters[:][name].to_numpy()
            if name == "episode_index":
                is_wrong = found != episodes
            else:
                is_wrong = np.append(False, (np.diff(found) <= 0) & (np.diff(episodes) == 0))
            if is_wrong.any():
                row = int(np.argmax(is_wrong))
                raise DataError(f"In `hf_dataset`, {name!r} is {found[row]} at row {row}. {advice}")

    def gather(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns at `rows`, which may repeat. Each distinct row is read once."""
        distinct, places = np.unique(rows, return_inverse=True)
        first, last = int(distinct[0]), int(distinct[-1])
        is_run = last - first + 1 == len(distinct)
        batch = self._view[slice(first, last + 1) if is_run else distinct.tolist()]
        convert = self._from_lists if self._is_transformed else self._from_arrow
        return {name: convert(name, batch[name], distinct)[places] for name in self._columns}

    def _from_arrow(self, name: str, cells: Any, rows: np.ndarray) -> np.ndarray:
        try:
            return to_numpy(cells.combine_chunks(), self._layouts[name])
        except BadCellError as bad:
            raise DataError(
                f"In `hf_dataset`, {name!r} holds {bad.found} at row {rows[bad.row]}. Repair it."
            ) from None

    def _from_lists(self, name: str, cells: Any, rows: np.ndarray) -> np.ndarray:
        try:
            values = (
                np.stack(list(map(as_array, cells))) if type(cells) is list else as_array(cells)
            )
        except ValueError:
            values = np.empty(0)
        if values.shape[:1] != rows.shape or values.dtype.kind not in "biuf":
            raise DataError(
                f"The transform of `hf_dataset` must give {name!r} as numbers of one shape for "
                f"each row, but does not for rows {rows[0]} to {rows[-1]}."
            )
        return values

    def _without_media(self, dataset: Any) -> Any:
        """Decoding every row's pictures is wasted, unless the transform insists on them."""
        media = [name for name, kind in dataset.features.items() if getattr(kind, "decode", False)]
        narrow = dataset.remove_columns(media)
        try:
            narrow[:1]
        except KeyError:
            return copy(dataset)
        return narrow

    def _check_columns(self, present: Sequence[str]) -> None:
        for name in (name for name in self._columns if name not in present):
            raise ConfigError(f"`hf_dataset` has no column {name!r}. {suggestion(name, present)}")
