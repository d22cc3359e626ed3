"""Encoded pictures, opened and resized alike by the readers, the policy server and its clients."""

from __future__ import annotations

from typing import IO

from PIL import Image

# Pillow hands some other formats to outside programs.
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF")
PICTURE_ERRORS = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def open_picture(source: IO[bytes] | str) -> Image.Image:
    """Reads only the header."""
    picture = Image.open(source, formats=FORMATS)
    if picture.mode[0] in "IF":
        picture.close()
        raise ValueError(f"mode {picture.mode} is depth, not colour")
    return picture


def stretched(picture: Image.Image, height: int, width: int) -> Image.Image:
    """In RGB, through an antialiased bilinear filter."""
    rgb = picture if picture.mode == "RGB" else picture.convert("RGB")
    return rgb.resize((width, height), Image.Resampling.BILINEAR)
