"""Canonical and tensor samples in one form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from openwam.errors import ConfigError

SAMPLE_KEYS = {"action": "action", "state": "proprio"}
_LONGEST_SIDE = 960


@dataclass(frozen=True)
class Masked:
    values: np.ndarray  # [steps, width]
    is_real: np.ndarray  # Of the same shape.

    @classmethod
    def real(cls, values: Any) -> Self:
        return cls(np.asarray(values), np.ones(values.shape, bool))

    def column(self, slot: int) -> np.ndarray:
        """The real values of one dimension."""
        return self.values[self.is_real[:, slot], slot]


@dataclass(frozen=True)
class Clip:
    prompt: str
    place: str  # Such as "episode 3, from step 40".
    frames: list[Image.Image]  # Shrunk if they are large.
    frame_is_real: list[bool]
    vectors: dict[str, Masked]
    shapes: dict[str, str]  # Of the sample's arrays, by key.

    @classmethod
    def of(cls, sample: Any) -> Self:
        frames = _frames(sample.get("video") if isinstance(sample, Mapping) else None)
        shapes = {"video": f"{len(frames)} frames of {frames[0].height}x{frames[0].width}"}
        shapes |= {
            key: f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
            for key, value in sample.items()
            if isinstance(value, torch.Tensor | np.ndarray)
        }
        for frame in frames:
            frame.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        places = {"episode_index": "episode", "start_frame": "from step"}
        is_pad = sample.get("image_is_pad", np.zeros(len(frames), bool))
        return cls(
            str(sample.get("prompt", "")),
            ", ".join(f"{word} {sample[key]}" for key, word in places.items() if key in sample),
            frames,
            np.asarray(sample.get("video_mask", ~is_pad), bool).tolist(),
            {
                vector: _masked(sample, key)
                for vector, key in SAMPLE_KEYS.items()
                if sample.get(key) is not None
            },
            shapes,
        )


def _frames(video: Any) -> list[Image.Image]:
    if isinstance(video, torch.Tensor) and video.ndim == 4 and len(video) == 3:
        video = [((frame + 1) * 127.5).round().clamp(0, 255).byte() for frame in video.unbind(1)]
        return [Image.fromarray(frame.permute(1, 2, 0).numpy()) for frame in video]
    if isinstance(video, list | tuple) and video and isinstance(video[0], Image.Image):
        return [frame.convert("RGB") for frame in video]
    raise ConfigError(
        "A preview needs samples whose `video` is a list of PIL images, or a tensor [3, T, H, W] "
        f"in [-1, 1], but it is {getattr(video, 'shape', type(video).__name__)}."
    )


def _masked(sample: Mapping[str, Any], key: str) -> Masked:
    values = np.atleast_2d(torch.as_tensor(sample[key]).float().numpy())
    if f"{key}_is_pad" in sample:
        is_pad = sample[f"{key}_is_pad"][: len(values), None] | sample[f"{key}_dim_is_pad"]
        return Masked(values, ~is_pad.numpy())
    given = sample.get(f"{key}_mask")
    mask = np.asarray(True if given is None else given, bool)
    if mask.shape == values.shape[:1]:
        mask = mask[:, None]
    return Masked(values, np.broadcast_to(mask, values.shape))
