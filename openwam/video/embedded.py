"""A video that lies inside another file: raw H.265, Matroska or MP4, told by its first bytes."""

import struct
from collections.abc import Hashable
from copy import copy
from typing import BinaryIO

import av
import numpy as np

from openwam.caching import ThreadCache
from openwam.errors import DataError
from openwam.video import annexb, hevc, matroska
from openwam.video.decoder import Video
from openwam.video.index import VideoIndex, read_mp4_index

_COMPARED_PACKETS = 30
_is_whole: ThreadCache[bool] = ThreadCache(1024)


class _EmbeddedVideo(Video):
    """Raw H.265 has no size for its last packet, and a decoder fills a cut slice with zeros."""

    _filler: bytes | None = None  # Set on the copies that check the end.

    def _stored(self, position: int) -> av.Packet:
        packet = super()._stored(position)
        if position < len(self.index.sizes) - 1:
            return packet
        if self._filler is not None:
            return av.Packet(bytes(packet) + self._filler)
        frame = int(self.index.rank_of_packet[position])
        if not _is_whole.get(self.version, lambda: self._ends_whole(position, frame, packet)):
            raise self._damaged(frame, "the stream ends in the middle of it")
        return packet

    def _ends_whole(self, position: int, frame: int, packet: av.Packet) -> bool:
        if container_format(self.file) != "hevc":
            return True
        # Nor does a decoder miss a whole slice. Cameras give every picture the same number.
        others = {0, *range(max(0, position - _COMPARED_PACKETS), position)} - {position}
        counts = {_slices(self._stored(other)) for other in others}
        if len(counts) == 1 and _slices(packet) < min(counts):
            return False
        if hevc.kind(annexb.split(bytes(packet))[-1]) >= hevc.VPS:
            return True

        def decoded(filler: bytes) -> np.ndarray:
            trial = copy(self)
            trial._filler = filler
            [(_, picture)] = trial.decode([frame])
            return picture.to_ndarray(format="yuv444p16le")

        # A slice that is whole ends before the filler, whatever that is.
        return np.array_equal(decoded(b""), decoded(b"\xff" * 64))


def _slices(packet: av.Packet) -> int:
    return sum(hevc.kind(unit) < hevc.VPS for unit in annexb.split(bytes(packet)))


def embedded_video(file: BinaryIO, name: str, version: Hashable) -> Video:
    """`file` gives just the video's bytes, and `version` changes whenever they could."""

    def read_index() -> VideoIndex:
        try:
            container = container_format(file)
            if container == "mp4":
                return read_mp4_index(file)
            reader = matroska if container == "matroska" else annexb
            return VideoIndex(reader.read_packet_table(file))
        except (ValueError, IndexError, struct.error, av.FFmpegError) as error:
            raise DataError(
                f"{name} cannot be read as a video: {error}. Download or record it again."
            ) from error

    return _EmbeddedVideo(file, name, version, read_index)


def container_format(file: BinaryIO) -> str:
    """FFmpeg's name for it."""
    file.seek(0)
    head = file.read(16)
    if head.startswith(matroska.MAGIC):
        return "matroska"
    if head[4:8] == b"ftyp":
        return "mp4"
    if head.startswith(b"\0\0") and head.lstrip(b"\0").startswith(b"\1"):
        return "hevc"
    if not head:
        raise ValueError("it is empty")
    raise ValueError(f"it starts with {head[:8].hex(' ')}, unlike raw H.265, Matroska and MP4")
