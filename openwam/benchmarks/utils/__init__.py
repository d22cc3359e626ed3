"""The client, its payloads and the action conversions. See docs/adapters.md."""

from openwam.benchmarks.utils.client import (
    ServerError,
    build_payload,
    encode_numpy_b64,
    encode_path_b64,
    resize_for_lshape_slot,
)
from openwam.benchmarks.utils.transport import WSPolicyClient

__all__ = [
    "ServerError",
    "WSPolicyClient",
    "build_payload",
    "encode_numpy_b64",
    "encode_path_b64",
    "resize_for_lshape_slot",
]
