"""Compose cameras into one uint8 clip."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.transforms.multiview import Tile, layout_tiles
from openwam.errors import DatasetError, FrameError
from openwam.shared import WarnOnce
from openwam.sources.camera import Camera


@dataclass(frozen=True)
class Clip:
    pixels: np.ndarray  # uint8 [T, H, W, 3]
    tiles: list[Tile]  # Those that show a camera.
    black_filled: list[str]  # Cameras that failed.


class Canvas:
    def __init__(
        self,
        cameras: Sequence[Camera | None],
        settings: ReaderSettings,
        dataset_name: str,
        episode_numbers: np.ndarray,
        tolerated: tuple[type[Exception], ...],
    ) -> None:
        """`cameras` has the head first, and None for an empty place."""
        self._size = (settings.height, settings.width)
        tiling = settings.tiling if settings.multiview else "horizontal"
        tiles = layout_tiles(tiling, len(cameras), *self._size)
        self._places = [
            (camera, tile) for camera, tile in zip(cameras, tiles, strict=True) if camera
        ]
        self._dataset_name, self._numbers = dataset_name, episode_numbers
        self._tolerated = tolerated if settings.black_fill_failed_cameras else ()
        self._report = WarnOnce(len(episode_numbers) * len(cameras))

    def read(self, episode: int, steps: Sequence[int]) -> Clip:
        """One frame for each step. A repeated step is decoded once."""
        clip = Clip(np.zeros((len(steps), *self._size, 3), np.uint8), [], [])
        frame_of = {step: frame for frame, step in enumerate(steps)}
        for place, (camera, tile) in enumerate(self._places):
            view = tile.of(clip.pixels)
            try:
                self._draw(camera, episode, {step: view[at] for step, at in frame_of.items()})
                clip.tiles.append(tile)
            except FrameError as error:
                is_tolerated = any(
                    isinstance(kind, self._tolerated) for kind in (error, error.__cause__)
                )
                if place == 0 or not is_tolerated:
                    raise
                view[:] = 0
                clip.black_filled.append(camera.name)
                self._report(f"Black-filled: {error}", episode * len(self._places) + place)
        for frame, step in enumerate(steps):
            if frame != frame_of[step]:
                clip.pixels[frame] = clip.pixels[frame_of[step]]
        return clip

    def _draw(self, camera: Camera, episode: int, tiles: dict[int, np.ndarray]) -> None:
        try:
            camera.draw(episode, tiles)
        except (DatasetError, OSError) as error:
            raise FrameError(
                f"{self._dataset_name}, episode {self._numbers[episode]}, "
                f"camera {camera.name!r}: {error}"
            ) from error
