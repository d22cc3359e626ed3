"""PIL images that are views of a clip, not copies."""

import cv2
import numpy as np
import pyarrow as pa
from PIL import Image

# OpenCV converts this many pixels on the calling thread. Its pool does not survive a fork.
SERIAL_PIXELS = 65_536
_PIXEL = pa.uint32()


def pad_to_rgbx(clip: np.ndarray, out: np.ndarray) -> None:
    """Copy uint8 [T, H, W, 3] into [T, H, W, 4], which is how Pillow keeps RGB."""
    width = clip.shape[2]
    source, target = clip.reshape(-1, width, 3), out.reshape(-1, width, 4)
    step = SERIAL_PIXELS // width
    for top in range(0, len(source), step):
        cv2.cvtColor(source[top : top + step], cv2.COLOR_RGB2RGBA, dst=target[top : top + step])


def view_image(rgbx: np.ndarray, frame: int, size: tuple[int, int]) -> Image.Image:
    """One of the frames in `rgbx`, which it keeps alive. Pillow copies it before changing it."""
    pixels = size[0] * size[1]
    memory = pa.py_buffer(rgbx).slice(4 * pixels * frame, 4 * pixels)
    return Image.fromarrow(pa.Array.from_buffers(_PIXEL, pixels, [None, memory]), "RGB", size)
