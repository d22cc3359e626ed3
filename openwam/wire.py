"""The names that the policy server and its clients agree on. See docs/protocol.md."""

from typing import Final

OBS: Final = "obs"
RESET: Final = "reset"
PING: Final = "ping"

ACTION: Final = "action"
RESET_ACK: Final = "reset_ack"
PONG: Final = "pong"
ERROR: Final = "error"

ERR_UNKNOWN_TYPE: Final = "unknown_message_type"
ERR_OBS_VALIDATION: Final = "obs_validation_error"
ERR_INTERNAL: Final = "internal_error"

# The first three places of `camera_layout`.
CAMERA_SLOTS: Final = ("head_camera", "left_wrist_camera", "right_wrist_camera")

DEFAULT_HOST: Final = "127.0.0.1"
DEFAULT_PORT: Final = 8848
TOKEN_VARIABLE: Final = "OPENWAM_SERVE_TOKEN"
