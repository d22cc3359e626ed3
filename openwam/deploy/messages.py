"""What clients send and get. meta/protocol.schema.json is generated from these classes."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic_core import from_json

from openwam import wire

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_PROMPT_CHARACTERS = 8192
# Each value costs far more as an object than as text.
MAX_VALUES = 16_384


class MessageError(ValueError):
    """A message that cannot be answered. The connection stays open."""

    code: Any = wire.ERR_INTERNAL  # What OpenWAM answers to bad JSON.


class UnknownTypeError(MessageError):
    code = wire.ERR_UNKNOWN_TYPE


class ObsValidationError(MessageError):
    code = wire.ERR_OBS_VALIDATION


class _Message(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Obs(_Message):
    """One control step."""

    type: Literal["obs"] = wire.OBS
    images: dict[str, str | None] | None = None
    """Base64 pictures by camera. Required, unless the last action said `needs_images: false`."""
    prompt: str | None = Field(default="", max_length=MAX_PROMPT_CHARACTERS)
    state: list[Annotated[FiniteFloat, Field(strict=True)]] | None = None
    """In physical units, in the reader's order."""
    report_needs: bool = False
    """Ask for `needs_images` in the reply."""


class Reset(_Message):
    """The start of an episode."""

    type: Literal["reset"]


class Ping(_Message):
    type: Literal["ping"]
    describe: bool = False
    """Ask for `policy` in the reply."""


class Action(_Message):
    type: Literal["action"] = wire.ACTION
    action: list[float]
    """In physical units, in the reader's order."""
    step: int
    """Counts from 1 since the last reset."""
    latency_ms: float
    needs_images: bool | None = None
    """If false, the next observation may leave out `images`, unless its prompt is new."""


class ResetAck(_Message):
    type: Literal["reset_ack"] = wire.RESET_ACK


class View(_Message):
    name: str
    """What the dataset calls the camera."""
    height: int
    width: int


class Description(_Message):
    benchmark: str | None
    """The benchmark whose action space the policy was trained in."""
    conventions: dict[str, Any]
    """The reader's settings that change what the vectors mean."""
    state_width: int
    """0 if the policy takes no state."""
    cameras: dict[str, View]
    """Those that the policy sees, by their key in `images`."""


class Pong(_Message):
    type: Literal["pong"] = wire.PONG
    representation: str
    policy: Description | None = None


class Error(_Message):
    type: Literal["error"] = wire.ERROR
    code: Literal["unknown_message_type", "obs_validation_error", "internal_error"]
    message: str


Request = Obs | Reset | Ping
Reply = Action | ResetAck | Pong | Error
_REQUESTS: dict[str, type[Request]] = {wire.OBS: Obs, wire.RESET: Reset, wire.PING: Ping}


def parse_json(text: bytes) -> Any:
    comma = -1
    for _ in range(MAX_VALUES):  # Ten times as fast as `count` over megabytes of base64.
        if (comma := text.find(b",", comma + 1)) < 0:
            break
    else:
        raise MessageError(f"The message has over {MAX_VALUES} values. Send pictures as base64.")
    try:
        return from_json(text, cache_strings=False)
    except ValueError as error:
        raise MessageError(f"The message is not JSON: {error}.") from None


def parse_request(fields: Any) -> Request:
    if not isinstance(fields, dict):
        raise MessageError(f"The message must be a JSON object, not {type(fields).__name__}.")
    kind = fields.get("type", wire.OBS)
    if not isinstance(kind, str) or kind not in _REQUESTS:
        raise UnknownTypeError(f"Unknown message type {kind!r:.80}. Valid: obs, reset, ping.")
    try:
        return _REQUESTS[kind].model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise (ObsValidationError if kind == wire.OBS else MessageError)(
            f"`{where:.80}`: {first['msg']}, but it is {first['input']!r:.80}."
        ) from None


def protocol_schema() -> dict[str, Any]:
    schema = TypeAdapter(Request | Reply).json_schema()
    return {"title": "openwam policy server: one WebSocket message", **schema}
