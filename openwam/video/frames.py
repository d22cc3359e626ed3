"""Frames of a video file by time, as a tensor."""

import os
from collections.abc import Sequence

import numpy as np
import torch

from openwam.arrays import as_array
from openwam.config import choose
from openwam.errors import ConfigError, FrameError, MissingFileError
from openwam.video.decoder import VideoFile
from openwam.video.scale import draw_frame

_BACKENDS = ("torchcodec", "pyav", "video_reader")


def decode_video_frames(
    video_path: str | os.PathLike[str],
    timestamps: Sequence[float],
    tolerance_s: float = 1e-4,
    backend: str | None = None,
    output_dtype: torch.dtype = torch.float32,
) -> torch.Tensor:
    """The frames of an MP4 file at those seconds, in that order, as RGB [n, 3, H, W].

    Args:
        tolerance_s: How far the nearest frame may lie from each time.
        backend: FastWAM's names are accepted. One exact decoder serves them all.
        output_dtype: torch.uint8 gives 0 to 255, and a floating type 0 to 1.
    """
    if backend is not None:
        choose(backend, _BACKENDS, "video backend")
    if output_dtype != torch.uint8 and not getattr(output_dtype, "is_floating_point", False):
        raise ConfigError(f"`output_dtype` must be torch.uint8 or a float, not {output_dtype!r}.")
    wanted = as_array(timestamps).astype(np.float64)
    if wanted.ndim != 1 or not wanted.size:
        raise ConfigError(f"`timestamps` must list one time or more, not {timestamps!r:.80}.")
    if not os.path.isfile(video_path):
        raise MissingFileError(f"There is no video file {video_path}.")

    with VideoFile(os.fspath(video_path)) as video:
        seconds = video.index.pts_seconds
        frames = ((seconds[:-1] + seconds[1:]) / 2).searchsorted(wanted)
        if not (is_near := np.abs(seconds[frames] - wanted) <= tolerance_s).all():
            at = int(np.argmin(is_near))
            raise FrameError(
                f"{video_path} has no frame within {tolerance_s:g} s of {wanted[at]:.6f} s. The "
                f"nearest is at {seconds[frames[at]]:.6f} s. Check that, or raise `tolerance_s`."
            )
        clip = None
        for frame, picture in video.decode(frames.tolist()):
            if clip is None:
                clip = np.empty((len(frames), picture.height, picture.width, 3), np.uint8)
            first, *repeats = np.flatnonzero(frames == frame)
            draw_frame(picture, clip[first])
            clip[repeats] = clip[first]
    pixels = torch.from_numpy(clip).permute(0, 3, 1, 2)
    return pixels if output_dtype == torch.uint8 else pixels.to(output_dtype).div_(255)
