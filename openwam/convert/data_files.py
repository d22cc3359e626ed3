"""A dataset's parquet files: the episodes' rows, numbered, with their statistics."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from openwam.convert import statistics
from openwam.convert.episode import Output
from openwam.convert.layout import DATA_PATHS, MAX_DATA_MB, pointers
from openwam.convert.staging import BOOKKEEPING, CLOCK, Staged
from openwam.convert.statistics import Statistics
from openwam.sources.parquet import numeric_layout, to_numpy
from openwam.stats.summary import summarize

_MAX_EPISODES = 1000
_MAX_QUANTILE_WIDTH = 256  # Exact quantiles hold a fiftieth of a column in memory.
_QUANTILE_BATCH_BYTES = 8 * 2**20


@dataclass
class DataJob:
    """One file to write."""

    number: int
    first_episode: int
    first_row: int
    episodes: list[Staged] = field(default_factory=list)
    task_numbers: list[list[int]] = field(default_factory=list)  # Of each episode's `tasks`.
    nbytes: int = 0


def plan_data(
    episodes: Sequence[Staged], task_numbers: Mapping[str, int], output: Output
) -> list[DataJob]:
    jobs: list[DataJob] = []
    row, most = 0, _MAX_EPISODES if output.format == "v3.0" else 1
    for number, episode in enumerate(episodes):
        if (
            not jobs
            or len(jobs[-1].episodes) == most
            or jobs[-1].nbytes + episode.nbytes > MAX_DATA_MB * 2**20
        ):
            jobs.append(DataJob(len(jobs), number, row))
        jobs[-1].episodes.append(episode)
        jobs[-1].task_numbers.append([task_numbers[text] for text in episode.tasks])
        jobs[-1].nbytes += episode.nbytes
        row += episode.length
    return jobs


def write_data(
    root: Path, version: str, fps: float, columns: Sequence[str], job: DataJob
) -> list[dict[str, Statistics]]:
    """Writes a row group for each episode. Returns each one's statistics."""
    path = root / DATA_PATHS[version].format(**pointers(job.number))
    path.parent.mkdir(parents=True, exist_ok=True)
    results, first_row = [], job.first_row
    with ExitStack() as stack:
        for at, episode in enumerate(job.episodes):
            staged, steps = episode.rows(), np.arange(episode.length)
            numbers = {
                "timestamp": steps / fps,
                "frame_index": steps,
                "episode_index": np.full_like(steps, job.first_episode + at),
                "index": first_row + steps,
                "task_index": np.take(job.task_numbers[at], staged["task_index"].to_numpy()),
            }
            numbers = {name: numbers[name].astype(dtype) for name, dtype in BOOKKEEPING.items()}
            table = pa.table({name: staged[name] for name in columns} | numbers)
            if not at:
                file = stack.enter_context(
                    pq.ParquetWriter(
                        path, table.schema, use_dictionary=False, write_page_checksum=True
                    )
                )
            file.write_table(table, row_group_size=episode.length)
            arrays = _numeric(staged, columns) | numbers
            cameras = episode.description()["statistics"]
            results.append(
                {name: statistics.of_rows(values) for name, values in arrays.items()}
                | {name: statistics.from_json(block) for name, block in cameras.items() if block}
            )
            first_row += episode.length
    return results


def add_quantiles(totals: Mapping[str, Statistics], episodes: Sequence[Staged]) -> None:
    """Add the exact 1% and 99% quantiles of the narrow, finite float columns."""
    rows = episodes[0].rows()
    widths = {
        name: values[0].size
        for name, values in _numeric(rows, rows.column_names).items()
        if name != CLOCK
        and values.dtype.kind == "f"
        and values[0].size <= _MAX_QUANTILE_WIDTH
        and np.isfinite(totals[name]["std"]).all()
    }

    def read(batch: Sequence[Staged]) -> Iterator[dict[str, np.ndarray]]:
        parts = [_numeric(episode.rows(), list(widths)) for episode in batch]
        yield {
            name: np.concatenate([part[name] for part in parts]).reshape(-1, width)
            for name, width in widths.items()
        }

    count = sum(episode.length for episode in episodes)
    size = max(1, _QUANTILE_BATCH_BYTES * len(episodes) // (4 * count * sum(widths.values()) + 1))
    tasks = (partial(read, episodes[at : at + size]) for at in range(0, len(episodes), size))
    for name, block in summarize(tasks, count, widths).items():
        shape = totals[name]["mean"].shape
        totals[name].update({key: block[key].reshape(shape) for key in ("q01", "q99")})


def _numeric(rows: pa.Table, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of the columns that were given as arrays of numbers."""
    arrays = {}
    for name in names:
        cells = rows[name].chunk(0)
        is_regular = not (pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type))
        if is_regular and not cells.null_count and (layout := numeric_layout(cells)) is not None:
            arrays[name] = to_numpy(cells, layout)
    return arrays
