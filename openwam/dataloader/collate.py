"""From a list of canonical samples to a dict of stacked tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from openwam.dataloader.handoff import SMALL_BYTES, new_tensor
from openwam.errors import ConfigError


class ClipStack:
    """A batch's video, which readers draw on directly."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size, self.row = batch_size, 0
        self.video: torch.Tensor | None = None

    def new_clip(self, shape: tuple[int, ...]) -> np.ndarray:
        if self.video is None:
            self.video = new_tensor((self._batch_size, *shape), torch.uint8)
        _check_alike("video", self.video.shape[1:], shape)
        return self.video[self.row].numpy()


def stack_samples(samples: Sequence[Mapping], video: torch.Tensor | None = None) -> dict[str, Any]:
    """Images become uint8 [B, T, H, W, 3], and numbers and tensors gain a batch dimension.

    Anything else, and any key that some samples lack, becomes a list. `video` is the samples'
    video, if it is stacked already.
    """
    batch: dict[str, Any] = {}
    for key in dict.fromkeys(key for sample in samples for key in sample):
        values = [sample.get(key) for sample in samples]
        if video is not None and key == "video":
            batch[key] = video
        elif "video" in batch and key == "first_frame_image" and all(map(_starts_video, samples)):
            batch[key] = batch["video"][:, :1]
        else:
            batch[key] = _stacked(key, values)
    return batch


def emptied(batch: Any) -> Any:
    """A batch of the same form, with no samples."""
    if isinstance(batch, Mapping):
        return {key: emptied(value) for key, value in batch.items()}
    if isinstance(batch, list | tuple) and all(map(torch.is_tensor, batch)):
        return [field[:0] for field in batch]
    return batch[:0] if isinstance(batch, list | tuple | np.ndarray | torch.Tensor) else batch


def _starts_video(sample: Mapping) -> bool:
    first, video = sample["first_frame_image"], sample["video"]
    if isinstance(first, np.ndarray):
        return first.ctypes.data == video.ctypes.data
    return isinstance(first, list) and len(first) == 1 and first[0] is video[0]


def _stacked(key: str, values: list[Any]) -> Any:
    if all(value is None for value in values):
        return None
    if all(isinstance(value, int | float | np.number) for value in values):
        return torch.tensor(values)
    tensors = [tensor for tensor in map(_as_tensor, values) if tensor is not None]
    if len(tensors) < len(values):
        return values
    for tensor in tensors:
        _check_alike(key, tensors[0].shape, tensor.shape)
    first = tensors[0]
    if first.nbytes < SMALL_BYTES or any(not t.is_cpu or t.dtype != first.dtype for t in tensors):
        return torch.stack(tensors)
    # Such as text contexts. They are stacked where they can be sent without a copy.
    return torch.stack(tensors, out=new_tensor((len(tensors), *first.shape), first.dtype))


def _as_tensor(value: object) -> torch.Tensor | None:
    if isinstance(value, list) and value and isinstance(value[0], Image.Image):
        value = np.stack(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return torch.from_numpy(np.ascontiguousarray(value))
    return value if isinstance(value, torch.Tensor) else None


def _check_alike(key: str, first: Sequence[int], other: Sequence[int]) -> None:
    if tuple(first) != tuple(other):
        raise ConfigError(
            f"{key!r} has the shape {list(first)} in one sample and {list(other)} in another, so "
            'it cannot be stacked. Make the sources agree, or use output="samples".'
        )
