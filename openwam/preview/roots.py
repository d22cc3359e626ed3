"""What a preview needs of one folder of episodes, beyond its samples. No video is decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from openwam.dataloader.bases.episode_reader import EpisodeReader
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.dataloader.robot_video.recording import Recording
from openwam.dataloader.windows import Window, Windows
from openwam.preview.clips import Masked
from openwam.preview.names import reader_names, tensor_names
from openwam.sources.lerobot import LeRobotSource
from openwam.sources.source import Source
from openwam.text.prompts import templated


@dataclass(frozen=True)
class Reading:
    """A window's prompt, and its action and state in the sample's slots."""

    prompt: str
    after: dict[str, Masked]
    before: dict[str, Masked]  # Normalization, that is. It lacks what a reader does not tell.


@dataclass(frozen=True)
class Root:
    path: str
    fps: float
    windows: Windows
    numbers: np.ndarray  # Of the episodes in the split.
    lengths: np.ndarray
    cameras: list[str]
    rows_per_step: int
    steps_per_frame: int
    normalization: str | None
    names: Callable[[str], dict[int, str]]  # From "action" or "state" to each slot's name.
    read: Callable[[Window], Reading]


def roots_of(dataset: Any) -> list[Root]:
    """In the order of their samples. Empty for a dataset that is not built on this package's."""
    if isinstance(dataset, RobotVideoDataset):
        pairs = zip(dataset._recordings, dataset.frame_caches, strict=True)
        return [_tensor_root(dataset, recording, frames) for recording, frames in pairs]
    readers = dataset.datasets if isinstance(dataset, MultiReader) else [dataset]
    roots = [_reader_root(reader) for reader in readers if isinstance(reader, EpisodeReader)]
    # A subclass may number its samples in its own way.
    return roots if sum(len(root.windows) for root in roots) == len(dataset) else []


def _reader_root(reader: EpisodeReader) -> Root:
    _expect_few_reads(reader._source, reader._windows)
    return Root(
        path=str(reader._source.folder.root),
        fps=reader.fps,
        windows=reader._windows,
        numbers=reader._source.numbers[reader._selection.episodes],
        lengths=reader._selection.lengths,
        cameras=_cameras(reader._frames),
        rows_per_step=1,
        steps_per_frame=reader._settings.video_stride,
        normalization=reader._normalize_mode,
        names=partial(reader_names, reader),
        read=partial(_read_canonical, reader),
    )


def _read_canonical(reader: Any, window: Window) -> Reading:
    content, episode = reader._read_window(window), int(reader._selection.episodes[window.entry])
    raw = reader._raw_vectors(reader._source.rows(episode, window.steps))
    if getattr(reader, "ACTIONS_ARE_NEXT_STATES", False):
        raw["action"] = raw["action"][1:]
    reading = Reading(reader._sample_prompt(content.prompt), {}, {})
    for vector, hook, space, rows, steps in (
        (
            "action",
            "_action_20d",
            reader._action_space,
            content.actions,
            reader._settings.num_frames - 1,
        ),
        ("state", "_proprio_20d", reader._state_space, content.state, 1),
    ):
        reading.after[vector] = Masked(*space.pack(rows, steps))
        if rows is not None and vector in raw and not reader._overrides(hook):
            reading.before[vector] = Masked(*space.pack(raw[vector][: len(rows)], steps))
    return reading


def _tensor_root(dataset: RobotVideoDataset, recording: Recording, frames: FrameCache) -> Root:
    _expect_few_reads(recording.source, recording.windows)
    settings, modes = dataset._settings, dataset.processor._modes.values()
    words = (mode if isinstance(mode, str) else "{:g}/{:g}".format(*mode) for mode in modes)
    return Root(
        path=str(recording.root.folder.root),
        fps=dataset.fps,
        windows=recording.windows,
        numbers=recording.source.numbers[recording.episodes],
        lengths=recording.source.lengths[recording.episodes],
        cameras=_cameras(frames),
        rows_per_step=settings.global_sample_stride,
        steps_per_frame=settings.action_video_freq_ratio,
        normalization=", ".join(dict.fromkeys(words)),
        names=partial(tensor_names, recording, settings.shape_meta),
        read=partial(_read_tensor, dataset, recording),
    )


def _read_tensor(dataset: RobotVideoDataset, recording: Recording, window: Window) -> Reading:
    settings, processor = dataset._settings, dataset.processor
    episode = int(recording.episodes[window.entry])
    steps = np.array(window.steps[:: settings.global_sample_stride][: settings.num_frames - 1])
    batch = processor.transformed(
        {
            vector: {key: torch.tensor(rows) for key, rows in parts.items()}
            for vector, parts in recording.vectors(episode, steps).items()
        }
    )
    after, before = (
        {
            vector: Masked.real(np.hstack([stage[vector][key].numpy() for key in columns]))
            for vector, columns in recording.columns.items()
        }
        for stage in (processor.normalizer.forward(batch), batch)
    )
    task = settings.override_instruction
    task = task or processor.instructions(recording.task(episode, window.steps.start))[0]
    return Reading(templated(task), after, before)


def _expect_few_reads(source: Source, windows: Windows) -> None:
    if isinstance(source, LeRobotSource) and len(windows):
        source.expect_few_reads()


def _cameras(frames: FrameCache) -> list[str]:
    return [camera.name for camera, _ in frames._canvas._places]
