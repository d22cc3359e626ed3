"""All that stands between a client and a policy, as plain values that need no dataset."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, model_validator

from openwam.config import Settings
from openwam.dataloader.settings import ActionMode, Count
from openwam.dataloader.transforms.actions import Rotation
from openwam.dataloader.utils.normalization import MODE_FIELDS, apply_normalization
from openwam.dataloader.vector_space import VectorSpace, covered_dims, denormalize
from openwam.deploy.cameras import Layout, Pictures
from openwam.deploy.messages import ObsValidationError
from openwam.stats.store import checked_block

Observation = dict[str, Any]


class Pipeline(Settings):
    """What the server needs of any kind of sample."""

    layout: Layout
    num_frames: Count
    """Steps in a training window. A chunk has one action fewer."""
    action_mode: ActionMode = "joint"
    benchmark: str | None = None
    conventions: dict[str, Any] = {}  # noqa: RUF012
    """The reader's settings that change what the vectors mean."""

    @property
    @abstractmethod
    def action_dim(self) -> int:
        """The width of the policy's actions."""

    @property
    @abstractmethod
    def state_width(self) -> int:
        """The width of a client's state; 0 if the policy takes none."""

    @abstractmethod
    def observation(self, pictures: Pictures, prompt: str, state: np.ndarray | None) -> Observation:
        """The policy's input, under the keys of a training sample."""

    @abstractmethod
    def commands(self, actions: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        """The policy's output [T, action_dim] for that state, in physical units."""

    def checked_state(self, state: list[float] | None) -> np.ndarray | None:
        """Shape [1, state_width]."""
        if not self.state_width:
            return None
        if state is None or len(state) != self.state_width:
            raise ObsValidationError(
                f"`state` must hold {self.state_width} numbers, in physical units and the "
                f"reader's order, but it {'is missing' if state is None else f'has {len(state)}'}."
            )
        if max(map(abs, state)) > float(np.finfo(np.float32).max):
            raise ObsValidationError("`state` holds a number that is too large for float32.")
        return np.array([state])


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
    """For policies trained on canonical samples."""

    samples: Literal["canonical"] = "canonical"
    prompt_prefix: str = ""
    normalize_mode: Literal["min-max", "z-score", "quantile"] | None = None
    rotation: Rotation | None = None
    action: Vector
    state: Vector
    has_state: bool = True
    """If not, `proprio` is zero and masked."""
    padded_widths: tuple[Annotated[int, Field(ge=0, le=8192)], ...] = Field(
        default=(0, 0), min_length=2, max_length=2
    )
    """What a mixture widens the action and the state to."""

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
