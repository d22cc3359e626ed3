"""The terms in which a benchmark is described."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# Checkpoints depend on this text, its final space included.
VIDEO_PROMPT_PREFIX = (
    "A video recorded from a robot's point of view executing the following instruction: "
)


@dataclass(frozen=True)
class Space:
    """A vector: the name of each dimension, and the unified slots that they go to."""

    names: tuple[str, ...]
    slots: tuple[str, ...]

    @property
    def rot6d_dims(self) -> list[int]:
        """The dimensions that normalization leaves alone."""
        return [at for at, name in enumerate(self.names) if "rot6d" in name]


ROT6D = tuple(f"rot6d_{entry}" for entry in ("00", "10", "20", "01", "11", "21"))
ARM = Space(("x", "y", "z", *ROT6D, "gripper_open"), ("0-9",))
TWO_ARMS = Space(
    tuple(f"{side}_{name}" for side in ("left", "right") for name in ARM.names), ("0-9", "34-43")
)


@dataclass(frozen=True)
class Convention:
    name: str
    action: Space
    state: Space
    cameras: tuple[tuple[str, ...], ...]  # Head, left, right: what the releases call each.
    prompt_prefix: str = ""

    def default_cameras(self) -> list[str | None]:
        return [names[0] if names else None for names in self.cameras]

    def stored_camera(self, name: str, stored: Container[str]) -> str:
        """What a release that has the cameras `stored` calls the camera `name`."""
        others = next((names for names in self.cameras if name in names), ())
        return next((other for other in (name, *others) if other in stored), name)


def joined(*parts: ArrayLike) -> np.ndarray:
    """Vectors [..., n] laid end to end."""
    return np.concatenate([np.asarray(part) for part in parts], axis=-1)


def arm_parts(arm: ArrayLike) -> list[np.ndarray]:
    """Position [..., 3], rot6d [..., 6], gripper [..., 1], and whatever follows them."""
    return np.split(np.asarray(arm), [3, 9, 10], axis=-1)
