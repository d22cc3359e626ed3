"""The statistics of a RobotVideoDataset: given, found beside the data, or computed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from openwam.dataloader.processors import BaseProcessor, read_dataset_stats
from openwam.dataloader.processors.action_transforms import ACTION_TRANSFORMS
from openwam.dataloader.processors.dataset_stats import FILE_NAME
from openwam.dataloader.processors.window_stats import window_statistics
from openwam.dataloader.robot_video.recording import Recording, Vectors
from openwam.dataloader.robot_video.settings import RobotVideoSettings
from openwam.errors import ConfigError
from openwam.sources.source import RowBatch, gathered
from openwam.stats.store import Document, digest, find_or_create

_TASK_ROWS = 131_072


def dataset_statistics(
    recordings: Sequence[Recording], processor: BaseProcessor, settings: RobotVideoSettings
) -> tuple[Path | None, Document]:
    """The content of dataset_stats.json, and its file if it has one."""
    if name := settings.pretrained_norm_stats:
        return Path(name).expanduser().absolute(), read_dataset_stats(name)
    recordings = [recording for recording in recordings if len(recording.training)]
    if not recordings:
        raise ConfigError(
            "There are no training episodes to take statistics from. Set `pretrained_norm_stats`."
        )
    compute = partial(_compute, recordings, processor, settings)
    steps = processor.action_state_transforms
    # A saved file must not outlive a change to the user's code or table, which cannot be seen.
    if (
        any(type(step) not in ACTION_TRANSFORMS for step in steps)
        or type(processor).transformed is not BaseProcessor.transformed
        or any(recording.table is not None for recording in recordings)
    ):
        return None, compute()
    meaning: list[Any] = [
        settings.shape_meta.model_dump(exclude={"images"}),
        [[type(step).__name__, vars(step)] for step in steps],
        [settings.num_frames, settings.global_sample_stride],
    ]
    provenance = {
        "recipe": digest(meaning),
        "episodes": digest([part.source.numbers[part.training].tolist() for part in recordings]),
        "files": digest([part.source.file_stamps(part.training) for part in recordings]),
    }
    folder = recordings[0].source.folder
    return find_or_create(folder, provenance, compute, FILE_NAME, "pretrained_norm_stats")


def _compute(
    recordings: Sequence[Recording], processor: BaseProcessor, settings: RobotVideoSettings
) -> Document:
    lengths = np.concatenate([part.source.lengths[part.training] for part in recordings])

    def read(part: Recording, blocks: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, Vectors]]:
        for batch in _whole_episodes(chain.from_iterable(map(part.scan, blocks))):
            yield part.lengths_of(batch), part.vectors_of(batch)

    readers = (partial(read, part, blocks) for part in recordings for blocks in _tasks(part))
    total, stride = int(lengths.sum()), settings.global_sample_stride
    with tqdm(total=total, desc="Statistics", unit=" rows", unit_scale=True, delay=2) as bar:
        return window_statistics(
            processor, readers, lengths, settings.num_frames, stride, bar.update
        )


def _tasks(recording: Recording) -> Iterator[list[np.ndarray]]:
    source = recording.source
    return gathered(source.blocks(np.sort(recording.training)), source.lengths, _TASK_ROWS)


def _whole_episodes(batches: Iterable[RowBatch]) -> Iterator[RowBatch]:
    """The same rows in larger batches, each of which ends with an episode."""
    pending, rows = list[RowBatch](), 0
    for batch in batches:
        if rows >= _TASK_ROWS and (starts := np.flatnonzero(batch.steps == 0)).size:
            yield RowBatch.joined([*pending, batch.where(slice(starts[0]))])
            batch, pending, rows = batch.where(slice(starts[0], None)), [], 0
        pending.append(batch)
        rows += len(batch.steps)
    if pending:
        yield RowBatch.joined(pending)
