"""A camera whose frames are encoded pictures inside the data files."""

import io
from collections.abc import Mapping, Sequence

import numpy as np

from openwam.errors import DataError
from openwam.files import file_version
from openwam.pictures import PICTURE_ERRORS, open_picture, stretched
from openwam.sources.lerobot.root import LeRobotRoot


class PictureCamera:
    def __init__(self, root: LeRobotRoot, name: str) -> None:
        self.name, self._root = name, root

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        """Nothing: the pictures come with the rows."""
        return {}

    def version(self, episode: int) -> str:
        locator, path = self._root.locator, self._root.rows.path(episode)
        return f"{locator.file(episode)} {file_version(path)} {locator.first_row[episode]}"

    def groups(self, episode: int, steps: Sequence[int]) -> list[range]:
        cells = self._root.rows.cells(episode, self.name, steps)
        return [
            range(step, step + isinstance(self._source(cell), io.BytesIO))
            for step, cell in zip(steps, cells, strict=True)
        ]

    def draw(self, episode: int, tiles: Mapping[int, np.ndarray]) -> None:
        cells = self._root.rows.cells(episode, self.name, list(tiles))
        for cell, (step, tile) in zip(cells, tiles.items(), strict=True):
            try:
                with open_picture(self._source(cell)) as picture:
                    tile[:] = stretched(picture, *tile.shape[:2])
            except PICTURE_ERRORS as error:
                raise DataError(
                    f"in {self._root.rows.path(episode)}, the picture of step {step} cannot be "
                    f"read ({error}). Export the episode again or leave it out of `episodes`."
                ) from error

    def _source(self, cell: object) -> io.BytesIO | str:
        match cell:
            case {"bytes": bytes(encoded)} | bytes(encoded):
                return io.BytesIO(encoded)
            case {"path": str(name)}:
                return self._root.folder.file(name)
        raise DataError("the cell has neither bytes nor a path")
