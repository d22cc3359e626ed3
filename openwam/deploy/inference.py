"""Calling the policy, one request at a time, and checking what it returns."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from openwam.arrays import as_array
from openwam.deploy.messages import MessageError
from openwam.deploy.pipeline import Observation, Pipeline
from openwam.errors import ConfigError

Policy = Callable[[Observation], Any]
_log = logging.getLogger(__name__)


class PolicyError(MessageError):
    """The policy raised, or returned something that is no chunk of actions."""


class PolicyThread:
    """Makes the policy, and then calls it, on one thread.

    Few models are thread-safe, and torch keeps the device and the gradient mode for each thread.
    """

    def __init__(self, make_policy: Callable[[], Policy], pipeline: Pipeline) -> None:
        self._pipeline, self._thread = pipeline, ThreadPoolExecutor(1, "policy")
        self._policy = self._thread.submit(make_policy).result()
        if not callable(self._policy):
            raise ConfigError(
                f"The policy is {self._policy!r:.80}, which cannot be called. A factory must "
                "return a function from an observation to actions."
            )

    def submit(
        self, observation: Observation, state: np.ndarray | None, is_wanted: Callable[[], bool]
    ) -> Future[np.ndarray]:
        """A chunk in physical units. It is skipped if no longer wanted when its turn comes."""
        return self._thread.submit(self._infer, observation, state, is_wanted)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _infer(
        self, observation: Observation, state: np.ndarray | None, is_wanted: Callable[[], bool]
    ) -> np.ndarray:
        if not is_wanted():
            raise CancelledError
        try:
            actions = self._chunk(self._policy(observation))
            with np.errstate(all="ignore"):
                commands = self._pipeline.commands(actions, state)
        except PolicyError:
            raise
        except BaseException as error:  # A policy's `sys.exit` must not end other episodes.
            _log.exception("The policy failed.")
            problem = f"The policy failed: {type(error).__name__}: {error!s:.1000}"
        else:
            if np.isfinite(commands).all():
                return commands
            problem = "The policy returned NaN or infinity."
        # Raised out here, the error does not keep the policy's frames and tensors alive.
        raise PolicyError(problem)

    def _chunk(self, result: Any) -> np.ndarray:
        if isinstance(result, Mapping):
            result = result.get("actions", result.get("action"))
        actions, width = as_array(result), self._pipeline.action_dim
        chunk = actions[0] if actions.ndim == 3 and len(actions) == 1 else np.atleast_2d(actions)
        if chunk.dtype.kind not in "fiu" or chunk.shape[1:] != (width,) or not len(chunk):
            raise PolicyError(
                f"The policy must return numbers of shape [steps, {width}], normalized as in "
                f"training, but it returned {type(result).__name__} of shape {list(actions.shape)}."
            )
        return chunk.astype(np.float64)
