"""`PolicyServer`."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from openwam.deploy.bundle import Bundle, Folder, load_bundle
from openwam.deploy.chunks import ChunkBuffer, Schedule
from openwam.deploy.inference import Policy, PolicyThread
from openwam.deploy.listener import Listener
from openwam.deploy.messages import MAX_MESSAGE_BYTES, ObsValidationError
from openwam.deploy.session import Session
from openwam.errors import ConfigError
from openwam.wire import DEFAULT_HOST, DEFAULT_PORT

__all__ = ["MAX_MESSAGE_BYTES", "ObsValidationError", "PolicyServer"]


class PolicyServer:
    """Answers observations with actions in physical units. See docs/serving.md.

    Args:
        policy: From an observation to normalized actions [steps, action_dim].
        bundle: A folder that `save_bundle` wrote to, or what `load_bundle` returned.
        inference_mode: "async" computes the next chunk while this one is carried out.
        inference_horizon: How many actions of each chunk are used. By default, all.
        inference_delay_steps: How many steps ahead the next chunk is begun. By default, a quarter
            of the horizon.
        is_factory: `policy` takes the bundle and returns the policy, on the policy's own thread.
    """

    def __init__(
        self,
        policy: Callable[[Any], Any],
        bundle: Bundle | Folder,
        *,
        inference_mode: str = "sync",
        inference_horizon: int | None = None,
        inference_delay_steps: int | None = None,
        max_connections: int = 128,
        is_factory: bool = False,
    ) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle)
        schedule = Schedule.parse({k: v for k, v in locals().items() if k in Schedule.model_fields})
        chunk_steps = self.bundle.pipeline.num_frames - 1
        self._horizon, self._delay = schedule.inference_horizon, schedule.delay(chunk_steps)
        if max_connections < 1:
            raise ConfigError(f"`max_connections` is {max_connections}; it must be 1 or more.")
        self._max_connections = max_connections
        self._listener: Listener | None = None

        def make_policy() -> Policy:
            return policy(self.bundle) if is_factory else policy

        self._policy = PolicyThread(make_policy, self.bundle.pipeline)
        self._own_session = self._new_session(lambda: True)

    def predict(self, obs: dict[str, Any]) -> dict[str, Any]:
        """The reply to a message, without a socket and in an episode of its own. Errors raise."""
        return self._own_session.reply(obs, time.perf_counter()).model_dump(exclude_none=True)

    def reset(self) -> None:
        """Start a new episode for `predict`."""
        self._own_session.reset()

    def start(
        self, host: str = DEFAULT_HOST, port: int = DEFAULT_PORT, token: str | None = None
    ) -> Self:
        """Serve in the background. Port 0 takes a free one; `url` and `port` tell which.

        Any host but a loopback address needs a token, by default $OPENWAM_SERVE_TOKEN.
        """
        if self._listener:
            raise RuntimeError(f"This server was already started, on {self._listener.url}.")
        self._listener = listener = Listener(host, port, token)
        self.url, self.port = listener.url, listener.port
        listener.start(self._new_session, self._max_connections)
        return self

    def run(
        self, host: str = DEFAULT_HOST, port: int = DEFAULT_PORT, token: str | None = None
    ) -> None:
        """Serve until Ctrl-C or `shutdown`."""
        self.start(host, port, token).wait()

    def wait(self) -> None:
        """Block until Ctrl-C or `shutdown`."""
        with self, suppress(KeyboardInterrupt):
            if self._listener:
                self._listener.wait()

    def shutdown(self) -> None:
        """Close every connection for good. A call of the policy is left to finish."""
        self._policy.close()
        if self._listener:
            self._listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _new_session(self, is_open: Callable[[], bool]) -> Session:
        buffer = ChunkBuffer(self._horizon, self._delay)
        return Session(self.bundle.pipeline, self._policy, buffer, is_open)
