"""Where the cameras go in the video."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch

from openwam.dataloader.processors import Resize
from openwam.dataloader.transforms.multiview import Tile, layout_tiles
from openwam.errors import ConfigError, DataError, listing

Size = tuple[int, int]  # Height, width.
_ROBOTWIN_SIZE = (384, 320)


@dataclass(frozen=True)
class Mosaic:
    """Tiles on a canvas that just covers the video, and the part of it that is shown."""

    tiles: list[Tile]
    shown: Tile

    @classmethod
    def fitted(cls, layout: str, sizes: Sequence[Size], video_size: Size) -> "Mosaic":
        """The tiles are scaled, not the joined picture, so that each camera is resized once."""
        tiles = _joined(layout, sizes)
        before = extent(tiles)
        scale = max(video / side for video, side in zip(video_size, before, strict=True))

        def scaled(tile: Tile) -> Tile:
            edges = (tile.top, tile.left, tile.top + tile.height, tile.left + tile.width)
            top, left, bottom, right = (int(scale * edge + 0.5) for edge in edges)
            if top == bottom or left == right:
                raise ConfigError(f"`video_size` {list(video_size)} leaves no room for a camera.")
            return Tile(top, left, bottom - top, right - left)

        tiles = list(map(scaled, tiles))
        (height, width), (shown_height, shown_width) = extent(tiles), video_size
        top, left = round((height - shown_height) / 2), round((width - shown_width) / 2)
        return cls(tiles, Tile(top, left, shown_height, shown_width))

    @property
    def is_cropped(self) -> bool:
        return self.shown[2:] != extent(self.tiles)

    def assemble(self, views: Sequence[torch.Tensor]) -> torch.Tensor:
        """From a processor's clips [T, 3, H, W] in [0, 1] to the video [3, T, H, W] in [-1, 1]."""
        canvas = torch.empty(len(views[0]), *extent(self.tiles), 3)
        for view, tile in zip(views, self.tiles, strict=True):
            if view.shape[2:] != tile[2:]:
                view = Resize(tile[2:])(view)
            tile.of(canvas.numpy())[:] = view.permute(0, 2, 3, 1).float().numpy()
        video = torch.from_numpy(self.shown.of(canvas.numpy())).permute(3, 0, 1, 2)
        return video.contiguous().mul_(2).sub_(1)


def view_sizes(views: Sequence[torch.Tensor], frames: int) -> list[Size]:
    if not len(views) or any(view.ndim != 4 or view.shape[:2] != (frames, 3) for view in views):
        raise DataError(
            f"The processor's `camera_views` must give a clip [{frames}, 3, H, W] for each camera, "
            f"but gives {listing(list(view.shape) for view in views)}. Override it to match "
            "`pixel_values`, or use WAMProcessor."
        )
    return [(view.shape[2], view.shape[3]) for view in views]


def extent(tiles: Sequence[Tile]) -> Size:
    return max(t.top + t.height for t in tiles), max(t.left + t.width for t in tiles)


def stacked(sizes: Sequence[Size]) -> list[Tile]:
    tops = accumulate((height for height, _ in sizes), initial=0)
    return [Tile(next(tops), 0, *size) for size in sizes]


def _joined(layout: str, sizes: Sequence[Size]) -> list[Tile]:
    if layout == "robotwin" and len(sizes) > 1:
        if len(sizes) != 3:
            raise ConfigError(
                f"The robotwin layout has three places, but there are {len(sizes)} cameras. "
                "Change `concat_multi_camera`, or set the processor's `num_output_cameras` to 3."
            )
        return layout_tiles("l-shape", 3, *_ROBOTWIN_SIZE)
    is_column = layout == "vertical"
    if len({size[is_column] for size in sizes}) > 1:
        raise ConfigError(
            f"A {layout} layout needs cameras of one {'width' if is_column else 'height'}, but "
            f"they are {listing(map(list, sizes))}. Change their `shape` in `shape_meta`."
        )
    if is_column:
        return stacked(sizes)
    column = stacked([(width, height) for height, width in sizes])
    return [Tile(0, tile.top, tile.width, tile.height) for tile in column]
