"""The statistics of a RobotVideoDataset: given, found beside the data, or computed."""

from collections.abc import Sequence
from functools import partial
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
from openwam.stats.store import Document, digest, find_or_create

_TASK_ROWS = 65_536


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

    def read(recording: Recording, episodes: np.ndarray) -> tuple[np.ndarray, Vectors]:
        lengths = recording.source.lengths[episodes]
        parts = list(map(recording.vectors, episodes, map(np.arange, lengths)))
        bar.update(int(lengths.sum()))
        return lengths, {
            vector: {key: np.concatenate([part[vector][key] for part in parts]) for key in keys}
            for vector, keys in recording.columns.items()
        }

    readers = (partial(read, part, group) for part in recordings for group in _groups(part))
    total, stride = int(lengths.sum()), settings.global_sample_stride
    with tqdm(total=total, desc="Statistics", unit=" rows", unit_scale=True, delay=2) as bar:
        return window_statistics(processor, readers, lengths, settings.num_frames, stride)


def _groups(recording: Recording) -> list[np.ndarray]:
    episodes = np.sort(recording.training)
    tasks = np.cumsum(recording.source.lengths[episodes]) // _TASK_ROWS
    return np.split(episodes, np.flatnonzero(np.diff(tasks)) + 1)
