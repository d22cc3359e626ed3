"""Reading every row of a source: bad cells, non-finite values and constant dimensions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from openwam.dataloader.utils.normalization import flat_dimensions
from openwam.doctor.findings import Finding, Notebook
from openwam.doctor.work import Effort, sift
from openwam.errors import listing
from openwam.sources.source import RowBatch, Rows, Source, finite_vectors
from openwam.stats.summary import Block, Summary

_MAX_SUMMARIZED_WIDTH = 1024  # Wider columns are point clouds and the like.
_GROUP_ROWS = 32_768

Vectors = Callable[[Rows], Mapping[str, np.ndarray]]


@dataclass
class RowResult:
    findings: list[Finding]
    summaries: dict[str, Summary]
    rows: int = 0  # Those that the summaries cover.
    prompts: dict[int, list[str]] = field(default_factory=dict)  # By episode.

    def statistics(self, total_rows: int) -> dict[str, Block]:
        summaries = self.summaries if self.rows else {}
        return {name: part.result(total_rows - self.rows) for name, part in summaries.items()}


@dataclass(frozen=True)
class RowCheck:
    source: Source
    notebook: Notebook
    columns: Sequence[str]  # Those of the source's that are more than bookkeeping.
    file: Callable[[int], str]
    vectors: Vectors | None  # The reader's own checks and conversions.
    check_episode: Callable[[Notebook, int, Rows], list[str]]  # Gives the episode's prompts.

    def run(self, episodes: np.ndarray, effort: Effort) -> tuple[dict[str, Block], RowResult]:
        """The statistics of each column over the sound episodes, and what else was learnt."""
        total_rows = int(self.source.lengths[episodes].sum())
        whole, groups = self._empty(total_rows), list(self._groups(episodes))
        check, blame = partial(self._check, total_rows), partial(self._blame, self.notebook)
        for part in effort.spread(check, groups, "Rows", partial(blame, "damaged-rows")):
            self.notebook.findings += part.findings
            whole.rows += part.rows
            whole.prompts |= part.prompts
            for name, summary in part.summaries.items():
                whole.summaries[name].merge(summary)
        return whole.statistics(total_rows), whole

    def _groups(self, episodes: np.ndarray) -> Iterator[np.ndarray]:
        """Small blocks are joined, because each group costs a set of summaries."""
        blocks = self.source.blocks(episodes)
        rows = np.cumsum([self.source.lengths[block].sum() for block in blocks]) // _GROUP_ROWS
        for group in np.split(np.arange(len(blocks)), np.flatnonzero(np.diff(rows)) + 1):
            if len(group):
                yield np.concatenate([blocks[at] for at in group])

    def _empty(self, total_rows: int) -> RowResult:
        widths = {name: math.prod(self.source.column_layouts[name].shape) for name in self.columns}
        kept = {name: n for name, n in widths.items() if 0 < n <= _MAX_SUMMARIZED_WIDTH}
        return RowResult([], {name: Summary(total_rows, width) for name, width in kept.items()})

    def _check(self, total_rows: int, group: np.ndarray) -> RowResult:
        notebook, result = self.notebook.blank(), self._empty(total_rows)
        for block in self.source.blocks(group):
            for batch in sift(self._read, block, partial(self._blame, notebook, "damaged-rows")):
                sound = self._check_batch(notebook, batch, result.prompts)
                result.rows += len(sound.steps)
                for name, summary in result.summaries.items():
                    if len(sound.steps):
                        summary.add(sound.columns[name].reshape(len(sound.steps), -1))
        result.findings = notebook.findings
        return result

    def _read(self, block: np.ndarray) -> RowBatch:
        parts = list(self.source.scan(block))
        return RowBatch(
            np.concatenate([part.episodes for part in parts]),
            np.concatenate([part.steps for part in parts]),
            {
                name: np.concatenate([part.columns[name] for part in parts])
                for name in self.source.column_layouts
            },
        )

    def _check_batch(
        self, notebook: Notebook, batch: RowBatch, prompts: dict[int, list[str]]
    ) -> RowBatch:
        """The rows of the episodes whose values pass."""
        firsts = np.flatnonzero(batch.steps == 0)
        bounds, episodes = np.append(firsts, len(batch.steps)), batch.episodes[firsts]

        def check_values(places: np.ndarray) -> np.ndarray:
            part = batch.where(slice(bounds[places[0]], bounds[places[-1] + 1]))
            finite_vectors(self.source, part, _as_matrices)
            if self.vectors:
                finite_vectors(self.source, part, self.vectors)
            return places

        def blame(place: int, error: object) -> None:
            self._blame(notebook, "bad-values", episodes[place], error)

        is_sound = np.zeros(len(episodes), bool)
        for places in sift(check_values, np.arange(len(episodes)), blame):
            is_sound[places] = True
        for place in np.flatnonzero(is_sound):
            rows, episode = batch.where(slice(*bounds[place : place + 2])), int(episodes[place])
            prompts[episode] = self.check_episode(notebook, episode, rows.columns)
        return batch if is_sound.all() else batch.where(is_sound.repeat(np.diff(bounds)))

    def _blame(self, notebook: Notebook, check: str, episode: int, problem: object) -> None:
        notebook.add(check, problem, self.file(episode), [episode])


def _as_matrices(rows: Rows) -> Rows:
    return {name: values.reshape(len(values), -1) for name, values in rows.items()}


def report_constants(notebook: Notebook, column: str, block: Block, names: Sequence[str]) -> None:
    width, flat = len(block["min"]), flat_dimensions(block, "min-max")
    labels = [f"{at} ({names[at]})" if len(names) == width else at for at in flat]
    if flat:
        notebook.add(
            "constant-dimensions",
            f"{len(flat)} of the {width} dimensions of {column!r} are constant or nearly so: "
            f"{listing(labels, limit=80)}.",
        )
