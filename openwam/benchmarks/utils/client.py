"""Building the payload of an observation."""

from __future__ import annotations

import base64
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from openwam.wire import CAMERA_SLOTS

# The L layout on the usual canvas of 384x320.
_SLOT_SIZES = dict(zip(CAMERA_SLOTS, [(256, 320), (128, 160), (128, 160)]))


class ServerError(RuntimeError):
    """The server answered with an error object, or refused the connection.

    `status` is 500 for `internal_error`, 400 for other codes, or the HTTP status of a refusal.
    """

    def __init__(self, status: int, code: str = "", message: str = "", raw_body: str = "") -> None:
        super().__init__(status, code, message, raw_body)
        self.status, self.code, self.message, self.raw_body = status, code, message, raw_body

    def __str__(self) -> str:
        return f"{self.message or self.raw_body} ({self.code or self.status})"


def build_payload(
    head: str,
    left_wrist: str | None = None,
    right_wrist: str | None = None,
    prompt: str = "",
    state: ArrayLike | None = None,
) -> dict[str, Any]:
    """The pictures are base64 text; the state is in physical units."""
    payload = {"images": dict(zip(CAMERA_SLOTS, (head, left_wrist, right_wrist))), "prompt": prompt}
    return payload if state is None else {**payload, "state": np.asarray(state, float).tolist()}


def encode_numpy_b64(image: ArrayLike) -> str:
    """uint8 RGB [H, W, 3] as a base64 PNG."""
    return encode_picture_b64(as_picture(image))


def encode_picture_b64(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


def encode_path_b64(path: str | os.PathLike[str]) -> str:
    """An image file as it is."""
    return base64.b64encode(Path(path).read_bytes()).decode()


def resize_for_lshape_slot(image: ArrayLike, slot: str) -> np.ndarray:
    """Stretch to a tile of the 384x320 L layout with Lanczos, as OpenWAM's video readers do.

    It is for checkpoints that those readers fed. Otherwise, send pictures at their own size.
    """
    if slot not in _SLOT_SIZES:
        raise ValueError(f"Unknown slot {slot!r}. Valid: {', '.join(CAMERA_SLOTS)}.")
    return np.array(as_picture(image).resize(_SLOT_SIZES[slot][::-1], Image.Resampling.LANCZOS))


def as_picture(image: ArrayLike) -> Image.Image:
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise ValueError(
            f"An image must be uint8 RGB of shape [H, W, 3], but it is {pixels.dtype} of shape "
            f"{list(pixels.shape)}."
        )
    return Image.fromarray(pixels)
