"""The sockets: an event loop on a thread of its own, and a session for each connection."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from threading import Thread

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.protocol import State

from openwam.deploy.access import checked_token, refusal
from openwam.deploy.messages import MAX_MESSAGE_BYTES
from openwam.deploy.session import Session
from openwam.errors import ConfigError

NewSession = Callable[[Callable[[], bool]], Session]


class Listener:
    def __init__(self, host: str, port: int, token: str | None) -> None:
        host = host.strip().strip("[]")
        host = "127.0.0.1" if host.lower() == "localhost" else host
        self._token, is_ipv6 = checked_token(host, token), ":" in host
        try:
            family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise ConfigError(
                f"Cannot listen on {host!r}, port {port}: {error}. Choose another; port 0 takes "
                "any that is free."
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"ws://{f'[{host}]' if is_ipv6 else host}:{self.port}"
        self._stopped: Future[None] = Future()
        self._thread: Thread | None = None
        self._connections = 0

    def start(self, new_session: NewSession, max_connections: int) -> None:
        self._new_session, self._max_connections = new_session, max_connections
        self._workers = ThreadPoolExecutor(max_connections, "session")
        self._thread = Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()

    def close(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)
        if self._thread:
            self._thread.join()
        self._socket.close()

    def wait(self) -> None:
        self._stopped.result()

    async def _serve(self) -> None:
        async with serve(
            self._converse,
            sock=self._socket,
            process_request=self._admit,
            compression=None,
            server_header=None,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=1,
            # Pings let TCP notice a peer that has vanished; a busy simulator may answer late.
            ping_interval=60,
            ping_timeout=None,
            close_timeout=1,
        ):
            await asyncio.wrap_future(self._stopped)
        self._workers.shutdown(wait=False)

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if response := refusal(connection, request, self._token):
            return response
        if self._connections >= self._max_connections:
            return connection.respond(
                HTTPStatus.SERVICE_UNAVAILABLE,
                f"The server has its limit of {self._max_connections} connections. Close one, or "
                "raise --max-connections.\n",
            )
        # The place is held until the handler ends, and with it the work that it asked for.
        self._connections += 1
        asyncio.current_task().add_done_callback(self._leave)  # type: ignore[union-attr]
        return None

    def _leave(self, _: object) -> None:
        self._connections -= 1

    async def _converse(self, connection: ServerConnection) -> None:
        session = self._new_session(lambda: connection.state is State.OPEN)
        loop = asyncio.get_running_loop()
        with suppress(ConnectionClosed):
            while True:  # Also after a drop, until the messages that were queued are let go.
                text = await connection.recv(decode=False)
                if connection.state is State.OPEN:
                    reply = await loop.run_in_executor(self._workers, session.answer, text)
                    with suppress(ConnectionClosed):
                        await connection.send(reply)
        session.reset()
        # A drop leaves the last message in a reference cycle, and with torch loaded, the garbage
        # collector waits for hundreds of those.
        if error := connection.protocol.parser_exc:
            error.__traceback__ = None
