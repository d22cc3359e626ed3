"""One client's episode: from each of its messages to the reply."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any

import numpy as np

from openwam import wire
from openwam.deploy import messages
from openwam.deploy.chunks import ChunkBuffer
from openwam.deploy.inference import PolicyThread
from openwam.deploy.pipeline import Pipeline

_log = logging.getLogger(__name__)
# OpenWAM's client for this benchmark insists on this answer.
_REPRESENTATIONS = {"RoboCasa365": "robocasa365"}


class Session:
    """Not thread-safe: a client's messages are answered one by one."""

    def __init__(
        self,
        pipeline: Pipeline,
        policy: PolicyThread,
        buffer: ChunkBuffer,
        is_open: Callable[[], bool],
    ) -> None:
        self._pipeline, self._policy, self._buffer = pipeline, policy, buffer
        self._is_open, self._reported_black = is_open, set[str]()
        self.reset()

    def reset(self) -> None:
        self._buffer.clear()
        self._step, self._prompt, self._may_omit_images = 0, "", False
        self._memory: dict[str, Any] = {}

    def answer(self, text: bytes) -> str:
        """Never raises."""
        began = time.perf_counter()
        try:
            reply = self.reply(messages.parse_json(text), began)
        except Exception as error:
            reply = _error_reply(error)
            error.__traceback__ = None  # A failed chunk and its traceback hold each other.
        return reply.model_dump_json(exclude_none=True)

    def reply(self, fields: Any, began: float) -> messages.Reply:
        request = messages.parse_request(fields)
        if isinstance(request, messages.Obs):
            return self._act(request, began)
        if isinstance(request, messages.Ping):
            return self._pong(request)
        self.reset()
        return messages.ResetAck()

    def _act(self, obs: messages.Obs, began: float) -> messages.Action:
        prompt, layout = obs.prompt or "", self._pipeline.layout
        is_omitted = obs.images is None and self._may_omit_images and prompt == self._prompt
        pictures = {} if is_omitted else layout.checked(obs.images)
        state = self._pipeline.checked_state(obs.state)
        if prompt != self._prompt:
            self._buffer.clear()  # Those actions were for another task.
            self._prompt = prompt

        def infer() -> Future[np.ndarray]:
            for slot in layout.cameras.keys() - pictures.keys() - self._reported_black:
                _log.warning("A client sends no %s, so the policy sees it black.", slot)
                self._reported_black.add(slot)
            observation = self._pipeline.observation(pictures, prompt, state)
            observation |= {"step": self._step, "memory": self._memory}
            return self._policy.submit(observation, state, self._is_open)

        self._may_omit_images = False
        action = self._buffer.pop(infer)
        self._step += 1
        self._may_omit_images = obs.report_needs and not self._buffer.may_infer
        return messages.Action(
            action=action.tolist(),
            step=self._step,
            latency_ms=round(1000 * (time.perf_counter() - began), 2),
            needs_images=self._buffer.may_infer if obs.report_needs else None,
        )

    def _pong(self, ping: messages.Ping) -> messages.Pong:
        pipeline, cameras = self._pipeline, self._pipeline.layout.cameras
        description = messages.Description(
            benchmark=pipeline.benchmark,
            conventions=pipeline.conventions,
            state_width=pipeline.state_width,
            cameras={
                slot: messages.View(**camera.model_dump()) for slot, camera in cameras.items()
            },
        )
        return messages.Pong(
            representation=_REPRESENTATIONS.get(str(pipeline.benchmark), pipeline.action_mode),
            policy=description if ping.describe else None,
        )


def _error_reply(error: Exception) -> messages.Error:
    if isinstance(error, messages.MessageError):
        # A policy's error may quote a file name that is not UTF-8.
        text = str(error).encode(errors="backslashreplace").decode()
        return messages.Error(code=error.code, message=text)
    if not isinstance(error, CancelledError):  # The connection is closing.
        _log.error("A message could not be answered.", exc_info=error)
    return messages.Error(code=wire.ERR_INTERNAL, message=f"{error!r:.1000}")
