"""What a container says about its video stream."""

from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer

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
    has_start_codes: bool = False  # As stored. They are replaced by lengths as a packet is read.


@dataclass(frozen=True)
class PacketTable:
    """One entry for each packet, in decoding order."""

    format: StreamFormat
    offsets: np.ndarray
    sizes: np.ndarray
    pts_seconds: np.ndarray  # float64
    is_keyframe: np.ndarray
    is_shown: np.ndarray  # False where an edit list cuts the frame; others may still refer to it.
    may_join_clips: bool = True  # If so, a keyframe may need an earlier one's parameter sets.

    @classmethod
    def untimed(
        cls,
        format: StreamFormat,
        offsets: np.ndarray,
        sizes: np.ndarray,
        order: np.ndarray,
        is_keyframe: np.ndarray,
    ) -> "PacketTable":
        """For a stream with a clock elsewhere: its times only sort its frames."""
        is_shown, is_vetted = np.ones(len(order), bool), format.decoder == "hevc"
        return cls(format, offsets, sizes, order * 1.0, is_keyframe, is_shown, not is_vetted)


def video_stream(container: InputContainer) -> av.VideoStream:
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise ValueError("it has no video track in a known codec")
    return container.streams.video[0]
