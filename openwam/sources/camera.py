"""What every source's cameras offer."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np


class Camera(Protocol):
    name: str

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        """The episodes whose file is absent, each with that file's name."""

    def version(self, episode: int) -> str:
        """Text that changes whenever the episode's pictures could. Stored frames are keyed on it.

        It is asked for on every read, and raises if a file is absent.
        """

    def groups(self, episode: int, steps: Sequence[int]) -> list[range]:
        """For each step, the steps of the episode that cost least when decoded together with it.

        An empty range means that `version` does not cover the step's picture.
        """

    def draw(self, episode: int, tiles: Mapping[int, np.ndarray]) -> None:
        """Stretch the frame of each step over its tile, a uint8 [H, W, 3] view.

        `episode` is a position in the source. Errors name the file; the caller adds the rest.
        """
