"""What every source's cameras offer."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np


class Camera(Protocol):
    name: str

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        """The episodes whose file is absent, each with that file's name."""

    def draw(self, episode: int, tiles: Mapping[int, np.ndarray]) -> None:
        """Stretch the frame of each step over its tile, a uint8 [H, W, 3] view.

        `episode` is a position in the source. Errors name the file; the caller adds the rest.
        """
