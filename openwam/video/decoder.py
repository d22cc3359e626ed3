"""Decode chosen frames of a file, feeding the decoder only the packets that they need."""

import os
from collections.abc import Iterator, Sequence
from typing import Self, cast

import av
from av.video.codeccontext import VideoCodecContext

from openwam.caching import ThreadCache
from openwam.errors import DataError
from openwam.video.index import VideoIndex, read_index
from openwam.video.packets import StreamFormat

MAX_PIXELS = 8192 * 8192
_INDEX_CACHE_BYTES = 64 * 2**20
_MAX_INDEXES = 1024
_MAX_DECODERS = 8

_indexes: ThreadCache[VideoIndex] = ThreadCache(
    _INDEX_CACHE_BYTES, lambda index: max(index.nbytes, _INDEX_CACHE_BYTES // _MAX_INDEXES)
)
_decoders: ThreadCache[VideoCodecContext] = ThreadCache(_MAX_DECODERS)


class VideoFile:
    """An MP4 file, open for one `with` block.

    Only the index and the decoder outlive the block. Neither holds a descriptor or a thread, so
    forking is safe at any time.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def __enter__(self) -> Self:
        self._file = open(self.path, "rb", buffering=0)
        try:
            stat = os.fstat(self._file.fileno())
            self._size = stat.st_size
            self.version = (self.path, stat.st_ino, stat.st_size, stat.st_ctime_ns)
            self.index = _indexes.get(self.version, lambda: read_index(self._file))
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def decode(self, frames: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each distinct frame number with its picture, in no promised order."""
        wanted = dict(zip(self.index.packet_of_frame[frames].tolist(), frames, strict=True))
        try:
            decoder = _decoder(self.index.format)
            for run in self.index.packet_runs(frames):
                for picture in self._decode_run(decoder, run, wanted):
                    if picture.pts in wanted and not picture.is_corrupt:
                        yield wanted.pop(picture.pts), picture
        except (av.FFmpegError, EOFError) as error:
            raise self._damaged(min(wanted.values(), default=max(frames)), error) from error
        if wanted:
            raise self._damaged(min(wanted.values()), "the decoder gave no whole picture")

    def _decode_run(
        self, decoder: VideoCodecContext, run: range, wanted: dict[int, int]
    ) -> Iterator[av.VideoFrame]:
        can_skip = _can_skip_unreferenced(self.index.format)
        decoder.flush_buffers()
        for position in run:
            if can_skip:
                decoder.skip_frame = "DEFAULT" if position in wanted else "NONREF"
            yield from decoder.decode(self._packet(position))
        yield from decoder.decode(None)

    def _packet(self, position: int) -> av.Packet:
        offset, size = int(self.index.offsets[position]), int(self.index.sizes[position])
        if size <= 0 or not 0 <= offset <= self._size - size:
            raise EOFError("its data is not in the file")
        packet = av.Packet(size)  # FFmpeg allocates it, with the padding that decoders read into.
        if os.preadv(self._file.fileno(), [cast(bytearray, packet)], offset) != size:
            raise EOFError("the file ends early")
        packet.pts = position  # The picture comes back with it, however the decoder reorders.
        return packet

    def _damaged(self, frame: int, cause: object) -> DataError:
        _decoders.discard(self.index.format)
        return DataError(
            f"{self.path} is damaged: frame {frame} cannot be decoded ({cause}). "
            "Download or record it again, or leave the episode out of `episodes`."
        )


def _decoder(stream: StreamFormat) -> VideoCodecContext:
    # An AV1 keyframe restates every parameter, so one decoder serves all files of a format. Other
    # decoders keep in-band parameters across a flush, and would apply them to another clip.
    if stream.decoder == "libdav1d":
        return _decoders.get(stream, lambda: _new_decoder(stream))
    return _new_decoder(stream)


def _new_decoder(stream: StreamFormat) -> VideoCodecContext:
    decoder = cast(VideoCodecContext, av.CodecContext.create(stream.decoder, "r"))
    decoder.extradata = stream.extradata or None
    decoder.colorspace, decoder.color_range = stream.color_matrix, stream.color_range
    decoder.thread_count = 1  # Workers supply the parallelism, and threads do not survive a fork.
    decoder.options = {
        "err_detect": "explode",  # By default, damage is painted over with neighbouring pixels.
        "max_pixels": str(MAX_PIXELS),
    }
    if stream.decoder == "h264":
        # Otherwise the reordering depth of a stream that omits it is guessed, and frames are lost.
        decoder.options["strict"] = "strict"
    return decoder


def _can_skip_unreferenced(stream: StreamFormat) -> bool:
    """Whether "non-reference" is reliable. In layered HEVC, higher layers refer to such frames."""
    if stream.decoder == "hevc":
        return len(stream.extradata) > 21 and stream.extradata[21] >> 3 & 7 == 1
    return stream.decoder == "h264"
