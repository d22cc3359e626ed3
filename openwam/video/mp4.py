"""The packet table of an MP4 file, straight from its sample tables (ISO/IEC 14496-12).

FFmpeg gives presentation times only by reading every packet of the file, and decodes frames just
to open it. This reads the `moov` box alone.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from openwam.video.packets import FULL_RANGE, LIMITED_RANGE, PacketTable, StreamFormat

MAX_PACKETS = 10_000_000
_MAX_MOOV_BYTES = 256 * 2**20
_MAX_SIBLING_BOXES = 10_000
_VISUAL_ENTRY_BYTES = 78
# Sample entry -> (decoder, the box that holds its configuration).
_CODECS = {
    b"avc1": ("h264", b"avcC"),
    b"avc3": ("h264", b"avcC"),
    b"hvc1": ("hevc", b"hvcC"),
    b"hev1": ("hevc", b"hvcC"),
    b"av01": ("libdav1d", b"av1C"),
    b"mp4v": ("mpeg4", b"esds"),
}
_MPEG4_VISUAL = 0x20

Boxes = dict[bytes, memoryview]


def read_packet_table(file: BinaryIO) -> PacketTable | None:
    """The first video track; None for fragments, spliced edits and other codecs.

    Raises ValueError where the file is malformed.
    """
    try:
        moov = _read_moov(file)
        movie = _children(moov)
        if b"mvex" in movie:
            return None
        for kind, body in _boxes(moov):
            track = _children(body) if kind == b"trak" else None
            if track and _children(track[b"mdia"])[b"hdlr"][8:12] == b"vide":
                return _read_track(track, _timescale(movie[b"mvhd"]))
    except KeyError as error:
        raise ValueError(f"the {error.args[0].decode()} box is missing") from None
    except (struct.error, IndexError, OverflowError):
        raise ValueError("a table is cut short") from None
    raise ValueError("it has no video track")


def _read_moov(file: BinaryIO) -> memoryview:
    position, end = 0, file.seek(0, os.SEEK_END)
    for _ in range(_MAX_SIBLING_BOXES):
        if position + 8 > end:
            break
        file.seek(position)
        kind, header, size = _box_header(file.read(16), end - position)
        if kind == b"moov":
            if size > _MAX_MOOV_BYTES:
                raise ValueError(f"its index is over {_MAX_MOOV_BYTES >> 20} MiB")
            file.seek(position + header)
            return memoryview(file.read(size - header))
        position += size
    raise ValueError("it has no index (moov box)")


def _box_header(data: bytes | memoryview, available: int) -> tuple[bytes, int, int]:
    """A box's kind, header size and whole size."""
    size, kind = struct.unpack_from(">I4s", data)
    header = 8
    if size == 1:
        (size,), header = struct.unpack_from(">Q", data, 8), 16
    size = size or available
    if not header <= size <= available:
        raise ValueError("it is cut short, or is no MP4 file")
    return kind, header, size


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    for _ in range(_MAX_SIBLING_BOXES):
        if len(data) < 8:
            return
        kind, header, size = _box_header(data, len(data))
        yield kind, data[header:size]
        data = data[size:]
    raise ValueError(f"a box has over {_MAX_SIBLING_BOXES} children")


def _children(data: memoryview) -> Boxes:
    return dict(_boxes(data))


def _timescale(header: memoryview) -> int:
    (ticks_per_second,) = struct.unpack_from(">I", header, 20 if header[0] else 12)
    if not ticks_per_second:
        raise ValueError("its timescale is zero")
    return ticks_per_second


def _entries(box: memoryview, dtype: str, width: int = 1, count_at: int = 4) -> np.ndarray:
    """The counted table that ends a box, shape [count, width]."""
    (count,) = struct.unpack_from(">I", box, count_at)
    values = np.frombuffer(box, dtype, count * width, offset=count_at + 4)
    return values.astype(np.int64).reshape(count, width)


def _expanded(run_lengths: np.ndarray, values: np.ndarray, packets: int) -> np.ndarray:
    if run_lengths.sum() != packets or (run_lengths > packets).any():
        raise ValueError("its tables disagree on the number of frames")
    return np.repeat(values, run_lengths)


