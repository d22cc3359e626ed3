"""Random changes to a clip. Each is drawn once, and applied alike to every frame and camera.

A view is one camera's part of the clip, uint8 [T, H, W, 3], and is changed in place. Working on
views keeps the cameras in their places and the empty tiles black.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import cv2
import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field, model_validator

from openwam.colour import map_colours
from openwam.config import Settings
from openwam.dataloader.transforms.multiview import Tile

Share = Annotated[float, Field(ge=0, le=1)]
_LUMA = np.array([0.299, 0.587, 0.114])
_RGB_TO_YUV = np.stack([_LUMA, 0.492 * ([0, 0, 1] - _LUMA), 0.877 * ([1, 0, 0] - _LUMA)])
_YUV_TO_RGB = np.linalg.inv(_RGB_TO_YUV)
_GREY_ROWS = 48


def clip_rng(seed: int, epoch: int, index: int) -> np.random.Generator:
    """The draws of one clip. The three numbers are hashed, so near seeds share nothing."""
    return np.random.default_rng([seed, epoch, index])


class Augmentation(Settings):
    enabled: bool = True

    def apply(self, views: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        raise NotImplementedError

    def apply_to_tiles(
        self, clip: np.ndarray, tiles: Sequence[Tile], rng: np.random.Generator
    ) -> None:
        self.apply([tile.of(clip) for tile in tiles], rng)


class RandomCrop(Augmentation):
    scale: tuple[Share, Share] = (0.8, 1.0)
    """The least and greatest share of each side that is kept."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 < self.scale[0] <= self.scale[1]:
            raise ValueError(f"scale is {list(self.scale)}; it needs 0 < low <= high.")
        return self

    def apply(self, views: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        scale, (down, across) = rng.uniform(*self.scale), rng.random(2)
        for view in views:
            height, width = view.shape[1:3]
            rows, columns = max(1, int(height * scale)), max(1, int(width * scale))
            top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
            for frame in view:
                kept = Image.fromarray(frame[top : top + rows, left : left + columns])
                frame[:] = kept.resize((width, height), Image.Resampling.LANCZOS)


class ColorJitter(Augmentation):
    """Pillow's brightness, contrast and saturation, then a hue turn, as one affine map."""

    brightness: Share = 0.2
    contrast: Share = 0.2
    saturation: Share = 0.2
    hue: float = Field(default=0.0, ge=0, le=0.5)
    """The greatest turn of the colour wheel, in whole turns."""

    def apply(self, views: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        reach = np.array([self.brightness, self.contrast, self.saturation, self.hue])
        brightness, contrast, saturation, hue = rng.uniform(-reach, reach) + np.array([1, 1, 1, 0])
        cos, sin = saturation * np.cos(2 * np.pi * hue), saturation * np.sin(2 * np.pi * hue)
        in_yuv = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        affine = np.zeros((3, 4), np.float32)
        affine[:, :3] = brightness * contrast * _YUV_TO_RGB @ in_yuv @ _RGB_TO_YUV
        areas = [view.shape[1] * view.shape[2] for view in views]
        greys = sum(area * _greys(view) for area, view in zip(areas, views, strict=True))
        offsets = np.multiply(greys, (1 - contrast) * brightness / sum(areas))
        for offset, *tiles in zip(offsets, *views, strict=True):
            affine[:, 3] = offset
            for tile in tiles:
                map_colours(tile, affine, tile)

    def apply_to_tiles(
        self, clip: np.ndarray, tiles: Sequence[Tile], rng: np.random.Generator
    ) -> None:
        if sum(tile.height * tile.width for tile in tiles) == clip.shape[1] * clip.shape[2]:
            self.apply([clip], rng)  # Whole frames need no copies.
        else:
            super().apply_to_tiles(clip, tiles, rng)


def _greys(view: np.ndarray) -> np.ndarray:
    """Each frame's mean luma, from evenly spaced rows."""
    step = max(1, view.shape[1] // _GREY_ROWS)
    rows = view[:, step // 2 :: step]
    return np.array(list(map(cv2.sumElems, rows)))[:, :3] @ _LUMA / rows[0, ..., 0].size


class HorizontalFlip(Augmentation):
    """Mirrors the pixels only, not the actions."""

    p: Share = 0.5

    def apply(self, views: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        if rng.random() < self.p:
            for view in views:
                for frame in view:
                    cv2.flip(frame, 1, dst=frame)


def _switch_to_settings(value: Any) -> Any:
    return {"enabled": value} if isinstance(value, bool) else value


Switchable = BeforeValidator(_switch_to_settings)  # `true` stands for the defaults.


class Augmentations(Settings):
    random_crop: Annotated[RandomCrop | None, Switchable] = None
    color_jitter: Annotated[ColorJitter | None, Switchable] = None
    horizontal_flip: Annotated[HorizontalFlip | None, Switchable] = None

    @property
    def steps(self) -> list[Augmentation]:
        steps = (self.random_crop, self.color_jitter, self.horizontal_flip)
        return [step for step in steps if step is not None and step.enabled]
