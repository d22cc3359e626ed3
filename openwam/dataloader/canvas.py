"""Compose cameras into one uint8 clip."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.transforms.multiview import Tile, layout_tiles
from openwam.errors import DatasetError, FrameError
from openwam.shared import WarnOnce
from openwam.sources.camera import Camera

Frames = dict[int, np.ndarray]  # Step -> uint8 [H, W, 3]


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
        tiles: Sequence[Tile] | None = None,
    ) -> None:
        """`cameras` has the head first, and None for an empty place. `tiles` replaces `tiling`."""
        self.shape = (settings.height, settings.width, 3)
        tiling = settings.tiling if settings.multiview else "horizontal"
        tiles = tiles or layout_tiles(tiling, len(cameras), settings.height, settings.width)
        places = list(zip(cameras, tiles, strict=True))
        self._places = [(camera, tile) for camera, tile in places if camera]
        self._empty_tiles = [tile for camera, tile in places if not camera]
        self._dataset_name, self.episode_numbers = dataset_name, episode_numbers
        self._tolerated = tolerated if settings.black_fill_failed_cameras else ()
        self._report = WarnOnce(len(episode_numbers) * len(cameras))

    @property
    def geometry(self) -> list:
        """All that shapes a frame, besides the files. Stored frames are keyed on it."""
        return [self.shape, [[camera.name, *tile] for camera, tile in self._places]]

    def where(self, episode: int) -> str:
        return f"{self._dataset_name}, episode {self.episode_numbers[episode]}"

    def version(self, episode: int) -> str | None:
        """Text that changes whenever the episode's frames could; None if a file is unreadable."""
        try:
            return "\0".join(camera.version(episode) for camera, _ in self._places)
        except (DatasetError, OSError):
            return None

    def groups(self, episode: int, steps: Sequence[int]) -> list[range]:
        """For each step, those that are best decoded with it. Empty if it must not be kept."""
        by_camera = [camera.groups(episode, steps) for camera, _ in self._places]
        return [
            max(groups, key=len) if all(groups) else range(0)
            for groups in zip(*by_camera, strict=True)
        ]

    def read(
        self,
        episode: int,
        steps: Sequence[int],
        pixels: np.ndarray,
        recall: Callable[[Frames], Frames],
    ) -> Clip:
        """Fill `pixels` with a frame for each step. `recall` fills some, and returns the rest."""
        clip = Clip(pixels, [], [])
        frame_of = {step: frame for frame, step in enumerate(steps)}
        missing = recall({step: pixels[frame] for step, frame in frame_of.items()})
        self._clear_empty_tiles(missing)
        for place, (camera, tile) in enumerate(self._places):
            try:
                if missing:
                    self._draw(camera, tile, episode, missing)
                clip.tiles.append(tile)
            except FrameError as error:
                is_tolerated = any(
                    isinstance(kind, self._tolerated) for kind in (error, error.__cause__)
                )
                if place == 0 or not is_tolerated:
                    raise
                tile.of(pixels)[:] = 0
                clip.black_filled.append(camera.name)
                self._report(f"Black-filled: {error}", episode * len(self._places) + place)
        for frame, step in enumerate(steps):
            if frame != frame_of[step]:
                pixels[frame] = pixels[frame_of[step]]
        return clip

    def compose(self, episode: int, steps: Sequence[int]) -> Frames:
        """New frames with every camera on them, or else an error."""
        frames = dict(zip(steps, np.empty((len(steps), *self.shape), np.uint8), strict=True))
        self._clear_empty_tiles(frames)
        for camera, tile in self._places:
            self._draw(camera, tile, episode, frames)
        return frames

    def _clear_empty_tiles(self, frames: Frames) -> None:
        for tile in self._empty_tiles:
            for frame in frames.values():
                tile.of(frame)[:] = 0

    def _draw(
        self, camera: Camera, tile: Tile, episode: int, frames: Mapping[int, np.ndarray]
    ) -> None:
        try:
            camera.draw(episode, {step: tile.of(frame) for step, frame in frames.items()})
        except (DatasetError, OSError) as error:
            raise FrameError(f"{self.where(episode)}, camera {camera.name!r}: {error}") from error
