"""The last step for pixels: from uint8 clips to what a video model takes."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch

from openwam.dataloader.images import SERIAL_PIXELS
from openwam.errors import ConfigError

_HALF_RANGE = 127.5  # Dividing by it rounds exactly as (x / 255 - 0.5) / 0.5 does.
_LEVELS = np.arange(256, dtype=np.float32) / _HALF_RANGE - 1
_spare: deque[np.ndarray] = deque(maxlen=2)


def to_float_video(video: torch.Tensor, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """uint8 [..., T, H, W, 3] as contiguous [..., 3, T, H, W] in [-1, 1], on the same device."""
    if video.dtype != torch.uint8 or video.ndim < 4 or video.shape[-1] != 3:
        raise ConfigError(
            f"Expected uint8 video [..., T, H, W, 3], but it is {video.dtype} {list(video.shape)}."
        )
    planes = video.movedim(-1, -4)
    if not video.is_cpu:
        floats = planes.to(torch.float32, memory_format=torch.contiguous_format)
        return floats.div_(_HALF_RANGE).sub_(1).to(dtype)
    floats = _empty(planes.shape, video)
    source, target = video.numpy(), floats.numpy()
    for clip in np.ndindex(source.shape[:-4]):
        _convert(source[clip].reshape(1, -1, 3), target[clip].reshape(3, 1, -1))
    return floats.to(dtype)


def _convert(pixels: np.ndarray, planes: np.ndarray) -> None:
    """From [1, n, 3] into [3, 1, n], in pieces that stay in the processor's cache."""
    for first in range(0, pixels.shape[1], SERIAL_PIXELS):
        piece = np.s_[:, first : first + SERIAL_PIXELS]
        for levels, plane in zip(cv2.split(pixels[piece]), planes, strict=True):
            cv2.LUT(levels, _LEVELS, dst=plane[piece])


def _empty(shape: Sequence[int], source: torch.Tensor) -> torch.Tensor:
    """Memory that an earlier result has let go of: touching fresh pages doubles the time."""
    if torch.cuda.is_initialized() and source.is_pinned():
        return torch.empty(shape, dtype=torch.float32, pin_memory=True)  # torch reuses these.
    try:
        memory = _spare.pop()
    except IndexError:
        memory = np.empty(0, np.float32)
    if memory.size != math.prod(shape):
        memory = np.empty(math.prod(shape), np.float32)
    # Through a memoryview: views of a plain slice would keep `memory` alive, but not the slice.
    lease = np.frombuffer(memory.data, np.float32)
    weakref.finalize(lease, _spare.append, memory).atexit = False
    return torch.from_numpy(lease.reshape(shape))


def with_float_video(batch: dict[str, Any]) -> dict[str, Any]:
    """A stacked batch with its video converted, unless the dataset has done that already."""
    videos = {key: batch.get(key) for key in ("video", "first_frame_image")}
    return batch | {
        key: to_float_video(video)
        for key, video in videos.items()
        if isinstance(video, torch.Tensor) and video.dtype == torch.uint8
    }
