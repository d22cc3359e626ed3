"""Copy a stretch of an H.265 stream into an MP4 file, on a new clock, without decoding it."""

import io
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from openwam.video import annexb, hevc, nal
from openwam.video.decoder import Video
from openwam.video.index import VideoIndex
from openwam.video.packets import StreamFormat

# Frames by which decoding runs ahead of showing. Clips can be joined only if they agree on it.
USUAL_DELAY = 2


@dataclass(frozen=True)
class Cut:
    """The packets that hold a stretch of frames, with the frames that those depend on."""

    positions: np.ndarray  # Of the packets in the source.
    places: np.ndarray  # Of their pictures in the copy.
    lead: int  # Frames before the stretch, from its keyframe on.

    @property
    def offsets(self) -> np.ndarray:
        """For each packet, how much later its picture is shown than stored."""
        return self.places - np.arange(len(self.places))

    @property
    def delay(self) -> int:
        return max(USUAL_DELAY, -int(self.offsets.min()))

    def can_be_joined(self, video: Video) -> bool:
        """Whether the copy may follow another clip in one file."""
        first = memoryview(video.packet(int(self.positions[0])))
        return self.delay == USUAL_DELAY and nal.resets_hevc_decoder(first, video.index.format)


def cut(index: VideoIndex, frames: np.ndarray) -> Cut | None:
    """None unless `frames` follow one another, in a stream whose packets can be copied."""
    if index.may_join_clips or (np.diff(frames) != 1).any():
        return None
    runs, rank = index.packet_runs(frames.tolist()), index.rank_of_packet
    first = runs[0].start
    if not index.is_keyframe[first] or rank[first] > frames[0]:
        return None
    positions = np.arange(first, runs[-1].stop)
    positions = positions[rank[positions] >= rank[first]]  # The rest refer to what is cut off.
    ranks = rank[positions]
    return Cut(positions, ranks.argsort().argsort(), int((ranks < frames[0]).sum()))


def write_cut(
    path: Path, video: Video, stretch: Cut, picture: av.VideoFrame, rate: Fraction
) -> None:
    """`picture` is any frame of the video: the file states its size and colours."""
    stream_format = video.index.format
    units = list(hevc.record_units(stream_format.extradata))
    parameter_sets = _framed(units, stream_format)
    # Other readers seek to a keyframe for the frames shown just before it, and lose them. So the
    # keyframes of open GOPs are not marked.
    is_keyframe = video.index.is_keyframe[stretch.positions] & (stretch.offsets == 0)
    delay = stretch.delay
    headers = io.BytesIO(b"".join(annexb.START_CODE + unit for unit in units))
    with av.open(headers, "r", format="hevc") as template, av.open(path, "w", "mp4") as container:
        # A stream that is made from a template opens no encoder.
        stream = container.add_stream_from_template(template.streams.video[0], opaque=True)
        context = stream.codec_context
        context.extradata, context.pix_fmt = stream_format.extradata, picture.format.name
        context.width, context.height = picture.width, picture.height
        context.colorspace, context.color_range = picture.colorspace, picture.color_range
        context.framerate, stream.time_base = rate, 1 / rate
        for step, (position, place) in enumerate(
            zip(stretch.positions.tolist(), stretch.places.tolist(), strict=True)
        ):
            packet = video.packet(position)
            if is_keyframe[step]:  # With its parameter sets, it survives being joined to others.
                packet = av.Packet(parameter_sets + bytes(packet))
            packet.is_keyframe = bool(is_keyframe[step])
            packet.stream, packet.time_base = stream, 1 / rate
            packet.pts, packet.dts, packet.duration = place, step - delay, 1
            container.mux(packet)


def _framed(units: list[bytes], stream: StreamFormat) -> bytes:
    length_bytes = hevc.length_bytes(stream.extradata)
    return b"".join(len(unit).to_bytes(length_bytes) + unit for unit in units)
