"""Raw H.265, in which start codes part the NAL units (Annex B), and nothing says where they are."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from openwam.video import hevc
from openwam.video.packets import PacketTable, StreamFormat

START_CODE = b"\0\0\1"  # More zeros may come before it.
MAX_UNITS = 2_000_000
_MAX_UNIT_BYTES = 64 * 2**20
_BLOCK_BYTES = 2 * 2**20
# Parameter sets, delimiters and notes that belong to the picture after them (7.4.2.4.4).
_PREFIXES = {*range(32, 36), 39, *range(41, 45), *range(48, 56)}


def split(data: bytes) -> list[bytes]:
    return [unit for part in data.split(START_CODE)[1:] if (unit := part.rstrip(b"\0"))]


def with_lengths(data: bytes) -> bytes:
    """A packet as MP4 stores it: each unit after its length."""
    return b"".join(part for unit in split(data) for part in (len(unit).to_bytes(4), unit))


def read_packet_table(file: BinaryIO) -> PacketTable:
    order, units = hevc.PictureOrder(), _units(file)
    bounds: list[int] = []  # The start of each packet, then the end of the last.
    packet: list[bytes] = []
    has_picture, end = False, 0
    for start, unit in islice(units, MAX_UNITS):
        is_picture = hevc.starts_picture(unit)
        if has_picture and (is_picture or hevc.kind(unit) in _PREFIXES):
            order.add(packet)
            bounds.append(end)
            packet, has_picture = [], False
        packet.append(unit if hevc.kind(unit) in (hevc.VPS, hevc.SPS, hevc.PPS) else unit[:32])
        has_picture, end = has_picture or is_picture, start + len(unit)
    if next(units, None):
        raise ValueError(f"it has over {MAX_UNITS} NAL units")
    if has_picture:
        order.add(packet)
        bounds.append(end)
    edges = np.array([0, *bounds])
    stream = StreamFormat("hevc", order.record(), has_start_codes=True)
    return PacketTable.untimed(stream, edges[:-1], np.diff(edges), order.ranks(), order.keyframes())


def _units(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each unit with its offset, in bounded memory."""
    position, rest = file.seek(0), b""
    while len(rest) <= _MAX_UNIT_BYTES:
        block = file.read(_BLOCK_BYTES)
        parts = (rest + block).split(START_CODE)
        rest = parts.pop() if block else b""
        for part in parts:
            if unit := part.rstrip(b"\0"):
                yield position, unit
            position += len(part) + len(START_CODE)
        if not block:
            return
    raise ValueError(f"it has a NAL unit of over {_MAX_UNIT_BYTES >> 20} MiB")
