"""Hand a sample from a DataLoader worker to the training process without copying its pixels.

Pickling a clip costs more than scaling it, mostly in page faults. So a worker puts each clip in a
slot of shared memory, lends the slot, and uses it again once every image of it has been dropped
on both sides. Whatever cannot go that way is pickled as usual.
"""

import math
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

MAX_SLOTS = 256  # For each worker, where a slot takes a descriptor, and another while in transit.
_HEADER_BYTES = 64  # The first byte holds the slot's state.
_HOME, _LENT, _RETIRED = 0, 1, 2
_CAN_LEND = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
_SMALL_TENSOR_VALUES = 2**16
_NUMPY_DTYPES = (torch.float32, torch.bool)


class _Slot:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.descriptor = os.memfd_create("openwam-clip")  # Unlike /dev/shm, it has no quota.
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, _HEADER_BYTES + math.prod(shape))
        self.memory = _mapped(self.descriptor)
        self._pixels: weakref.ref[np.ndarray] | None = None

    @property
    def is_free(self) -> bool:
        # In this order: a slot is lent only while its pixels are still in use here.
        return (self._pixels is None or self._pixels() is None) and self.memory[0] == _HOME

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
        self._slots = [slot for slot in self._slots if slot.memory[0] != _RETIRED]
        for slot in self._slots:
            if slot.shape == shape and slot.is_free:
                return slot
        if len(self._slots) == MAX_SLOTS:
            return None
        self._slots.append(_Slot(shape))
        return self._slots[-1]


_pool = _Pool()
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class _WorkerSample(dict[str, Any]):
    """A sample that arrives in another process as a plain dict."""

    slot: _Slot | None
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
    in_worker = get_worker_info() is not None
    slot = _pool.free_slot(shape) if in_worker and _CAN_LEND else None
    rgbx = slot.take() if slot else np.empty(shape, np.uint8)
    pad_to_rgbx(clip, rgbx)
    frames = view_images(rgbx)
    if not in_worker:
        return {"video": frames}
    sample = _WorkerSample(video=list(frames))
    sample.slot, sample.frames = slot, frames
    return sample


def _mapped(descriptor: int) -> np.ndarray:
    # Python's mmap would hold a descriptor for as long as any image lives.
    path, size = f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_size
    return torch.from_file(path, shared=True, size=size, dtype=torch.uint8).numpy()


def _pixels_in(memory: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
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
    values |= dict.fromkeys(arrays)
    if slot is None or slot.memory[0] != _HOME or not frame_lists:
        return _with_tensors, (values, arrays)
    slot.memory[0] = _LENT
    values |= dict.fromkeys(frame_lists)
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
        memory = _mapped(file.fileno())
    pixels = _pixels_in(memory, shape)
    weakref.finalize(pixels, _give_back, memory, _forks).atexit = False
    frames = view_images(pixels)
    values |= {key: [frames[at] for at in places] for key, places in frame_lists.items()}
    return _with_tensors(values, arrays)


def _with_tensors(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return values | {key: torch.from_numpy(array) for key, array in arrays.items()}


def _give_back(memory: np.ndarray, forks_when_borrowed: int) -> None:
    # After a fork, the other process may still be looking at these pixels.
    memory[0] = _HOME if _forks == forks_when_borrowed else _RETIRED


ForkingPickler.register(_WorkerSample, _send)
