"""All that stands between a client and a policy, as plain values that need no dataset."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from openwam.config import Settings
from openwam.dataloader.settings import ActionMode, Count
from openwam.deploy.cameras import Layout, Pictures
from openwam.deploy.messages import ObsValidationError

Observation = dict[str, Any]
Width = Annotated[int, Field(ge=0, le=8192)]


class Pipeline(Settings):
    """What the server needs of any kind of sample."""

    layout: Layout
    num_frames: Count
    """Steps in a training window. A chunk has one action fewer."""
    padded_widths: tuple[Width, Width] = (0, 0)
    """What a mixture widens the action and the state to."""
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
