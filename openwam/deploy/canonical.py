"""The pipeline of policies that were trained on canonical samples."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, model_validator

from openwam.config import Settings, plain
from openwam.dataloader.transforms.actions import Rotation
from openwam.dataloader.utils.normalization import MODE_FIELDS, Stats, apply_normalization
from openwam.dataloader.vector_space import VectorSpace, covered_dims, denormalize
from openwam.deploy.cameras import Layout, Pictures
from openwam.deploy.messages import ObsValidationError
from openwam.deploy.pipeline import Observation, Pipeline
from openwam.errors import ConfigError
from openwam.stats.store import checked_block
from openwam.stats.summary import FIELDS


class Vector(Settings):
    """How a reader turned one of its two vectors into the model's."""

    width: int = Field(ge=1, le=8192)
    """Before the unify map."""
    mask: list[bool] | None = None
    slots: list[NonNegativeInt] | None = None
    """Null without `unify_action`."""
    statistics: dict[str, list[float]] | None = None

    def space(self, name: str) -> VectorSpace:
        return VectorSpace(name, self.width, self.mask, self.slots is not None, self.slots)


class CanonicalPipeline(Pipeline):
    samples: Literal["canonical"] = "canonical"
    prompt_prefix: str = ""
    normalize_mode: Literal["min-max", "z-score", "quantile"] | None = None
    rotation: Rotation | None = None
    action: Vector
    state: Vector
    has_state: bool = True
    """If not, `proprio` is zero and masked."""

    @classmethod
    def of(cls, reader: Any, padded_widths: tuple[int, int]) -> Self:
        if reader._overrides("denormalize_action"):
            raise ConfigError(
                f"{type(reader).__name__} has a `denormalize_action` of its own, and a bundle "
                "holds no code. Move that conversion to the client's adapter."
            )
        settings, convention = reader._settings, getattr(reader, "CONVENTION", None)
        has_state = "state" in reader._raw_widths or reader._overrides("_proprio_20d")
        state_stats = (reader._state_stats or reader._normalization_stats) if has_state else None
        return cls.parse(
            {
                "layout": Layout.of(reader._frames._canvas),
                "num_frames": settings.num_frames,
                "padded_widths": padded_widths,
                "action_mode": reader._action_mode,
                "benchmark": convention and convention.name,
                "conventions": convention and reader._meaning(),
                "prompt_prefix": reader._sample_prompt(
                    convention.prompt_prefix if convention else ""
                ),
                "normalize_mode": reader._normalize_mode,
                "rotation": settings.transforms.rotation,
                "action": _vector(reader._action_space, reader._normalization_stats, settings),
                "state": _vector(reader._state_space, state_stats, settings),
                "has_state": has_state,
            }
        )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in ("action", "state")[: 1 + self.has_state]:
            vector, space = getattr(self, name), self._spaces[name]
            if mode := self.normalize_mode:
                width = len(range(vector.width)[covered_dims(space, vector.statistics, mode)])
                checked_block(vector.statistics, f"`{name}.statistics`", MODE_FIELDS[mode], {width})
        return self

    @cached_property
    def _spaces(self) -> dict[str, VectorSpace]:
        return {"action": self.action.space("action"), "state": self.state.space("state")}

    @property
    def action_dim(self) -> int:
        return max(self._spaces["action"].width, self.padded_widths[0])

    @property
    def state_dim(self) -> int:
        return max(self._spaces["state"].width, self.padded_widths[1])

    @property
    def state_width(self) -> int:
        return self.state.width * self.has_state

    def observation(self, pictures: Pictures, prompt: str, state: np.ndarray | None) -> Observation:
        if state is not None and (mode := self.normalize_mode):
            state, stats = state.copy(), self.state.statistics
            dims = covered_dims(self._spaces["state"], stats, mode)
            state[:, dims] = apply_normalization(state[:, dims], stats, mode)
        proprio, proprio_mask = self.packed("state", state, 1)
        if not np.isfinite(proprio).all():
            raise ObsValidationError("`state` is too large to normalize.")
        steps = self.num_frames - 1
        _, action_mask = self.packed("action", np.zeros((steps, self.action.width)), steps)
        bare_prompt = prompt.removeprefix(self.prompt_prefix).strip()
        return {
            "first_frame_image": [self.layout.compose(pictures)],
            "prompt": self.prompt_prefix + bare_prompt,
            "proprio": torch.from_numpy(proprio),
            "proprio_mask": torch.from_numpy(proprio_mask),
            "action_mask": torch.from_numpy(action_mask),
        }

    def commands(self, actions: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        space, stats = self._spaces["action"], self.action.statistics
        own = actions[:, : space.width]
        return denormalize(own, space, stats, self.normalize_mode, self.rotation)

    def packed(self, name: str, rows: np.ndarray | None, steps: int) -> list[np.ndarray]:
        """Normalized rows of "action" or "state" as a sample holds them, and their mask."""
        space = self._spaces[name]
        padding = [(0, 0), (0, getattr(self, f"{name}_dim") - space.width)]
        return [np.pad(part, padding) for part in space.pack(rows, steps)]


def _vector(space: VectorSpace, stats: Stats | None, settings: Any) -> dict[str, Any]:
    fields = stats and {key: np.asarray(stats[key], np.float64) for key in FIELDS if key in stats}
    slots = space.gather(np.arange(space.width)) if settings.unify_action else None
    return plain(
        {"width": space.raw_width, "mask": space.raw_mask, "slots": slots, "statistics": fields}
    )
