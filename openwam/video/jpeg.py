"""Turn a JPEG into an RGB tile. Damage raises ValueError, where most decoders would paint grey."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from PIL import Image

from openwam.extras import import_extra
from openwam.video.decoder import MAX_PIXELS

_COMMENT, _START_OF_SCAN = 0xFE, 0xDA
# The library has fast code for these reductions only.
_REDUCTIONS = (8, 4, 2, 1)
# OpenCV resizes to this many pixels on the calling thread. Its pool does not survive a fork.
_SERIAL_PIXELS = 98_000
_MAX_QUICK_SHRINK = 2.25


def comments(jpeg: bytes) -> Iterator[bytes]:
    at = 2
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] != _START_OF_SCAN:
        is_filler = jpeg[at + 1] == 0xFF
        end = at + (1 if is_filler else 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big"))
        if jpeg[at + 1] == _COMMENT:
            yield jpeg[at + 4 : end]
        at = end


def decode_jpeg(jpeg: bytes, is_bgr: bool, at_least: tuple[int, ...] | None = None) -> np.ndarray:
    """uint8 RGB [H, W, 3]. With `at_least`, reduced as far as that height and width allow."""
    height, width, *_ = _library().decode_jpeg_header(jpeg)
    if height * width > MAX_PIXELS:
        raise ValueError(f"{height}x{width} is over the limit of {MAX_PIXELS} pixels")
    low, narrow = at_least or (height, width)
    reduction = next(
        by
        for by in _REDUCTIONS
        # A reduction that does not divide the sides would shift the picture.
        if by == 1 or (height >= by * low and width >= by * narrow and not (height | width) % by)
    )
    return _library().decode_jpeg(
        jpeg,
        "BGR" if is_bgr else "RGB",
        min_height=height // reduction,
        min_width=width // reduction,
    )


def draw_jpeg(jpeg: bytes, tile: np.ndarray, is_bgr: bool) -> None:
    """Stretch the picture over `tile`, a uint8 [H, W, 3] view, with an antialiased filter."""
    height, width, _ = tile.shape
    pixels = decode_jpeg(jpeg, is_bgr, (height, width))
    shrinks = pixels.shape[1] / width, pixels.shape[0] / height
    if height * width > _SERIAL_PIXELS or max(shrinks) > _MAX_QUICK_SHRINK:
        tile[:] = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
        return
    if max(shrinks) > 1:
        across, down = map(_blur, shrinks)
        cv2.sepFilter2D(pixels, -1, across, down, pixels, borderType=cv2.BORDER_REPLICATE)
    cv2.resize(pixels, (width, height), tile, interpolation=cv2.INTER_LINEAR)


@cache
def _blur(shrink: float) -> np.ndarray:
    """With plain interpolation after it, this spreads as far as a triangle `shrink` pixels wide."""
    side = max(shrink**2 - 1, 0) / 12
    return np.array([side, 1 - 2 * side, side], np.float32)


@cache
def _library() -> Any:
    return import_extra("simplejpeg", "hdf5")
