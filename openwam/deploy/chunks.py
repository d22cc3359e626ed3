"""One episode's buffer of actions, and when to ask the policy for more.

The schedule goes by steps, never by the clock, so a slow policy gives the same actions as a fast.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from openwam.config import Settings, one_of

Mode = Literal["sync", "async"]
Infer = Callable[[], Future[np.ndarray]]  # Starts on the current observation.


class Schedule(Settings):
    inference_mode: Annotated[Mode, one_of(Mode)] = "sync"
    inference_horizon: PositiveInt | None = None
    inference_delay_steps: PositiveInt | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.inference_delay_steps and self.inference_mode == "sync":
            raise ValueError("`inference_delay_steps` needs `inference_mode` async.")
        return self

    def delay(self, chunk_steps: int) -> int:
        """How many steps before the buffer runs out the next chunk is begun."""
        if self.inference_mode == "sync":
            return 0
        return self.inference_delay_steps or max(1, (self.inference_horizon or chunk_steps) // 4)


class ChunkBuffer:
    def __init__(self, horizon: int | None, delay: int) -> None:
        self._horizon, self._delay = horizon, delay
        self._actions: deque[np.ndarray] = deque()
        # The next chunk, and how many of its steps will have passed when it takes over.
        self._next: tuple[Future[np.ndarray], int] | None = None

    @property
    def may_infer(self) -> bool:
        """Whether the next `pop` could need its observation."""
        return len(self._actions) <= (0 if self._next else self._delay)

    def pop(self, infer: Infer) -> np.ndarray:
        """The action for this step. After an error, the step can be tried again."""
        if not self._actions and self._next:
            (chunk, passed), self._next = self._next, None
            self._actions.extend(chunk.result()[passed:][: self._horizon])
        if not self._actions:
            self._actions.extend(infer().result()[: self._horizon])
        elif self.may_infer:
            self._next = infer(), len(self._actions)
        return self._actions.popleft()

    def clear(self) -> None:
        if self._next:
            self._next[0].cancel()
        self._actions, self._next = deque(), None