def _read_track(track: Boxes, movie_timescale: int) -> PacketTable | None:
    media = _children(track[b"mdia"])
    tables = _children(_children(media[b"minf"])[b"stbl"])
    timescale = _timescale(media[b"mdhd"])
    stream_format = _stream_format(tables[b"stsd"])
    edit = _edit(track, timescale / movie_timescale)
    if stream_format is None or edit is None or b"stsz" not in tables:
        return None

    shared_size, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    if count > MAX_PACKETS:
        raise ValueError(f"it has {count} frames, over the limit of {MAX_PACKETS}")
    if shared_size:
        sizes = np.full(count, shared_size)
    else:
        sizes = _entries(tables[b"stsz"], ">u4", count_at=8)[:, 0]

    repeats, durations = _entries(tables[b"stts"], ">u4", 2).T
    durations = _expanded(repeats, durations, count)
    ticks = np.cumsum(durations) - durations
    if b"ctts" in tables:
        repeats, delays = _entries(tables[b"ctts"], ">i4", 2).T
        ticks += _expanded(repeats, delays, count)

    is_keyframe = np.full(count, b"stss" not in tables)
    if b"stss" in tables:
        is_keyframe[_entries(tables[b"stss"], ">u4")[:, 0] - 1] = True

    delay, first_tick, end_tick = edit
    return PacketTable(
        stream_format,
        _offsets(tables, sizes),
        sizes,
        (ticks + (delay - max(first_tick, 0))) / timescale,
        is_keyframe,
        (ticks >= first_tick) & (ticks < end_tick),
    )


def _offsets(tables: Boxes, sizes: np.ndarray) -> np.ndarray:
    """Packets lie back to back in chunks, and only chunks have stored offsets."""
    wide = b"co64" in tables
    chunk_offsets = _entries(tables[b"co64" if wide else b"stco"], ">u8" if wide else ">u4")[:, 0]
    first_chunk, packets_per_chunk, _ = _entries(tables[b"stsc"], ">u4", 3).T
    chunks = len(chunk_offsets)
    counts = _expanded(np.diff(first_chunk, append=chunks + 1), packets_per_chunk, chunks)
    chunk = _expanded(counts, np.arange(chunks), len(sizes))
    bytes_before = np.cumsum(sizes) - sizes
    first_in_chunk = (np.cumsum(counts) - counts)[chunk]
    return chunk_offsets[chunk] + bytes_before - bytes_before[first_in_chunk]


def _edit(track: Boxes, ticks_per_movie_tick: float) -> tuple[float, float, float] | None:
    """The delay before the track starts, and the range of its ticks that is shown."""
    box = _children(track[b"edts"]).get(b"elst") if b"edts" in track else None
    if box is None:
        return 0, -np.inf, np.inf
    layout = struct.Struct(">Qqi" if box[0] else ">Iii")
    (count,) = struct.unpack_from(">I", box, 4)
    if count not in (1, 2):
        return None
    *pauses, (duration, first_tick, _) = (
        layout.unpack_from(box, 8 + layout.size * entry) for entry in range(count)
    )
    if first_tick < 0 or any(tick != -1 for _, tick, _ in pauses):
        return None
    delay = round(sum(length for length, _, _ in pauses) * ticks_per_movie_tick)
    return delay, first_tick, first_tick + (round(duration * ticks_per_movie_tick) or np.inf)


def _stream_format(descriptions: memoryview) -> StreamFormat | None:
    entries = list(_boxes(descriptions[8:]))
    if len(entries) > 1:
        raise ValueError("it joins clips with different codec settings")
    kind, entry = entries[0]
    if kind not in _CODECS:
        return None
    decoder, config_kind = _CODECS[kind]
    boxes = _children(entry[_VISUAL_ENTRY_BYTES:])
    config = _mpeg4_config(boxes[b"esds"]) if kind == b"mp4v" else boxes[config_kind]
    if config is None:
        return None
    color = boxes.get(b"colr")
    if color is None or color[:4] not in (b"nclx", b"nclc"):
        return StreamFormat(decoder, bytes(config))
    (matrix,) = struct.unpack_from(">H", color, 8)
    is_full = color[:4] == b"nclx" and color[10] & 0x80
    return StreamFormat(decoder, bytes(config), matrix, FULL_RANGE if is_full else LIMITED_RANGE)


def _mpeg4_config(esds: memoryview) -> memoryview | None:
    """The decoder-specific descriptor (ISO/IEC 14496-1), unless `mp4v` wraps another codec."""
    stream = _descriptor(esds[4:], tag=3)
    if stream is None or stream[2] & 0xE0:  # These flags announce optional fields.
        return None
    decoder = _descriptor(stream[3:], tag=4)
    if decoder is None or decoder[0] != _MPEG4_VISUAL:
        return None
    return _descriptor(decoder[13:], tag=5)


def _descriptor(data: memoryview, tag: int) -> memoryview | None:
    if not data or data[0] != tag:
        return None
    size = 0
    for end in range(2, 6):  # Seven bits a byte; the top bit says that more follow.
        size = size << 7 | data[end - 1] & 0x7F
        if data[end - 1] < 0x80:
            break
    return data[end : end + size]
