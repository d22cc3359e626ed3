"""Hand a sample from a DataLoader worker to the training process without copying its pixels.

Pickling a clip costs more than scaling it, mostly in page faults. So a worker puts each clip in a
slot of shared memory, lends the slot, and uses it again once every image of it has been dropped
on both sides. Whatever cannot go that way is pickled as usual.
"""

import math
import mmap
import os
import threading
import weakref
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import get_worker_info

from openwam.dataloader.images import pad_to_rgbx, view_images

MAX_SLOTS = 128  # For each worker. A slot takes two descriptors there, and one where it is lent.
_HEADER_BYTES = 64  # The first byte says whether the slot is lent.
_SMALL_TENSOR_VALUES = 2**16
_NUMPY_DTYPES = (torch.float32, torch.bool)


class _Slot:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.descriptor = os.memfd_create("openwam-clip")  # Unlike /dev/shm, it has no quota.
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, _HEADER_BYTES + math.prod(shape))
        self.memory = mmap.mmap(self.descriptor, 0)
        self._pixels: weakref.ref[np.ndarray] | None = None

    @property
    def is_free(self) -> bool:
        # In this order: a slot is lent only while its pixels are still in use here.
        return (self._pixels is None or self._pixels() is None) and not self.memory[0]

    def take(self) -> np.ndarray:
        pixels = _pixels_in(self.memory, self.shape)
        self._pixels = weakref.ref(pixels)
        return pixels


class _Pool(threading.local):
    def __init__(self) -> None:
        self._owner = os.getpid()
        self._slots: list[_Slot] = []

    def free_slot(self, shape: tuple[int, ...]) -> _Slot | None:
        if self._owner != os.getpid():
            self._owner, self._slots = os.getpid(), []
        for slot in self._slots:
            if slot.shape == shape and slot.is_free:
                return slot
        if len(self._slots) == MAX_SLOTS:
            return None
        self._slots.append(_Slot(shape))
        return self._slots[-1]


_pool = _Pool()


class _WorkerSample(dict[str, Any]):
    """A sample that arrives in another process as a plain dict."""

    slot: _Slot
    frames: list[Image.Image]

    def __copy__(self) -> "_WorkerSample":
        clone = _WorkerSample(self)
        vars(clone).update(vars(self))
        return clone

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return dict, (dict(self),)


def new_sample(clip: np.ndarray) -> dict[str, Any]:
    """A sample that so far holds only `video`: the uint8 clip [T, H, W, 3] as PIL images."""
    shape = (*clip.shape[:3], 4)
    can_lend = get_worker_info() is not None and hasattr(os, "memfd_create")
    slot = _pool.free_slot(shape) if can_lend else None
    rgbx = slot.take() if slot else np.empty(shape, np.uint8)
    pad_to_rgbx(clip, rgbx)
    frames = view_images(rgbx)
    if slot is None:
        return {"video": frames}
    sample = _WorkerSample(video=list(frames))
    sample.slot, sample.frames = slot, frames
    return sample


def _pixels_in(memory: mmap.mmap, shape: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, np.uint8, memory, offset=_HEADER_BYTES)


def _send(sample: _WorkerSample) -> tuple:
    slot, values = sample.slot, dict(sample)
    # An image that was changed has been copied out of the slot, and is writable.
    unchanged = {
        id(frame): at for at, frame in enumerate(sample.frames) if frame.readonly and not frame.info
    }
    frame_lists, arrays = {}, {}
    for key, value in sample.items():
        if type(value) is list and value and all(id(item) in unchanged for item in value):
            frame_lists[key] = [unchanged[id(item)] for item in value]
        elif _is_small_tensor(value):
            arrays[key] = value.numpy()  # Torch would open a shared file for each.
    if slot.memory[0] or not frame_lists:
        return dict, (values,)
    slot.memory[0] = 1
    values |= dict.fromkeys([*frame_lists, *arrays])
    return _receive, (DupFd(slot.descriptor), slot.shape, values, frame_lists, arrays)


def _is_small_tensor(value: object) -> bool:
    return (
        type(value) is torch.Tensor
        and value.dtype in _NUMPY_DTYPES
        and value.is_cpu
        and value.layout == torch.strided
        and not value.requires_grad
        and value.numel() <= _SMALL_TENSOR_VALUES
    )


def _receive(
    handle: Any,
    shape: tuple[int, ...],
    values: dict[str, Any],
    frame_lists: dict[str, list[int]],
    arrays: dict[str, np.ndarray],
) -> dict[str, Any]:
    with open(handle.detach(), "r+b", buffering=0) as file:
        memory = mmap.mmap(file.fileno(), 0)
    pixels = _pixels_in(memory, shape)
    weakref.finalize(pixels, _give_back, memory, os.getpid()).atexit = False
    frames = view_images(pixels)
    values |= {key: [frames[at] for at in places] for key, places in frame_lists.items()}
    return values | {key: torch.from_numpy(array) for key, array in arrays.items()}


def _give_back(memory: mmap.mmap, borrower: int) -> None:
    if os.getpid() == borrower:  # A forked child drops its copy while the borrower reads on.
        memory[0] = 0


ForkingPickler.register(_WorkerSample, _send)
