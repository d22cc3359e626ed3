"""Number staged episodes, and lay them out as a dataset."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from openwam.convert import statistics
from openwam.convert.data_files import add_quantiles, plan_data, write_data
from openwam.convert.episode import Output, Recording
from openwam.convert.metadata import EpisodeTableWriter, describe, write_json, write_tasks
from openwam.convert.staging import BOOKKEEPING, Staged
from openwam.convert.statistics import Statistics
from openwam.convert.video_files import plan_videos, write_video
from openwam.errors import DataError
from openwam.executors import Executor, Failure


def assemble(
    root: Path,
    episodes: Sequence[Staged],
    recordings: Sequence[Recording],
    output: Output,
    executor: Executor,
) -> dict[str, Any]:
    """Write the dataset to the new folder `root`. Returns the content of its info.json."""
    (root / "meta").mkdir(parents=True)
    used = dict.fromkeys(text for episode in episodes for text in episode.tasks)
    known = set(output.tasks)
    tasks = [*output.tasks, *(text for text in used if text not in known)]
    task_numbers = {text: number for number, text in reversed(list(enumerate(tasks)))}
    info = describe(episodes, len(tasks), output)
    cameras = episodes[0].clips
    columns = [name for name in info["features"] if name not in {*cameras, *BOOKKEEPING}]

    plans = [plan_videos(episodes, camera, output) for camera in cameras]
    video_jobs = [job for jobs, _ in plans for job in jobs]
    data_jobs = plan_data(episodes, task_numbers, output)
    table = EpisodeTableWriter(root, output.format, episodes, [places for _, places in plans])
    totals: dict[str, Statistics] = {}
    nbytes = sum(job.nbytes for job in video_jobs) + sum(job.nbytes for job in data_jobs)
    with tqdm(total=nbytes, desc="Writing", unit="B", unit_scale=True, delay=1) as progress:

        def run(function: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
            for job, result in zip(jobs, executor.map(function, jobs), strict=True):
                if isinstance(result, Failure):
                    raise DataError(f"A file of the dataset could not be written: {result.cause}")
                progress.update(job.nbytes)
                yield job, result

        list(run(partial(write_video, root, output.fps), video_jobs))
        write = partial(write_data, root, output.format, output.fps, columns)
        for job, blocks in run(write, data_jobs):
            table.add(job, blocks)
            for name, block in (pair for episode in blocks for pair in episode.items()):
                totals[name] = statistics.merged(totals[name], block) if name in totals else block

    add_quantiles(totals, episodes)
    write_json(root / "meta/stats.json", {k: statistics.to_json(v) for k, v in totals.items()})
    write_tasks(root, tasks, output.format)
    if output.finish:
        info |= output.finish(root, recordings)
    write_json(root / "meta/info.json", info)
    for path in filter(Path.is_file, root.rglob("*")):  # Or a power cut could leave them empty.
        with path.open("rb") as file:
            os.fsync(file.fileno())
    return info
