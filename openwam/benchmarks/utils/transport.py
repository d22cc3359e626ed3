"""The client's end of the socket."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from threading import Lock
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from openwam.benchmarks.utils.client import ServerError
from openwam.wire import (
    ACTION,
    ERR_INTERNAL,
    ERR_OBS_VALIDATION,
    ERR_UNKNOWN_TYPE,
    ERROR,
    OBS,
    PING,
    PONG,
    RESET,
    RESET_ACK,
    TOKEN_VARIABLE,
)

__all__ = [
    "ACTION",
    "ERROR",
    "ERR_INTERNAL",
    "ERR_OBS_VALIDATION",
    "ERR_UNKNOWN_TYPE",
    "OBS",
    "PING",
    "PONG",
    "RESET",
    "RESET_ACK",
    "ConnectionDropped",
    "WSPolicyClient",
]

_REPLY_TYPES = {OBS: ACTION, RESET: RESET_ACK, PING: PONG}
_LONG_TEXT = 10_000


class ConnectionDropped(ConnectionError):
    """The socket closed before the reply came. The server may or may not have seen the message."""


class WSPolicyClient:
    """One connection, and so one episode at a time. It connects when first used.

    Args:
        timeout: Seconds to wait for a reply, before TimeoutError.
        compression: "deflate" or None.
        token: By default $OPENWAM_SERVE_TOKEN.
    """

    def __init__(
        self,
        ws_url: str,
        timeout: float | None = 300.0,
        open_timeout: float | None = 10.0,
        compression: str | None = None,
        *,
        token: str | None = None,
    ) -> None:
        self._url, self._address, self._compression = ws_url, parse_uri(ws_url), compression
        self.timeout, self.open_timeout = timeout, open_timeout
        self._token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        self._lock = Lock()
        # By process: a forked child must neither use nor close its parent's connection.
        self._connections: dict[int, tuple[ClientConnection, ExitStack]] = {}

    @property
    def is_connected(self) -> bool:
        return os.getpid() in self._connections

    def predict(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """After a drop, the observation is sent once more, as the first step of a new episode."""
        return self._with_retry({**payload, "type": OBS})

    def predict_once(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        return self._exchange({**payload, "type": OBS})

    def reset(self) -> dict[str, Any]:
        return self._with_retry({"type": RESET})

    def ping(self, describe: bool = False) -> dict[str, Any]:
        """With `describe`, the reply's `policy` tells what the policy was trained on."""
        return self._exchange({"type": PING, "describe": True} if describe else {"type": PING})

    def close(self) -> None:
        if held := self._connections.pop(os.getpid(), None):
            held[1].close()

    def __enter__(self) -> WSPolicyClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _with_retry(self, message: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._exchange(message)
        except ConnectionDropped:
            return self._exchange(message)

    def _exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        request = _to_json(message)
        with self._lock:
            connection = self._connection()
            try:
                connection.send(request)
                text = connection.recv(self.timeout)
            except BaseException as error:
                # Or else the late reply would be taken for that of the next message.
                self.close()
                if isinstance(error, ConnectionClosed):
                    raise ConnectionDropped(f"{self._name} closed: {error}.") from error
                if isinstance(error, TimeoutError):
                    raise TimeoutError(f"{self._name} gave no reply in {self.timeout} s.") from None
                raise
        reply = json.loads(text)
        if reply.get("type") == _REPLY_TYPES[message["type"]]:
            return reply
        code = reply.get("code", "")
        status = 500 if code == ERR_INTERNAL else 400
        raise ServerError(status, code, reply.get("message", ""), str(text))

    @property
    def _name(self) -> str:
        return f"The policy server at {self._address.host}:{self._address.port}"

    def _connection(self) -> ClientConnection:
        if not self.is_connected:
            exits = ExitStack()
            try:
                self._connections[os.getpid()] = exits.enter_context(self._connect()), exits
            except InvalidStatus as error:
                body = bytes(error.response.body or b"").decode(errors="replace").strip()
                raise ServerError(error.response.status_code, raw_body=body) from None
            except (OSError, EOFError, InvalidHandshake) as error:
                raise ConnectionError(
                    f"{self._name} cannot be reached: {error}. Is `openwam serve` ready?"
                ) from error
        return self._connections[os.getpid()][0]

    def _connect(self) -> ClientConnection:
        # With a socket of ours, no release of websockets goes through a proxy.
        sock = socket.create_connection((self._address.host, self._address.port), self.open_timeout)
        sock.settimeout(None)
        has_token = self._token and not self._address.user_info
        return connect(
            self._url,
            sock=sock,
            additional_headers={"Authorization": f"Bearer {self._token}"} if has_token else None,
            compression=self._compression,
            open_timeout=self.open_timeout,
            close_timeout=1,
            ping_interval=None,
            max_size=None,
        )


def _to_json(value: Any) -> str:
    """`json.dumps` would spend most of a step on looking through base64 for what to escape."""
    if isinstance(value, Mapping):
        items = (f"{json.dumps(str(key))}:{_to_json(item)}" for key, item in value.items())
        return f"{{{','.join(items)}}}"
    if isinstance(value, str) and len(value) > _LONG_TEXT and _needs_no_escapes(value):
        return f'"{value}"'
    return json.dumps(value, default=_listed)


def _needs_no_escapes(text: str) -> bool:
    is_plain = text.isascii() and '"' not in text and "\\" not in text
    return is_plain and int(np.frombuffer(text.encode(), np.uint8).min()) >= ord(" ")


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"A payload holds text, numbers and arrays, not {type(value).__name__}.")
    return value.tolist()
