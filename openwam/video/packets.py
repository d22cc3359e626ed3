"""What a container says about its video stream."""

from dataclasses import dataclass

import numpy as np

UNSPECIFIED_MATRIX = 2  # ITU-T H.273.
UNSPECIFIED_RANGE, LIMITED_RANGE, FULL_RANGE = 0, 1, 2  # FFmpeg's AVColorRange.


@dataclass(frozen=True)
class StreamFormat:
    """All that a decoder needs before its first packet."""

    decoder: str
    extradata: bytes
    # The container's colour tags; tags in the bitstream override them.
    color_matrix: int = UNSPECIFIED_MATRIX
    color_range: int = UNSPECIFIED_RANGE


@dataclass(frozen=True)
class PacketTable:
    """One entry for each packet, in decoding order."""

    format: StreamFormat
    offsets: np.ndarray
    sizes: np.ndarray
    pts_seconds: np.ndarray  # float64
    is_keyframe: np.ndarray
    is_shown: np.ndarray  # False where an edit list cuts the frame; others may still refer to it.
