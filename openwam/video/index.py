"""Which packets of a file must be decoded to get given frames."""

from collections.abc import Sequence
from itertools import islice
from typing import BinaryIO, Final

import av
import numpy as np

from openwam.files import unreadable
from openwam.video import mp4
from openwam.video.packets import PacketTable, StreamFormat, video_stream

_SIDES: Final = ("left", "right")


class VideoIndex:
    """A file's frames, numbered from zero in presentation order."""

    def __init__(self, packets: PacketTable) -> None:
        self.format = packets.format
        self.offsets, self.sizes = packets.offsets, packets.sizes
        by_time = np.argsort(packets.pts_seconds, kind="stable")
        self.rank_of_packet = np.argsort(by_time)
        self.packet_of_frame = by_time[packets.is_shown[by_time]]
        self.pts_seconds = packets.pts_seconds[self.packet_of_frame]
        if not len(self):
            raise ValueError("it has no frames")
        # Go by time, not by position: in an open GOP, a frame stored after a keyframe but shown
        # before it refers to the GOP before.
        keyframes = by_time[packets.is_keyframe[by_time]]
        self.is_keyframe = packets.is_keyframe
        self.may_join_clips = packets.may_join_clips
        # The decoder's notes, by keyframe.
        self.parameter_packets: dict[int, int | None] = {} if self.may_join_clips else {0: None}
        self._run_starts = np.append(0, keyframes)
        self._run_start_of_frame = np.searchsorted(
            packets.pts_seconds[keyframes], self.pts_seconds, side="right"
        )

    def __len__(self) -> int:
        return len(self.packet_of_frame)

    @property
    def nbytes(self) -> int:
        return 7 * self.offsets.nbytes

    def groups(self, frames: Sequence[int]) -> list[tuple[int, int]]:
        """For each frame, the first and the end of the frames that share its keyframe."""
        keyframes = self._run_start_of_frame
        starts, stops = (
            keyframes.searchsorted(keyframes[frames], side).tolist() for side in _SIDES
        )
        return list(zip(starts, stops, strict=True))

    def packet_runs(self, frames: Sequence[int], keyframes_back: int = 0) -> list[range]:
        """The fewest packets that yield `frames`, as runs that each start at a keyframe."""
        lasts = self.packet_of_frame[frames]
        firsts = self._run_starts[np.maximum(self._run_start_of_frame[frames] - keyframes_back, 0)]
        runs: list[range] = []
        for first, last in sorted(
            zip(np.minimum(firsts, lasts).tolist(), lasts.tolist(), strict=True)
        ):
            if runs and first < runs[-1].stop:
                runs[-1] = range(runs[-1].start, max(runs[-1].stop, last + 1))
            else:
                runs.append(range(first, last + 1))
        return runs


def read_mp4_index(file: BinaryIO) -> VideoIndex:
    return VideoIndex(mp4.read_packet_table(file) or demux_packet_table(file))


def read_index(file: BinaryIO) -> VideoIndex:
    try:
        return read_mp4_index(file)
    except (ValueError, av.FFmpegError) as error:
        raise unreadable(
            file.name,
            f"cannot be read as an MP4 video: {error}. If the recording or download was "
            "interrupted, repeat it; otherwise re-encode the file.",
        ) from error


def demux_packet_table(file: BinaryIO) -> PacketTable:
    """The table of any MP4 that FFmpeg reads, at the cost of reading the whole file."""
    file.seek(0)
    # With the format named, a playlist posing as a video cannot make FFmpeg open other files.
    with av.open(file, "r", format="mp4") as container:
        stream = video_stream(container)
        rows = [
            (packet.pos, packet.size, packet.pts, packet.is_keyframe, not packet.is_discard)
            for packet in islice(container.demux(stream), mp4.MAX_PACKETS)
            if packet.size and packet.pts is not None
        ]
        context = stream.codec_context
        stream_format = StreamFormat(
            context.name, context.extradata or b"", context.colorspace, context.color_range
        )
        offsets, sizes, ticks, is_keyframe, is_shown = np.array(rows, np.int64).reshape(-1, 5).T
        seconds = ticks * float(stream.time_base or 0)
        return PacketTable(
            stream_format, offsets.copy(), sizes.copy(), seconds, is_keyframe > 0, is_shown > 0
        )
