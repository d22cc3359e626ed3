"""PIL images that are views of a clip, not copies."""

import cv2
import numpy as np
import pyarrow as pa
from PIL import Image

# OpenCV converts this many pixels on the calling thread. Its pool does not survive a fork.
_SERIAL_PIXELS = 65_536


def pad_to_rgbx(clip: np.ndarray, out: np.ndarray) -> None:
    """Copy uint8 [T, H, W, 3] into [T, H, W, 4], which is how Pillow keeps RGB."""
    width = clip.shape[2]
    source, target = clip.reshape(-1, width, 3), out.reshape(-1, width, 4)
    step = _SERIAL_PIXELS // width
    for top in range(0, len(source), step):
        cv2.cvtColor(source[top : top + step], cv2.COLOR_RGB2RGBA, dst=target[top : top + step])


def view_images(rgbx: np.ndarray) -> list[Image.Image]:
    """RGB images that keep `rgbx` alive. Pillow copies one before changing it."""
    frames, height, width, _ = rgbx.shape
    memory, pixels = pa.py_buffer(rgbx), height * width
    arrays = (
        pa.Array.from_buffers(pa.uint32(), pixels, [None, memory.slice(4 * pixels * frame)])
        for frame in range(frames)
    )
    return [Image.fromarrow(array, "RGB", (width, height)) for array in arrays]
