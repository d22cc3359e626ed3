"""`shape_meta`: the cameras, actions and states that a model takes, in order."""

from collections.abc import Container
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from openwam.config import Settings

Side = Annotated[int, Field(ge=1, le=8192)]
Key = Annotated[str, BeforeValidator(str)]  # YAML reads the camera `0` as a number.
VECTORS = ("action", "state")
Batch = dict[str, Any]  # With "action" and "state", each {key: tensor [..., steps, width]}.
_PREFIXES = {"images": "observation.images", "state": "observation.state", "action": "action"}


class ImageMeta(Settings):
    key: Key
    raw_shape: list[int] | None = None
    """The recording's [3, H, W]. The files' own size counts."""
    shape: tuple[Literal[3], Side, Side]
    """After the transforms."""


class VectorMeta(Settings):
    key: Key
    raw_shape: Side
    """The column's width."""
    shape: Side
    """The width after the transforms."""


class ShapeMeta(Settings):
    images: list[ImageMeta] = Field(min_length=1, max_length=64)
    action: list[VectorMeta] = Field(min_length=1)
    state: list[VectorMeta] = Field(min_length=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for group in _PREFIXES:
            if len(set(keys := self.keys_of(group))) < len(keys):
                raise ValueError(f"`{group}` names a key twice: {keys}.")
        return self

    def keys_of(self, group: str) -> list[str]:
        return [entry.key for entry in getattr(self, group)]

    def widths(self, vector: str, raw: bool = False) -> dict[str, int]:
        return {item.key: item.raw_shape if raw else item.shape for item in getattr(self, vector)}

    def columns(self, group: str, present: Container[str]) -> dict[str, str]:
        """The LeRobot column of each key. A key may also be a column's whole name."""
        prefix = _PREFIXES[group]
        usual = {k: prefix if k == "default" else f"{prefix}.{k}" for k in self.keys_of(group)}
        return {k: k if name not in present and k in present else name for k, name in usual.items()}
