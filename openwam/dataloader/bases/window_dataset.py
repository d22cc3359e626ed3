"""Canonical samples from windows over episodes, whatever stores them."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.frame_cache import FrameCache, empty_clip
from openwam.dataloader.handoff import new_sample
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN
from openwam.dataloader.transforms.augmentation import clip_rng
from openwam.dataloader.vector_space import VectorSpace
from openwam.dataloader.visit import current_visit
from openwam.dataloader.windows import Window, Windows
from openwam.errors import DataError
from openwam.stats.store import digest
from openwam.text.cache import TextCache, open_text_cache
from openwam.text.prompts import PREFIX, templated


@dataclass(frozen=True)
class WindowContent:
    """What a reader knows of one window. The rows are normalized, at the reader's own width."""

    episode_index: int
    prompt: str
    actions: np.ndarray | None  # Only the supervised steps.
    state: np.ndarray | None


class Epoch:
    """A counter that workers see change, whether forked, spawned or persistent."""

    def __init__(self) -> None:
        self._shared = torch.zeros((), dtype=torch.int64).share_memory_()

    def get(self) -> int:
        epoch = current_visit().epoch
        return int(self._shared) if epoch is None else epoch

    def set(self, epoch: int) -> None:
        if epoch < 0:
            raise ValueError(f"The epoch is {epoch}; epochs count from 0.")
        self._shared.fill_(epoch)


class WindowDataset(BaseDataset):
    """Padding, masks, unified slots and augmentation. A subclass sets the annotated attributes."""

    split: str
    _settings: ReaderSettings
    _windows: Windows
    _frames: FrameCache
    _action_space: VectorSpace
    _state_space: VectorSpace
    _epoch: Epoch
    _name: str
    _first_index = 0  # Of this dataset's samples, within the one that it is part of.
    _text: TextCache | None = None

    @abstractmethod
    def _read_window(self, window: Window) -> WindowContent: ...

    @abstractmethod
    def _identity(self) -> list:
        """JSON values that tell these episodes from others, wherever the files are moved."""

    @cached_property
    def fingerprint(self) -> str:
        """Equal for datasets in which each index stands for the same window."""
        return digest([self._identity(), self._windows.layout, self._settings.num_frames])

    # Not plain properties: a subclass may assign to these.
    @cached_property
    def action_dim(self) -> int:
        return self._action_space.width

    @cached_property
    def state_dim(self) -> int:
        return self._state_space.width

    @cached_property
    def num_video_frames(self) -> int:
        return len(self._settings.video_offsets)

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, to draw new augmentations."""
        self._epoch.set(epoch)

    def prompts(self) -> Iterator[str]:
        """Every prompt that `_read_window` can give. Override it if they are known sooner."""
        return (self._read_window(self._windows[index]).prompt for index in range(len(self)))

    def _sample_prompts(self) -> Iterator[str]:
        return map(self._sample_prompt, self.prompts())

    def _sample_prompt(self, prompt: str) -> str:
        return templated(prompt.removeprefix(PREFIX)) if self._settings.templated_prompt else prompt

    def _set_up_text(self) -> None:
        self._text = open_text_cache(self._settings, self._sample_prompts)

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

        visit, offsets = current_visit(), settings.video_offsets
        video_steps = [min(steps.start + offset, steps[-1]) for offset in offsets]
        clip = self._frames.read(window.entry, video_steps, visit.new_clip or empty_clip)
        if self.split == TRAIN and (augmentations := settings.augmentations):
            draw = self._first_index + int(index) % len(self) + (visit.repeat << 48)
            rng = clip_rng(settings.seed, self._epoch.get(), draw)
            for augmentation in augmentations:
                augmentation.apply_to_tiles(clip.pixels, clip.tiles, rng)

        sample: dict[str, Any] = {"video": clip.pixels}
        if visit.new_clip is None:
            sample = new_sample(clip.pixels, visit.is_sent_as_is)
        sample |= {
            "first_frame_image": sample["video"][:1],
            "vace_video": None,
            "prompt": self._sample_prompt(content.prompt),
            "action": torch.from_numpy(action),
            "action_mask": torch.from_numpy(action_mask),
            "proprio": torch.from_numpy(proprio),
            "proprio_mask": torch.from_numpy(proprio_mask),
            "video_mask": torch.from_numpy(np.array(offsets) < len(steps)),
            "episode_index": content.episode_index,
            "start_frame": steps.start,
        }
        if self._text:
            sample |= self._text[sample["prompt"]]._asdict()
        if settings.black_fill_failed_cameras:
            sample["black_filled_cameras"] = clip.black_filled
        return sample
