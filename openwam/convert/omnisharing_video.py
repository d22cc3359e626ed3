"""One OmniSharing camera as a LeRobot video: its packets where they line up, else its frames."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from openwam.convert.encoding import Encoding, frame_rate
from openwam.convert.episode import CopiedVideo, Frames
from openwam.errors import DataError
from openwam.sources.omnisharing import Episode
from openwam.sources.omnisharing.cameras import Calibration, CoverageError, Stream
from openwam.video.remux import Cut, cut, write_cut


@dataclass(frozen=True)
class VideoRules:
    encoding: Encoding
    copy: bool
    will_be_joined: bool  # v2.1: a video holds just its rows, and lerobot's upgrade joins them.
    max_gap_ms: float


def convert_camera(
    episode: Episode, name: str, rules: VideoRules
) -> tuple[Frames | CopiedVideo, dict[str, Any]]:
    """The video, and its calibration at the stored size."""
    try:
        stream, frames = episode.camera(name), episode.frame_numbers(name, rules.max_gap_ms)
    except CoverageError as error:
        raise DataError(f"{error} See --camera and --max-camera-gap-ms.") from error
    with stream.video() as video:
        stretch = cut(video.index, frames) if rules.copy else None
        if stretch and rules.will_be_joined:
            is_exact = len(stretch.places) == len(frames)
            stretch = stretch if is_exact and stretch.can_be_joined(video) else None
        keyframe = video.index.groups(frames[:1].tolist())[0][0]
        [picture] = video.decode_in_order([keyframe])
    size = picture.height, picture.width
    stored = rules.encoding.size_of(*size)
    calibration = asdict(_resized(stream.calibration, *np.divide(stored, size)))
    if stretch and stored == size:
        return CopiedVideo(partial(_copy, stream, stretch, picture), stretch.lead), calibration
    return stream.pictures(frames.tolist()), calibration


def _copy(stream: Stream, stretch: Cut, picture: av.VideoFrame, path: Path, fps: float) -> None:
    with stream.video() as video:
        write_cut(path, video, stretch, picture, frame_rate(fps))


def _resized(calibration: Calibration, down: float, across: float) -> Calibration:
    """Pixel centres lie at whole numbers, as in OpenCV."""
    scale = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    intrinsics, height, width = calibration.intrinsics, calibration.height, calibration.width
    return replace(
        calibration,
        intrinsics=None if intrinsics is None else scale @ intrinsics,
        height=height and round(height * down),
        width=width and round(width * across),
    )
