"""Who may connect."""

import hmac
import ipaddress
import os
import re
from contextlib import suppress
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import InvalidHeader
from websockets.headers import parse_authorization_basic
from websockets.http11 import Request, Response

from openwam.errors import ConfigError
from openwam.wire import TOKEN_VARIABLE

_TOKEN = re.compile(r"[\w.~+/=-]{16,512}", re.ASCII)
_NEW_TOKEN = 'Make one with `python -c "import secrets; print(secrets.token_urlsafe())"`.'


def checked_token(host: str, token: str | None) -> str | None:
    """The token that clients must give: this one, or else the environment's."""
    token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip() or None
    if token is None and not _is_loopback(host):
        raise ConfigError(
            f"Other machines could reach {host!r}, so it needs a token: set {TOKEN_VARIABLE} for "
            f"the server and its clients. {_NEW_TOKEN}"
        )
    if token is not None and not _TOKEN.fullmatch(token):
        raise ConfigError(f"A token is 16 to 512 letters, digits and -._~+/=. {_NEW_TOKEN}")
    return token


def refusal(connection: ServerConnection, request: Request, token: str | None) -> Response | None:
    # Browsers always send it, and would let any page reach a port on this machine.
    if "Origin" in request.headers:
        return connection.respond(
            HTTPStatus.FORBIDDEN, "Web pages may not connect. Send no Origin header.\n"
        )
    if token is None or any(
        hmac.compare_digest(_offered(header).encode(errors="replace"), token.encode())
        for header in request.headers.get_all("Authorization")[:1]
    ):
        return None
    response = connection.respond(
        HTTPStatus.UNAUTHORIZED, f"The token is missing or wrong. Set {TOKEN_VARIABLE}.\n"
    )
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _offered(header: str) -> str:
    """A bearer token, or the password of ws://name:token@host."""
    with suppress(InvalidHeader, ValueError):
        return parse_authorization_basic(header)[1]
    scheme, _, token = header.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
