"""Several keys as one vector of the model's width."""

from dataclasses import dataclass
from typing import Any

import torch

from openwam.dataloader.processors.targets import from_target
from openwam.errors import ConfigError


@dataclass(frozen=True)
class ConcatLeftAlign:
    """Joins the keys in `shape_meta` order, and pads with zeros on the right."""

    action_target_dim: int | None = None
    state_target_dim: int | None = None

    def merged_width(self, vector: str, widths: dict[str, int]) -> int:
        real, target = sum(widths.values()), getattr(self, f"{vector}_target_dim")
        if target is not None and (not isinstance(target, int) or target < real):
            raise ConfigError(
                f"`{vector}_target_dim` is {target!r}, but the {vector} keys are {real} wide. "
                "Vectors are padded, never cut: raise it."
            )
        return target or real

    def merge(
        self, vector: str, parts: dict[str, Any], widths: dict[str, int]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The joined values, and a mask [width] that is true on the padding."""
        joined = torch.cat([parts[key] for key in widths], dim=-1)
        real, width = joined.shape[-1], self.merged_width(vector, widths)
        return torch.nn.functional.pad(joined, (0, width - real)), torch.arange(width) >= real

    def split(self, vector: str, merged: torch.Tensor, widths: dict[str, int]) -> dict[str, Any]:
        if merged.ndim < 2 or merged.shape[-1] != self.merged_width(vector, widths):
            raise ConfigError(
                f"Expected the {vector} as [..., steps, {self.merged_width(vector, widths)}], "
                f"but its shape is {list(merged.shape)}."
            )
        parts = merged[..., : sum(widths.values())].split(list(widths.values()), dim=-1)
        return dict(zip(widths, parts, strict=True))


def as_merger(given: Any) -> ConcatLeftAlign:
    """From a config, from nothing, or from FastWAM's object of the same name."""
    merger = from_target(given or {}, [ConcatLeftAlign], ConcatLeftAlign)
    if type(merger).__name__ != ConcatLeftAlign.__name__:
        raise ConfigError(f"`action_state_merger` must be a ConcatLeftAlign, not {merger!r:.80}.")
    return ConcatLeftAlign(merger.action_target_dim, merger.state_target_dim)
