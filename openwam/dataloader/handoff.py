"""Hand samples from a DataLoader worker to the training process without pickling their pixels.

Clips and large tensors travel in slots. Small tensors travel as bytes, where torch would open a
file in /dev/shm for each. Whatever cannot go either way is pickled as usual.
"""

import io
import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import get_worker_info

from openwam.dataloader.images import pad_to_rgbx, view_image
from openwam.dataloader.slots import Loan, lend, take_slot
from openwam.processes import die_with_parent

SMALL_BYTES = 2**16
_PLACE = "_openwam_place"  # The attribute of an image that says where its pixels are.
_USUAL_TYPES = {torch.float32, torch.bool, torch.int64}
_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Parcel:
    """Any value, packed at once. It unpickles as that value."""

    def __init__(self, value: Any) -> None:
        if get_worker_info():
            # An orphan would wait for ever to send this, and keep the frame cache alive.
            die_with_parent()
        file = io.BytesIO()
        _Packer(file).dump(value)
        self._bytes = file.getvalue()

    def __reduce__(self) -> tuple:
        return pickle.loads, (self._bytes,)


@dataclass
class _Place:
    """One frame of a clip. It unpickles as an image."""

    rgbx: np.ndarray
    address: int
    frame: int
    size: tuple[int, int]

    def image(self) -> Image.Image:
        image = view_image(self.rgbx, self.frame, self.size)
        setattr(image, _PLACE, self)
        return image


class _WorkerSample(dict[str, Any]):
    """A sample that packs itself when a plain DataLoader sends it, and arrives as a dict."""

    def __copy__(self) -> "_WorkerSample":
        return _WorkerSample(self)

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return dict, (dict(self),)


ForkingPickler.register(_WorkerSample, lambda sample: Parcel(dict(sample)).__reduce__())


def new_tensor(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """An empty tensor. Made in a worker, it reaches the training process without a copy."""
    return torch.from_numpy(_new_bytes(math.prod(shape) * dtype.itemsize)).view(dtype).view(*shape)


def new_sample(clip: np.ndarray, is_sent_as_is: bool = False) -> dict[str, Any]:
    """A sample that so far holds only `video`: the uint8 clip [T, H, W, 3] as PIL images."""
    count, height, width, _ = clip.shape
    rgbx, size = _new_bytes(count * height * width * 4), (width, height)
    pad_to_rgbx(clip, rgbx)
    if get_worker_info() is None:
        return {"video": [view_image(rgbx, frame, size) for frame in range(count)]}
    address = rgbx.ctypes.data
    places = [_Place(rgbx, address, frame, size) for frame in range(count)]
    return _WorkerSample(video=places if is_sent_as_is else [place.image() for place in places])


def _new_bytes(nbytes: int) -> np.ndarray:
    slot = None if get_worker_info() is None else take_slot(nbytes)
    return np.empty(nbytes, np.uint8) if slot is None else slot


class _Packer(ForkingPickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._loans: dict[int, Loan | None] = {}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is _WorkerSample:
            return dict, (dict(value),)
        if type(value) is _Place:
            return view_image, (self._loan(value.address) or value.rgbx, value.frame, value.size)
        # An image that was changed has been copied out of its slot, and is writable.
        if type(value) is Image.Image and value.readonly and not value.info:
            place = getattr(value, _PLACE, None)
            if place and self._loan(place.address):
                return self.reducer_override(place)
        elif _is_plain_tensor(value):
            return self._reduce_tensor(value)
        return NotImplemented

    def _reduce_tensor(self, tensor: torch.Tensor) -> tuple:
        loan = self._loan(tensor.untyped_storage().data_ptr())
        if loan is None and tensor.nbytes > SMALL_BYTES:
            tensor = new_tensor(tensor.shape, tensor.dtype).copy_(tensor)
            loan = self._loan(tensor.data_ptr())
        if loan is not None:
            return _from_slot, (loan, *_form(tensor), tensor.stride(), tensor.storage_offset())
        if tensor.dtype in _USUAL_TYPES:
            return _from_bytes, _as_bytes(tensor)
        words = tensor.view(_INTEGER_OF_SIZE[tensor.itemsize])  # NumPy lacks some of torch's types.
        return _from_words, (tensor.dtype, *_as_bytes(words))

    def _loan(self, address: int) -> Loan | None:
        if self._loans.get(address) is None:
            self._loans[address] = lend(address)
        return self._loans[address]


def _is_plain_tensor(value: object) -> bool:
    return (
        type(value) is torch.Tensor
        and value.is_cpu
        and value.layout == torch.strided
        and not (value.requires_grad or value.is_quantized or value.is_nested or value.is_complex())
    )


def _form(tensor: torch.Tensor) -> tuple[torch.dtype, tuple[int, ...]]:
    return tensor.dtype, tuple(tensor.shape)


def _as_bytes(tensor: torch.Tensor) -> tuple[tuple, str, bytearray]:
    values = tensor.numpy()
    return values.shape, values.dtype.char, bytearray(values.tobytes())


def _from_bytes(shape: tuple, kind: str, data: bytearray) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, kind, data))


def _from_words(dtype: torch.dtype, *words: Any) -> torch.Tensor:
    return _from_bytes(*words).view(dtype)


def _from_slot(
    memory: np.ndarray, dtype: torch.dtype, shape: tuple, strides: tuple, offset: int
) -> torch.Tensor:
    return torch.from_numpy(memory).view(dtype).as_strided(shape, strides, offset)
