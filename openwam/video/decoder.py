"""Decode chosen frames of a file, feeding the decoder only the packets that they need."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, Self, cast

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from openwam.caching import ThreadCache
from openwam.errors import DataError
from openwam.video import annexb, nal
from openwam.video.index import VideoIndex, read_index
from openwam.video.packets import StreamFormat

MAX_PIXELS = 8192 * 8192
_INDEX_CACHE_BYTES = 64 * 2**20
_MAX_INDEXES = 1024
_MAX_DECODERS = 8
_PREDICTED = (PictureType.P, PictureType.B)

_indexes: ThreadCache[VideoIndex] = ThreadCache(
    _INDEX_CACHE_BYTES, lambda index: max(index.nbytes, _INDEX_CACHE_BYTES // _MAX_INDEXES)
)
_decoders: ThreadCache[VideoCodecContext] = ThreadCache(_MAX_DECODERS)


class _Damage(Exception):
    """Why a picture cannot be trusted."""


class Video:
    """The frames of an open, seekable file. `path` names it in messages."""

    def __init__(
        self, file: BinaryIO, path: str, version: Hashable, read: Callable[[], VideoIndex]
    ) -> None:
        self.file, self.path, self.version = file, path, version
        self._size = file.seek(0, os.SEEK_END)
        self.index = _indexes.get(version, read)

    def decode(self, frames: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each distinct frame number with its picture, in no promised order.

        Damage may show only at the end: trust no picture until the iterator is exhausted.
        """
        wanted = dict(zip(self.index.packet_of_frame[frames].tolist(), frames, strict=True))
        try:
            decoder = _decoder(self.index.format)
            # With intra refresh, the picture is whole only some frames after a "keyframe".
            for keyframes_back in (0, 1, 2):
                for run in self.index.packet_runs(list(wanted.values()), keyframes_back):
                    yield from self._decode_run(decoder, run, wanted)
                if not wanted:
                    return
            raise _Damage("the decoder gave no picture")
        except (av.FFmpegError, _Damage) as error:
            _decoders.discard(self.index.format)
            raise self._damaged(min(wanted.values(), default=max(frames)), error) from error

    def decode_in_order(self, frames: Sequence[int]) -> Iterator[av.VideoFrame]:
        """A picture for each of `frames`, which never fall but may repeat, in bounded memory."""
        done = 0
        for frame, picture in self.decode(frames):
            if frame != frames[done]:
                raise self._damaged(frames[done], "its pictures come out of order")
            while done < len(frames) and frames[done] == frame:
                yield picture
                done += 1

    def packet(self, position: int) -> av.Packet:
        """As MP4 stores it. Positions are in decoding order."""
        try:
            return self._packet(position)
        except _Damage as error:
            raise self._damaged(self.index.rank_of_packet[position], error) from error

    def _damaged(self, frame: int, cause: object) -> DataError:
        return DataError(
            f"{self.path} is damaged: frame {frame} cannot be decoded ({cause}). Restore or "
            "re-encode it, or leave the episode out of `episodes`."
        )

    def _decode_run(
        self, decoder: VideoCodecContext, run: range, wanted: dict[int, int]
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """The run's share of `wanted`, which it removes from there."""
        rank, fed = self.index.rank_of_packet, []
        whole: list[Any] = []
        decoder.flush_buffers()
        if (parameters := self._parameter_packet(run.start)) not in (None, run.start):
            decoder.decode(self._packet(cast(int, parameters)))
            decoder.flush_buffers()
        for position in [*run, None]:
            packet = None if position is None else self._packet(position)
            if packet is not None:
                if position not in wanted and nal.is_unreferenced(
                    memoryview(packet), self.index.format
                ):
                    continue
                fed.append(position)
            for picture in decoder.decode(packet):
                # Frames shown before the run's keyframe lack their references, and are not used.
                if picture.pts in run and rank[picture.pts] >= rank[run.start]:
                    if picture.is_corrupt:
                        raise _Damage("the decoder had to conceal errors")
                    if picture.pts == run.start and picture.pict_type in _PREDICTED:
                        raise _Damage("the file marks frames as keyframes that are not")
                    if whole and rank[picture.pts] < rank[whole[-1]]:
                        raise _Damage("the file's times disagree with the order of its pictures")
                    whole.append(picture.pts)
                    if picture.pts in wanted:
                        yield wanted.pop(picture.pts), picture
        # A decoder invents a reference that it has lost, so every packet must be accounted for.
        if whole and any(rank[lost] > rank[whole[0]] for lost in set(fed).difference(whole)):
            raise _Damage("a frame that it depends on is lost")

    def _parameter_packet(self, keyframe: int) -> int | None:
        """Where joined clips carry their own parameter sets: the last packet so far that does."""
        known = self.index.parameter_packets

        def carries(position: int) -> bool:
            return nal.has_parameter_sets(memoryview(self._packet(position)), self.index.format)

        if 0 not in known:
            with suppress(_Damage):
                known[0] = 0 if carries(0) else None
        if known.setdefault(0, None) is None:
            return None
        if keyframe not in known:
            earlier = (at for at in range(keyframe, 0, -1) if self.index.is_keyframe[at])
            last = next((at for at in earlier if at in known or carries(at)), 0)
            known[keyframe] = known.get(last, last)
        return known[keyframe]

    def _stored(self, position: int) -> av.Packet:
        offset, size = int(self.index.offsets[position]), int(self.index.sizes[position])
        if size <= 0 or not 0 <= offset <= self._size - size:
            raise _Damage("its data is not in the file")
        packet = av.Packet(size)  # FFmpeg allocates it, with the padding that decoders read into.
        self.file.seek(offset)
        if self.file.readinto(packet) != size:  # type: ignore[attr-defined]
            raise _Damage("the file ends early")
        return packet

    def _packet(self, position: int) -> av.Packet:
        packet = self._stored(position)
        if self.index.format.has_start_codes:
            data = annexb.with_lengths(bytes(packet))
            packet = av.Packet(len(data))
            packet.update(data)
        if nal.has_hole(memoryview(packet), self.index.format):
            raise _Damage("part of its data is zeroed")
        packet.is_keyframe = bool(self.index.is_keyframe[position])
        packet.pts = position  # The picture comes back with it, however the decoder reorders.
        return packet


class VideoFile(Video):
    """An MP4 file, open for one `with` block.

    Only the index and the decoder outlive the block. Neither holds a descriptor or a thread, so
    forking is safe at any time.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def __enter__(self) -> Self:
        file = open(self.path, "rb", buffering=0)
        try:
            stat = os.fstat(file.fileno())
            version = (self.path, stat.st_ino, stat.st_size, stat.st_ctime_ns)
            super().__init__(file, self.path, version, lambda: read_index(file))
        except BaseException:
            file.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.file.close()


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
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    if stream.decoder in ("h264", "libdav1d"):
        # H.264 would otherwise guess an unstated reordering depth, and lose frames; AV1 would not
        # check that a tile's data ends where it should.
        decoder.options["strict"] = "strict"
    if stream.decoder != "h264":
        # H.264 flags the frames that it conceals, and with this would refuse sound open GOPs.
        decoder.options["err_detect"] = "explode"
    return decoder
