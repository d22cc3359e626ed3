"""The action and state half of a reader: its hooks, statistics and inverse."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from openwam.arrays import as_array, same_kind
from openwam.config import plain
from openwam.dataloader.bases import lerobot_statistics as statistics
from openwam.dataloader.bases.lerobot_config import CONSTRUCTOR_NAMES
from openwam.dataloader.bases.lerobot_episodes import Selection
from openwam.dataloader.bases.window_dataset import WindowDataset
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.utils.normalization import (
    MODE_FIELDS,
    Stats,
    apply_normalization,
    flat_dimensions,
)
from openwam.dataloader.vector_space import VectorSpace, denormalize
from openwam.errors import ConfigError, ReaderError, listing, warn
from openwam.sources.source import RowBatch, Rows, Source, finite_vectors
from openwam.stats.fingerprint import class_fingerprint
from openwam.stats.store import checked_block, digest, find_or_create, read_document
from openwam.stats.summary import FIELDS

_GENERAL_KEYWORDS = {
    *ReaderSettings.model_fields,
    *CONSTRUCTOR_NAMES.values(),
    "dataset_dir",
    "split",
    "_one_of_many",
}


class VectorHooks(WindowDataset):
    """A subclass gives its vectors in one of two ways.

    From `_raw_actions` and `_raw_states`, in physical units: statistics, normalization and its
    inverse then come for free. Or from `_action_20d` and `_proprio_20d`, already normalized by
    the statistics that `_load_stats` returned.
    """

    ACTION_DIM = 20
    STATE_DIM: int | None = None
    ACTION_DIM_MASK: ArrayLike | None = None
    PROPRIO_DIM_MASK: ArrayLike | None = None
    DEFAULT_NORMALIZE_MODE: str | None = None
    STATS_FILENAME: str | None = None
    STATS_DIM = 20
    STATS_STRICT_MINMAX = False
    DEPLOY_ACTION_MODE: str | None = None

    normalization_stats_path: str | None = None
    _normalization_stats: Stats | None = None
    _state_stats: Stats | None = None
    _found: statistics.Statistics | None = None
    _find_statistics: Callable[[], statistics.Statistics]  # Only while `_load_stats` runs.

    _source: Source
    _training: Selection
    _normalize_mode: str | None
    _raw_action_dim: int
    _keywords: dict[str, Any]

    def __new__(cls, *_: Any, **keywords: Any) -> Self:
        # Only here are a subclass's own keywords seen, and they may change its statistics.
        reader = super().__new__(cls)
        reader._keywords = keywords
        return reader

    def _raw_actions(self, rows: Rows) -> np.ndarray | None:
        """One action for each row, [n, D]. The rows may be of several episodes."""
        return None

    def _raw_states(self, rows: Rows) -> np.ndarray | None:
        """One state for each row, [n, D]. The rows may be of several episodes."""
        return None

    def _check_rows(self, rows: Rows) -> None:
        """Refuse rows that cannot be right, through `openwam.sources.source.require`."""

    def _action_20d(self, win: pd.DataFrame) -> np.ndarray | None:
        """The window's normalized actions, [n, ACTION_DIM]. None masks them all."""
        return self._normalized(self._raw_vectors(self._rows_of(win)))[0]

    def _proprio_20d(self, win: pd.DataFrame) -> np.ndarray | None:
        """The normalized state at the window's start, [1, D]. None masks it."""
        return self._normalized(self._raw_vectors(self._rows_of(win)))[1]

    def _load_stats(self, info: dict[str, Any]) -> Stats | None:
        """The action statistics. Where a reader has no others, they serve the state too."""
        if self._normalize_mode is None:
            return None
        is_given = self._settings.normalization_stats_path is not None
        if self.STATS_FILENAME and not is_given:
            return self._load_stats_file(self._normalize_mode)
        if self._raw_widths or (is_given and self._has_actions):
            self._found = self._find_statistics()
            self._set_stats_path(self._found.path)
            action, self._state_stats = deepcopy((self._found.action, self._found.state))
            return action
        if self._overrides("_action_20d") or self._overrides("_proprio_20d"):
            raise ReaderError(
                f"{type(self).__name__} has no statistics for normalize_mode "
                f"{self._normalize_mode!r}. Set STATS_FILENAME or `normalization_stats_path`, or "
                "define `_raw_actions` so that they are computed."
            )
        return None

    def _write_deploy_normalizer_stats(self, stats: Stats, keys: Sequence[str] = FIELDS) -> None:
        """Save those fields in the structure that deployment reads."""
        blocks = {"action": stats, "state": self._state_stats}
        document = {
            statistics.block_name(self._action_mode, vector): {
                key: np.asarray(block[key], np.float64) for key in keys if key in block
            }
            for vector, block in blocks.items()
            if block
        }
        provenance = {"values": digest(plain(document))}
        path, _ = find_or_create(self._source.folder, provenance, lambda: document)
        self._set_stats_path(path)

    @cached_property
    def normalization_stats(self) -> Stats | None:
        return self._normalization_stats

    def denormalize_action(self, action: Any) -> Any:
        """Actions [..., action_dim], array or tensor, in the recording's own form and units."""
        mode = self._normalize_mode if self._has_actions else None
        stats, rotation = self._normalization_stats, self._settings.transforms.rotation
        values = denormalize(as_array(action), self._action_space, stats, mode, rotation)
        return same_kind(action, values)

    def _set_up_vectors(self) -> None:
        settings = self._settings
        if settings.transforms.rotation and self._raw_actions(self._source.head) is None:
            raise ConfigError(
                "`transforms.rotation` needs a reader with raw actions, and this has none."
            )
        head = self._raw_vectors(self._source.head)
        self._raw_widths = {name: values.shape[1] for name, values in head.items()}
        self._raw_action_dim = self._raw_widths.get("action", self._raw_action_dim)
        self._build_spaces()

    def _set_up_statistics(
        self, info: dict[str, Any], find: Callable[[], statistics.Statistics]
    ) -> None:
        self._find_statistics = find
        self._normalization_stats = stats = self._load_stats(info)
        del self._find_statistics
        if self._found is None:
            if given := self._settings.normalization_stats_path:
                if self._normalize_mode and self._overrides("_load_stats"):
                    raise ConfigError(
                        f"{type(self).__name__} loads its own statistics, so it cannot use "
                        "`normalization_stats_path`. Remove that key."
                    )
                warn(f"{given} is not used, because nothing in this dataset is normalized.")
        elif stats and plain([stats, self._state_stats]) != plain(
            [self._found.action, self._found.state]
        ):
            self._write_deploy_normalizer_stats(stats)  # The file must hold what is in use.

    def _build_spaces(self) -> None:
        settings, action_width = self._settings, self._raw_action_dim
        state_width = self._raw_widths.get("state", self.STATE_DIM or action_width)
        action_mask = self.ACTION_DIM_MASK
        if action_mask is not None and settings.transforms.rotation:
            action_mask = settings.transforms.rotation.resize_mask(np.asarray(action_mask, bool))
        state_mask = self.PROPRIO_DIM_MASK
        if state_mask is None and np.shape(self.ACTION_DIM_MASK) == (state_width,):  # type: ignore[arg-type]
            state_mask = self.ACTION_DIM_MASK
        action_map, state_map = self._unify_maps()
        unify = settings.unify_action
        self._action_space = VectorSpace(
            "action", action_width, action_mask, unify, action_map if self._has_actions else None
        )
        state_map = action_map if state_map is None else state_map
        has_state = "state" in self._raw_widths or self._overrides("_proprio_20d")
        self._state_space = VectorSpace(
            "state", state_width, state_mask, unify, state_map if has_state else None
        )

    def _unify_maps(self) -> tuple[Any, Any]:
        return self._settings.unify_action_map, self._settings.unify_state_map

    @property
    def _has_actions(self) -> bool:
        return "action" in self._raw_widths or self._overrides("_action_20d")

    @property
    def _action_mode(self) -> str:
        return self._settings.action_mode or self.DEPLOY_ACTION_MODE or "joint"

    def _overrides(self, hook: str) -> bool:
        return sum(hook in vars(base) for base in type(self).__mro__) > 1

    def _rows_of(self, win: pd.DataFrame) -> Rows:
        return {name: np.stack(list(win[name])) for name in self._source.column_layouts}

    def _raw_vectors(self, rows: Rows) -> dict[str, np.ndarray]:
        rows = {name: rows[name].copy() for name in self._source.column_layouts}
        vectors = {"action": self._raw_actions(rows), "state": self._raw_states(rows)}
        if vectors["action"] is not None and (rotation := self._settings.transforms.rotation):
            vectors["action"] = rotation.forward(vectors["action"])
        return {name: values for name, values in vectors.items() if values is not None}

    def _checked_vectors(self, rows: Rows) -> dict[str, np.ndarray]:
        self._check_rows(rows)
        return self._raw_vectors(rows)

    def _summarized_vectors(self, rows: Rows) -> dict[str, np.ndarray]:
        return self._checked_vectors(rows)

    def _normalized(self, vectors: Rows) -> tuple[np.ndarray | None, np.ndarray | None]:
        mode, actions, states = self._normalize_mode, vectors.get("action"), vectors.get("state")
        state_stats = self._state_stats or self._normalization_stats
        if actions is not None:
            actions = apply_normalization(actions, self._normalization_stats, mode)
        if states is not None:
            states = apply_normalization(states[:1], state_stats, mode)
        return actions, states

    def _window_vectors(
        self, batch: RowBatch, win: pd.DataFrame | None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        actions, state = self._normalized(
            finite_vectors(self._source, batch, self._checked_vectors)
        )
        if win is not None and self._overrides("_action_20d"):
            actions = self._action_20d(win)
        if win is not None and self._overrides("_proprio_20d"):
            state = self._proprio_20d(win)
        return (
            None if actions is None else np.asarray(actions),
            None if state is None else np.asarray(state),
        )

    def _load_stats_file(self, mode: str) -> Stats:
        path = Path(self._source.folder.file(f"meta/{self.STATS_FILENAME}"))
        needed = MODE_FIELDS[mode] + MODE_FIELDS["min-max"] * self.STATS_STRICT_MINMAX
        widths = {self.STATS_DIM, self._raw_action_dim}
        stats = checked_block(read_document(path), str(path), needed, widths)
        self._set_stats_path(path)
        if self.DEPLOY_ACTION_MODE:
            self._write_deploy_normalizer_stats(stats)
        return stats

    def _own_keywords(self) -> list[tuple[str, Any]]:
        return sorted(item for item in self._keywords.items() if item[0] not in _GENERAL_KEYWORDS)

    def _describe_columns(self) -> dict[str, Any]:
        """Plain values that change whenever the raw vectors' meaning does."""
        probe = self._raw_vectors(self._source.head)
        hooks = digest(repr(plain([class_fingerprint(type(self)), self._own_keywords(), probe])))
        reader = {"reader": type(self).__name__, "columns": list(self._source.column_layouts)}
        return {"action": reader, "state": reader, "hooks": hooks}

    def _recipe(self) -> statistics.Recipe:
        columns, rotation = self._describe_columns(), self._settings.transforms.rotation
        if rotation:
            columns["action"] = columns["action"] | {"rotation": rotation.model_dump(mode="json")}
        rot6d_dims = {}
        if rotation and rotation.target == "rotation_6d":
            rot6d_dims["action"] = rotation.target_dims
        widths = {name: {width} for name, width in self._raw_widths.items()}
        widths = widths or {"action": {self._raw_action_dim, self.STATS_DIM}}
        return statistics.Recipe(self._action_mode, widths, rot6d_dims, columns)

    def _set_stats_path(self, path: Path) -> None:
        # A subclass may have made this a property.
        vars(self)["normalization_stats_path"] = str(path)


def pooled_statistics(readers: Sequence[VectorHooks]) -> statistics.Statistics:
    """One set of statistics for the readers: the named file's, or their training rows'."""
    first = readers[0]
    mode, given = str(first._normalize_mode), first._settings.normalization_stats_path
    parts = [
        statistics.TrainingRows(reader._source, reader._training, reader._summarized_vectors)
        for reader in readers
    ]
    if given is None:
        found = statistics.computed_statistics(first._recipe(), parts, mode)
    else:
        found = statistics.given_statistics(given, first._recipe(), parts, mode)
    for name, block in (("action", found.action), ("state", found.state)):
        if block and (flat := flat_dimensions(block, mode)):
            warn(
                f"{first._name}: these {name} dimensions are constant or nearly so, and carry "
                f"little after {mode} normalization: {listing(flat, limit=80)}."
            )
    return found
