"""Encoding frames as an MP4."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from openwam.errors import ConfigError, DataError, listing
from openwam.video.packets import FULL_RANGE, LIMITED_RANGE
from openwam.video.scale import ONE_THREAD

_BT601 = 6  # ITU-T H.273. It is what swscale makes of RGB.
_X26X_PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow".split()  # noqa: SIM905


@dataclass(frozen=True)
class _Codec:
    encoder: str
    crf: int
    crfs: range
    preset: str
    presets: list[str]
    options: dict[str, str]


# One thread each: workers supply the parallelism, and the bytes then do not depend on the machine.
_CODECS = {
    # Without this option, x264's bytes vary with the processor and, with AVX-512, between runs.
    "h264": _Codec(
        "libx264", 18, range(52), "veryfast", _X26X_PRESETS, {"x264-params": "cpu-independent=1"}
    ),
    "hevc": _Codec(
        "libx265",
        18,
        range(52),
        "ultrafast",  # The next preset takes three times as long, for files a fifth smaller.
        _X26X_PRESETS,
        # lerobot cannot seek in open GOPs, and joins clips without regard to their headers.
        # Tuning for the eye costs time, and moves pixels further from the source.
        {
            "x265-params": "log-level=none:pools=none:frame-threads=1:info=0"
            ":open-gop=0:repeat-headers=1:psy-rd=0"
        },
    ),
    "av1": _Codec(
        "libsvtav1", 30, range(1, 64), "12", list(map(str, range(14))), {"svtav1-params": "lp=1"}
    ),
}


@dataclass(frozen=True)
class Encoding:
    codec: str = "h264"  # h264, hevc or av1.
    crf: int | None = None  # Lower is better and larger. By default 18, or 30 for av1.
    gop: int = 2  # Frames from one keyframe to the next.
    preset: str | None = None  # By default veryfast, ultrafast and 12.
    height: int | None = None  # Taller frames shrink to this, and keep their proportions.

    def __post_init__(self) -> None:
        if self.codec not in _CODECS:
            raise ConfigError(f"The codec is {self.codec!r}. Valid: {listing(_CODECS)}.")
        crfs, presets = _CODECS[self.codec].crfs, _CODECS[self.codec].presets
        if self.crf is not None and self.crf not in crfs:
            raise ConfigError(f"--crf is {self.crf}; {self.codec} takes {crfs[0]} to {crfs[-1]}.")
        if self.preset is not None and self.preset not in presets:
            raise ConfigError(
                f"--preset is {self.preset!r}; {self.codec} takes {listing(presets, limit=20)}."
            )
        if not 1 <= self.gop <= 1_000_000:
            raise ConfigError(f"--gop is {self.gop}, but must be 1 to 1,000,000.")
        if self.height is not None and (self.height < 2 or self.height % 2):
            raise ConfigError(f"--height is {self.height}, but must be even and positive.")

    def with_defaults(self) -> "Encoding":
        codec = _CODECS[self.codec]
        crf = codec.crf if self.crf is None else self.crf
        return replace(self, crf=crf, preset=self.preset or codec.preset)

    def size_of(self, height: int, width: int) -> tuple[int, int]:
        """The height and width at which a frame is stored."""
        if self.height is None or height <= self.height:
            return height, width
        return self.height, max(2, 2 * round(width * self.height / height / 2))


def frame_rate(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(1001)


def encode(
    path: Path, frames: Iterable[np.ndarray | av.VideoFrame], fps: float, encoding: Encoding
) -> int:
    """Returns the number of frames. YUV frames stay YUV, and keep their colour matrix."""
    os.environ.setdefault("SVT_LOG", "1")  # Errors only, not a banner for each clip.
    count, reformatter, period = 0, VideoReformatter(), 1 / frame_rate(fps)
    with av.open(str(path), "w", format="mp4") as container:
        for count, frame in enumerate(map(_as_frame, frames), start=1):
            if count == 1:
                stream, size = _add_stream(container, frame, fps, encoding), _size(frame)
                context = stream.codec_context
            elif _size(frame) != size:
                raise DataError(f"frame {count - 1} is {_size(frame)}, but frame 0 is {size}.")
            is_full = frame.color_range == FULL_RANGE or not _is_plain_yuv(frame)
            frame = reformatter.reformat(
                frame,
                context.width,
                context.height,
                context.pix_fmt,
                src_color_range=FULL_RANGE if is_full else LIMITED_RANGE,
                dst_color_range=context.color_range,
                **ONE_THREAD,
            )
            # A decoded frame's type would be forced on the encoder.
            frame.pts, frame.time_base, frame.pict_type = count - 1, period, PictureType.NONE
            container.mux(stream.encode(frame))
        if count:
            container.mux(stream.encode())
    return count


def _as_frame(frame: np.ndarray | av.VideoFrame) -> av.VideoFrame:
    if isinstance(frame, av.VideoFrame):
        return frame
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
        raise DataError(f"a frame is {frame.dtype} {list(frame.shape)}, not uint8 [H, W, 3].")
    return av.VideoFrame.from_ndarray(frame, "rgb24")


def _is_plain_yuv(frame: av.VideoFrame) -> bool:
    """RGB, grey and JPEG's YUV always have the full range."""
    return not (frame.format.is_rgb or frame.format.name.startswith(("yuvj", "gray")))


def _size(frame: av.VideoFrame) -> str:
    return f"{frame.height}x{frame.width}"


def _add_stream(
    container: Any, frame: av.VideoFrame, fps: float, encoding: Encoding
) -> VideoStream:
    codec, encoding = _CODECS[encoding.codec], encoding.with_defaults()
    chosen = {"crf": encoding.crf, "g": encoding.gop, "preset": encoding.preset}
    options = codec.options | {name: str(value) for name, value in chosen.items()}
    stream = cast(VideoStream, container.add_stream(codec.encoder, frame_rate(fps), options))
    context = stream.codec_context
    context.height, context.width = encoding.size_of(frame.height, frame.width)
    is_odd = context.height % 2 or context.width % 2
    if is_odd and encoding.codec == "av1":
        raise DataError(f"the frames are {_size(frame)}, but av1 needs even sizes. Use h264.")
    if encoding.codec == "hevc" and max(context.height, context.width) < 64:  # x265 would crash.
        raise DataError("hevc needs frames with a side of 64 pixels or more. Use h264.")
    context.pix_fmt = "yuv444p" if is_odd else "yuv420p"
    context.colorspace = frame.colorspace if frame.format.name.startswith("yuv") else _BT601
    # Older releases of av leave a frame's range alone unless its format or size changes too.
    stays_full = frame.color_range == FULL_RANGE and _is_plain_yuv(frame)
    context.color_range, context.thread_count = FULL_RANGE if stays_full else LIMITED_RANGE, 1
    return stream
