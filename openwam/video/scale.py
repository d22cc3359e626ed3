"""Turn a decoded frame into an RGB tile: resize in YUV, then convert the fewer pixels."""

from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from openwam.caching import ThreadCache
from openwam.colour import map_colours
from openwam.errors import DataError
from openwam.video.packets import FULL_RANGE

# The weights of red and blue in luma, by ITU-T H.273 matrix code. Untagged video is BT.601.
_BT601 = (0.299, 0.114)
_LUMA_WEIGHTS = {
    0: _BT601,
    1: (0.2126, 0.0722),
    2: _BT601,
    3: _BT601,
    4: (0.30, 0.11),
    5: _BT601,
    6: _BT601,
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
_SMALL_SOURCE_PIXELS = 256 * 256
# From av 17 on, a reformatter starts threads unless told not to.
ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


def draw_frame(frame: av.VideoFrame, tile: np.ndarray) -> None:
    """Stretch `frame` over `tile`, a uint8 [H, W, 3] view, with an antialiased bilinear filter."""
    job = (frame.format.name, frame.height, frame.width, tile.shape[0], tile.shape[1])
    _scalers.get(job, lambda: _Scaler(*job)).draw(frame, tile)


def gray_samples(frame: av.VideoFrame) -> np.ndarray:
    """The first plane as it was coded, uint16 [H, W]. Converting would rescale a depth map."""
    plane = frame.planes[0]
    dtype = np.dtype("u1" if frame.format.components[0].bits <= 8 else "<u2")
    shape, strides = (plane.height, plane.width), (plane.line_size, dtype.itemsize)
    return np.ndarray(shape, dtype, memoryview(plane), 0, strides).astype(np.uint16)


class _Scaler:
    """For one format and pair of sizes: a reformatter rebuilds its filters when those change."""

    def __init__(
        self, pixels: str, source_height: int, source_width: int, height: int, width: int
    ) -> None:
        self._size = (width, height)
        self._reformatter = VideoReformatter()
        self._is_yuv, self._is_jpeg = pixels.startswith("yuv"), pixels.startswith("yuvj")
        # Staying in the same family of formats keeps swscale from changing the range.
        self._planar = "yuvj444p" if self._is_jpeg else "yuv444p"
        # A plain decode repeats chroma samples where swscale interpolates. That shows unless a
        # large frame is shrunk well.
        ratios = height / source_height, width / source_width
        is_small = source_height * source_width < _SMALL_SOURCE_PIXELS
        repeats_chroma = is_small or max(ratios) >= 1 or min(ratios) > 0.6
        self._copy = None
        if pixels in ("yuv420p", "yuvj420p"):
            copy_format = "yuv444p" if repeats_chroma else "yuv420p"
            self._copy, self._planar = (
                av.VideoFrame(source_width, source_height, copy_format),
                "yuv444p",
            )
            self._copy_planes = _planes(self._copy)

    def draw(self, frame: av.VideoFrame, tile: np.ndarray) -> None:
        if not self._is_yuv:
            tile[:] = self._resized(frame, "rgb24").to_ndarray()
            return
        matrix = _yuv_to_rgb(frame.colorspace, self._is_jpeg or frame.color_range == FULL_RANGE)
        if self._copy is not None:
            self._fill_copy(frame)
            frame = self._copy
        map_colours(cv2.merge(_planes(self._resized(frame, self._planar))), matrix, tile)

    def _fill_copy(self, frame: av.VideoFrame) -> None:
        """The copy has no tags: only some releases of FFmpeg shift chroma by its siting tag."""
        for source, target in zip(_planes(frame), self._copy_planes, strict=True):
            if source.shape == target.shape:
                target[:] = source
            else:
                doubled = (source * np.uint16(0x0101)).view(np.uint8)[:, : target.shape[1]]
                target[::2], target[1::2] = doubled, doubled[: len(target) // 2]

    def _resized(self, frame: av.VideoFrame, pixels: str) -> av.VideoFrame:
        return self._reformatter.reformat(frame, *self._size, pixels, **ONE_THREAD)


_scalers: ThreadCache[_Scaler] = ThreadCache(16)


def _planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views of a frame that has one byte for each sample."""
    return [
        np.ndarray(
            (plane.height, plane.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1)
        )
        for plane in frame.planes
    ]


@cache
def _yuv_to_rgb(matrix_code: int, full_range: bool) -> np.ndarray:
    """The affine map from (Y, U, V, 1) to RGB, shape [3, 4]."""
    if matrix_code not in _LUMA_WEIGHTS:
        raise DataError(f"colour matrix {matrix_code} is not supported. Re-encode it as BT.709.")
    red, blue = _LUMA_WEIGHTS[matrix_code]
    luma = np.array([red, 1 - red - blue, blue])
    from_rgb = np.stack(
        [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    )
    gain, black = ([1, 1, 1], 0) if full_range else ([255 / 219, 255 / 224, 255 / 224], 16)
    linear = np.linalg.inv(from_rgb) * gain
    return np.column_stack([linear, -linear @ [black, 128, 128]]).astype(np.float32)
