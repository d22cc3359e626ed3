"""The statistics of a reader's training rows: found, computed or given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from openwam.dataloader.bases.lerobot_episodes import Selection
from openwam.dataloader.utils.normalization import MODE_FIELDS, pin_rot6d_identity
from openwam.errors import ConfigError, MissingFileError, listing, warn
from openwam.sources.source import Rows, Source, finite_vectors, gathered
from openwam.stats.store import (
    PROVENANCE,
    Document,
    checked_block,
    digest,
    find_or_create,
    read_document,
)
from openwam.stats.summary import Block, Task, summarize

_TASK_ROWS = 32_768


@dataclass(frozen=True)
class Statistics:
    path: Path
    action: Block | None
    state: Block | None


@dataclass(frozen=True)
class Recipe:
    """What statistics describe: how a reader turns rows into raw vectors."""

    action_mode: str
    widths: Mapping[str, set[int]]  # The widths that "action" and "state" statistics may have.
    rot6d_dims: Mapping[str, Sequence[int]]  # Of each vector: normalization leaves them alone.
    columns: Mapping[str, Any]  # Plain values that change whenever the vectors' meaning does.
    older_modes: Sequence[str] = ()  # What other people's files may call the action mode.


def block_name(action_mode: str, vector: str) -> str:
    return action_mode if vector == "action" else f"{action_mode}_state"


@dataclass(frozen=True)
class TrainingRows:
    """One root's share of the rows."""

    source: Source
    selection: Selection
    vectors: Callable[[Rows], Mapping[str, np.ndarray]]

    @property
    def spans(self) -> list[list[int]]:
        chosen = self.selection
        return np.stack([self.source.numbers[chosen.episodes], chosen.starts, chosen.ends]).tolist()

    @property
    def count(self) -> int:
        return int(self.selection.lengths.sum() if self._is_whole else self._used_rows().sum())

    def tasks(self) -> Iterator[Task]:
        used = None if self._is_whole else self._used_rows()
        blocks = self.source.blocks(np.unique(self.selection.episodes))
        for run in gathered(blocks, self.source.lengths, _TASK_ROWS):
            yield partial(self._read, run, used)

    @property
    def _is_whole(self) -> bool:
        chosen = self.selection
        is_distinct = len(np.unique(chosen.episodes)) == len(chosen)
        return is_distinct and np.array_equal(chosen.lengths, self.source.lengths[chosen.episodes])

    @cached_property
    def _first_rows(self) -> np.ndarray:
        return np.cumsum(self.source.lengths) - self.source.lengths

    def _used_rows(self) -> np.ndarray:
        chosen, used = self.selection, np.zeros(self.source.lengths.sum(), bool)
        for first, start, end in zip(
            self._first_rows[chosen.episodes], chosen.starts, chosen.ends, strict=True
        ):
            used[first + start : first + end] = True
        return used

    def _read(
        self, blocks: list[np.ndarray], used: np.ndarray | None
    ) -> Iterator[Mapping[str, np.ndarray]]:
        for block in blocks:
            for batch in self.source.scan(block):
                if used is not None:
                    batch = batch.where(used[self._first_rows[batch.episodes] + batch.steps])
                if len(batch.steps):
                    yield finite_vectors(self.source, batch, self.vectors)


def computed_statistics(recipe: Recipe, parts: Sequence[TrainingRows], mode: str) -> Statistics:
    """Statistics pooled over `parts`, kept with the first of them."""
    total = sum(part.count for part in parts)
    folder = parts[0].source.folder
    if not total:
        raise ConfigError(f"{folder.root} has no training episodes to take statistics from.")

    def compute() -> Document:
        with tqdm(total=total, desc="Statistics", unit=" rows", unit_scale=True, delay=2) as bar:
            tasks = (task for part in parts for task in part.tasks())
            widths = {vector: max(allowed) for vector, allowed in recipe.widths.items()}
            blocks = summarize(tasks, total, widths, bar.update)
        for vector, dims in recipe.rot6d_dims.items():
            pin_rot6d_identity(blocks[vector], dims)
        named = {block_name(recipe.action_mode, vector): block for vector, block in blocks.items()}
        return named | {"num_timesteps": total}

    return _statistics(*find_or_create(folder, _provenance(recipe, parts), compute), recipe, mode)


def _provenance(recipe: Recipe, parts: Sequence[TrainingRows]) -> dict[str, Any]:
    return {
        "action_mode": recipe.action_mode,
        "columns": recipe.columns,
        "episodes": digest([part.spans for part in parts]),
        "files": digest([part.source.file_stamps(part.selection.episodes) for part in parts]),
    }


def given_statistics(
    name: str, recipe: Recipe, parts: Sequence[TrainingRows], mode: str
) -> Statistics:
    """The file that `normalization_stats_path` names."""
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise MissingFileError(
            f"`normalization_stats_path` is {path}, which does not exist. Correct it, or create "
            "the file with `openwam stats CONFIG`."
        )
    document = read_document(path)
    match document.get(PROVENANCE):
        case {"columns": dict(columns), "episodes": episodes, "files": files}:
            for vector in recipe.widths.keys() & columns.keys() & recipe.columns.keys():
                if columns[vector] != recipe.columns[vector]:
                    raise ConfigError(
                        f"{path} describes the {vector} {columns[vector]}, but this config reads "
                        f"{recipe.columns[vector]}. Remove `normalization_stats_path`, or use the "
                        "same columns."
                    )
            current = _provenance(recipe, parts)
            if episodes != current["episodes"]:
                warn(f"{path} was computed from other episodes than this config trains on.")
            elif (files, columns.get("hooks")) != (current["files"], recipe.columns.get("hooks")):
                warn(
                    f"The data files or the reader have changed, or been copied, since {path} was "
                    "computed. For current statistics, remove `normalization_stats_path`."
                )
    return _statistics(path, document, recipe, mode)


def _statistics(path: Path, document: Document, recipe: Recipe, mode: str) -> Statistics:
    blocks = {}
    for vector, widths in recipe.widths.items():
        # In other people's files, one block may serve both vectors, or be the whole file.
        names = [block_name(name, vector) for name in (recipe.action_mode, *recipe.older_modes)]
        names += [recipe.action_mode] * (PROVENANCE not in document)
        name = next((name for name in names if name in document), None)
        if name is None and MODE_FIELDS[mode][0] not in document:
            raise ConfigError(
                f"{path} has no block {names[0]!r}; it has: {listing(document)}. "
                "Set `action_mode` to match, or use another file."
            )
        block = document[name] if name else document
        blocks[vector] = checked_block(block, f"{path} ({vector})", MODE_FIELDS[mode], widths)
    return Statistics(path, blocks.get("action"), blocks.get("state"))
