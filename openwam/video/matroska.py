"""The packet table of a Matroska stream. Its times give at most the order of its frames."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import av
import numpy as np

from openwam.video import annexb, hevc
from openwam.video.packets import PacketTable, StreamFormat, video_stream

MAGIC = b"\x1a\x45\xdf\xa3"
_BLOCK_HEADER_BYTES = 4  # Track, time and flags, for tracks numbered up to 126.
_HEAD_BYTES = 32


def read_packet_table(file: BinaryIO) -> PacketTable:
    file.seek(0)
    # Without these options, FFmpeg decodes frames just to open the stream.
    options = {"probesize": "32", "skip_frame": "all"}
    with av.open(file, "r", format="matroska", options=options) as container:
        stream = video_stream(container)
        context = stream.codec_context
        name, record = context.name, context.extradata or b""
        has_start_codes = name == "hevc" and record[:1] != b"\1"
        order = None
        if name == "hevc":
            order = hevc.PictureOrder(
                annexb.split(record) if has_start_codes else hevc.record_units(record)
            )
        rows, heads = [], []
        for packet in islice(container.demux(stream), annexb.MAX_UNITS):
            if packet.size and packet.pos is not None:
                data, offset = bytes(packet), packet.pos + _BLOCK_HEADER_BYTES
                rows.append((offset, packet.size, packet.pts or 0, packet.is_keyframe))
                heads.append(data[:_HEAD_BYTES])
                if order:
                    order.add(annexb.split(data) if has_start_codes else _units(data, record))
        tags = context.colorspace, context.color_range
    offsets, sizes, times, is_keyframe = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    for offset, head in zip(offsets.tolist(), heads, strict=True):
        file.seek(offset)
        if file.read(len(head)) != head:
            raise ValueError("its blocks are laced or compressed")
    if order:
        times, is_keyframe = order.ranks(), order.keyframes()
        record = order.record() if has_start_codes else order.record(hevc.length_bytes(record))
    stream_format = StreamFormat(name, record, *tags, has_start_codes)
    return PacketTable.untimed(stream_format, offsets, sizes, times, is_keyframe > 0)


def _units(packet: bytes, record: bytes) -> Iterator[bytes]:
    position, length_bytes = 0, hevc.length_bytes(record)
    while position < len(packet):
        start = position + length_bytes
        position = start + int.from_bytes(packet[position:start])
        yield packet[start:position]
