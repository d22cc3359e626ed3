"""A video that lies inside another file: raw H.265, Matroska or MP4, told by its first bytes."""

import struct
from collections.abc import Hashable
from typing import BinaryIO

import av

from openwam.errors import DataError
from openwam.video import annexb, matroska
from openwam.video.decoder import Video
from openwam.video.index import VideoIndex, read_mp4_index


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

    return Video(file, name, version, read_index)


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
