"""Canonical samples from windows over episodes, whatever stores them."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.canvas import Canvas
from openwam.dataloader.handoff import new_sample
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN
from openwam.dataloader.transforms.augmentation import clip_rng
from openwam.dataloader.vector_space import VectorSpace
from openwam.dataloader.windows import Window, Windows
from openwam.errors import DataError


@dataclass(frozen=True)
class WindowContent:
    """What a reader knows of one window. The rows are normalized, at the reader's own width."""

    episode: int  # Its position in the source.
    episode_index: int
    prompt: str
    actions: np.ndarray | None  # Only the supervised steps.
    state: np.ndarray | None


class Epoch:
    """A counter that workers see change, whether forked, spawned or persistent."""

    def __init__(self) -> None:
        self._shared = torch.zeros((), dtype=torch.int64).share_memory_()

    def get(self) -> int:
        return int(self._shared)

    def set(self, epoch: int) -> None:
        if epoch < 0:
            raise ValueError(f"The epoch is {epoch}; epochs count from 0.")
        self._shared.fill_(epoch)


class WindowDataset(BaseDataset):
    """Padding, masks, unified slots and augmentation. A subclass sets the annotated attributes."""

    split: str
    _settings: ReaderSettings
    _windows: Windows
    _canvas: Canvas
    _action_space: VectorSpace
    _state_space: VectorSpace
    _epoch: Epoch
    _name: str
    _first_index = 0  # Of this dataset's samples, within the one that it is part of.

    @abstractmethod
    def _read_window(self, window: Window) -> WindowContent: ...

    # Not plain properties: a subclass may assign to these.
    @cached_property
    def action_dim(self) -> int:
        return self._action_space.width

    @cached_property
    def state_dim(self) -> int:
        return self._state_space.width

    @cached_property
    def num_video_frames(self) -> int:
        return len(self._video_offsets)

    @property
    def _video_offsets(self) -> range:
        return range(0, self._settings.num_frames, self._settings.video_stride)

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, to draw new augmentations."""
        self._epoch.set(epoch)

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        window = self._windows[index]
        settings, steps, content = self._settings, window.steps, self._read_window(window)
        action, action_mask = self._action_space.pack(content.actions, settings.num_frames - 1)
        proprio, proprio_mask = self._state_space.pack(content.state, 1)
        if not (np.isfinite(action).all() and np.isfinite(proprio).all()):
            raise DataError(
                f"{self._name}, episode {content.episode_index}: the action or state from step "
                f"{steps.start} on is not finite. Repair the episode or leave it out of `episodes`."
            )

        video_steps = [min(steps.start + offset, steps[-1]) for offset in self._video_offsets]
        clip = self._canvas.read(content.episode, video_steps)
        if self.split == TRAIN and (augmentations := settings.augmentations):
            rng = clip_rng(settings.seed, self._epoch.get(), self._first_index + index % len(self))
            for augmentation in augmentations:
                augmentation.apply([tile.of(clip.pixels) for tile in clip.tiles], rng)

        sample = new_sample(clip.pixels)
        sample |= {
            "first_frame_image": sample["video"][:1],
            "vace_video": None,
            "prompt": content.prompt,
            "action": torch.from_numpy(action),
            "action_mask": torch.from_numpy(action_mask),
            "proprio": torch.from_numpy(proprio),
            "proprio_mask": torch.from_numpy(proprio_mask),
            "video_mask": torch.from_numpy(np.array(self._video_offsets) < len(steps)),
            "episode_index": content.episode_index,
            "start_frame": steps.start,
        }
        if settings.black_fill_failed_cameras:
            sample["black_filled_cameras"] = clip.black_filled
        return sample
