"""Turn a decoded frame into an RGB tile: resize in YUV, then convert the fewer pixels."""

from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from openwam.caching import ThreadCache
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
_ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}

_reformatters: ThreadCache[VideoReformatter] = ThreadCache(32)


def draw_frame(frame: av.VideoFrame, tile: np.ndarray) -> None:
    """Stretch `frame` over `tile`, a uint8 [H, W, 3] view, with an antialiased bilinear filter."""
    height, width = tile.shape[:2]
    source_format = frame.format.name
    if not source_format.startswith("yuv"):
        tile[:] = _reformat(frame, width, height, "rgb24").to_ndarray()
        return
    # Staying in the same family of formats keeps swscale from changing the range.
    is_jpeg = source_format.startswith("yuvj")
    planar = "yuvj444p" if is_jpeg else "yuv444p"
    matrix = _yuv_to_rgb(frame.colorspace, is_jpeg or frame.color_range == FULL_RANGE)
    shrinks = height < frame.height and width < frame.width
    if not shrinks or frame.height * frame.width < _SMALL_SOURCE_PIXELS:
        # Here interpolated chroma would visibly differ from a plain decode, which repeats it.
        frame = _reformat(frame, frame.width, frame.height, planar, "POINT")
    planes = [
        np.ndarray((height, width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in _reformat(frame, width, height, planar).planes
    ]
    cv2.transform(cv2.merge(planes), matrix, dst=tile)


def _reformat(
    frame: av.VideoFrame, width: int, height: int, pixels: str, interpolation: str = "BILINEAR"
) -> av.VideoFrame:
    # A reformatter rebuilds its filters whenever its job changes, so each job has its own.
    job = (frame.format.name, frame.width, frame.height, width, height, pixels, interpolation)
    return _reformatters.get(job, VideoReformatter).reformat(
        frame, width, height, pixels, interpolation=interpolation, **_ONE_THREAD
    )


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
