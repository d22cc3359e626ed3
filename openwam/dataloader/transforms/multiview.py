"""Where each camera goes on the canvas."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from openwam.errors import ConfigError

Tiling = Literal["l-shape", "horizontal", "vertical"]


class Tile(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def of(self, pixels: np.ndarray) -> np.ndarray:
        """This tile's view of `pixels` [..., H, W, channels]."""
        return pixels[..., self.top : self.top + self.height, self.left : self.left + self.width, :]


def layout_tiles(
    tiling: Tiling, cameras: int, height: int, width: int, top_height_ratio: float = 2 / 3
) -> list[Tile]:
    """One tile for each camera; together they cover the canvas."""
    if tiling == "horizontal":
        tiles = [Tile(0, left, height, end - left) for left, end in _cuts(width, cameras)]
    elif tiling == "vertical":
        tiles = [Tile(top, 0, end - top, width) for top, end in _cuts(height, cameras)]
    elif cameras == 3:
        top = round(height * top_height_ratio)
        below = (Tile(top, left, height - top, end - left) for left, end in _cuts(width, 2))
        tiles = [Tile(0, 0, top, width), *below]
    else:
        raise ConfigError(
            f"The L layout has three places, but `camera_layout` has {cameras}. Write null for "
            "an empty place, or set `tiling` to horizontal or vertical."
        )
    if any(min(tile.height, tile.width) < 1 for tile in tiles):
        raise ConfigError(f"A {height}x{width} canvas is too small for {cameras} cameras.")
    return tiles


def _cuts(length: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(length * part // parts for part in range(parts + 1)))


def assemble_multiview_layout(
    frames_by_camera: Mapping[str, Image.Image | None],
    camera_layout: Sequence[str | None],
    out_h: int,
    out_w: int,
    top_height_ratio: float = 2 / 3,
    return_missing_mask: bool = False,
) -> Image.Image | tuple[Image.Image, Image.Image]:
    """Three pictures stretched into the L layout. A camera without a picture stays black.

    With `return_missing_mask`, also a mode "L" image that is 255 over the missing cameras.
    """
    canvas, missing = Image.new("RGB", (out_w, out_h)), Image.new("L", (out_w, out_h), 255)
    tiles = layout_tiles("l-shape", len(camera_layout), out_h, out_w, top_height_ratio)
    for name, (top, left, height, width) in zip(camera_layout, tiles, strict=True):
        if name is not None and (frame := frames_by_camera.get(name)) is not None:
            box = (left, top, left + width, top + height)
            canvas.paste(frame.resize((width, height), Image.Resampling.BILINEAR), box)
            missing.paste(0, box)
    return (canvas, missing) if return_missing_mask else canvas


def crop_and_resize(image: Image.Image, h: int, w: int) -> Image.Image:
    """`image` scaled to cover h x w without distortion, and cut to its centre."""
    scale = max(w / image.width, h / image.height)
    width, height = max(w, int(image.width * scale)), max(h, int(image.height * scale))
    left, top = (width - w) // 2, (height - h) // 2
    return image.resize((width, height), Image.Resampling.LANCZOS).crop(
        (left, top, left + w, top + h)
    )
