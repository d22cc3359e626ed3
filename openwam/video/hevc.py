"""The order in which an HEVC stream shows its pictures, from headers alone (ITU-T H.265).

A raw stream has no times, and a container's may be made up. Picture order counts never are.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

VPS, SPS, PPS = 32, 33, 34
_LEADING, _RANDOM_ACCESS, _IDR, _CRA = range(6, 10), range(16, 22), (19, 20), 21
_ENDS_OF_SEQUENCE = (36, 37)
_HEADER_BYTES = 256  # Holds every field that is read here.
_PROFILE_BYTES = 12


def kind(unit: bytes) -> int:
    """The type of a NAL unit; 63, which is unspecified, for one above the base layer."""
    if len(unit) < 2 or unit[0] & 0x80 or not unit[1] & 7:
        raise ValueError("it holds data that is not H.265")
    return 63 if unit[0] & 1 or unit[1] >> 3 else unit[0] >> 1


def starts_picture(unit: bytes) -> bool:
    return kind(unit) < VPS and unit[2:3] >= b"\x80"


class _Bits:
    def __init__(self, unit: bytes) -> None:
        body = unit[2:_HEADER_BYTES].replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(body), 8 * len(body)

    def take(self, count: int) -> int:
        if count > self._left:
            raise ValueError("an H.265 header is cut short")
        self._left -= count
        return self._value >> self._left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = self._left - (self._value & (1 << self._left) - 1).bit_length()
        return self.take(2 * zeros + 1) - 1


@dataclass(frozen=True)
class _SequenceSet:
    number: int
    has_plane_ids: bool
    order_bits: int
    record_header: bytes  # Of the decoder configuration record (ISO/IEC 14496-15).
    layer_flags: int  # The byte after that.


class _PictureSet(NamedTuple):
    sequence_set: int
    has_output_flag: bool
    extra_bits: int  # In each slice header.


def _sequence_set(unit: bytes) -> _SequenceSet:
    bits = _Bits(unit)
    _, upper_layers, is_nested = bits.take(4), bits.take(3), bits.take(1)
    profile = bits.take(8 * _PROFILE_BYTES).to_bytes(_PROFILE_BYTES)
    if upper_layers:
        present = [(bits.take(1), bits.take(1)) for _ in range(8)][:upper_layers]
        bits.take(sum(88 * has_profile + 8 * has_level for has_profile, has_level in present))
    number, chroma = bits.golomb(), bits.golomb()
    has_plane_ids = chroma == 3 and bool(bits.take(1))
    bits.golomb(), bits.golomb()  # The coded size.
    for _ in range(4 * bits.take(1)):  # Its margins.
        bits.golomb()
    luma_depth, chroma_depth, order_bits = bits.golomb(), bits.golomb(), bits.golomb() + 4
    if chroma > 3 or max(luma_depth, chroma_depth) > 7 or order_bits > 16:
        raise ValueError("its H.265 sequence parameters are out of range")
    formats = (0xFC | chroma, 0xF8 | luma_depth, 0xF8 | chroma_depth)
    layers = upper_layers + 1 << 3 | is_nested << 2
    header = struct.pack(">B12sHB3BH", 1, profile, 0xF000, 0xFC, *formats, 0)
    return _SequenceSet(number, has_plane_ids, order_bits, header, layers)


def length_bytes(record: bytes) -> int:
    """Of the field before each unit of a packet, by the decoder configuration record."""
    return (record[21] & 3) + 1


def record_units(record: bytes) -> Iterator[bytes]:
    """The NAL units of a decoder configuration record."""
    position = 23
    for _ in range(record[22]):
        count, position = int.from_bytes(record[position + 1 : position + 3]), position + 3
        for _ in range(count):
            end = position + 2 + int.from_bytes(record[position : position + 2])
            yield record[position + 2 : end]
            position = end


class PictureOrder:
    """Give it each packet's units, in decoding order. Raises ValueError on a malformed stream."""

    def __init__(self, parameter_sets: Iterable[bytes] = ()) -> None:
        self._sequence_sets: dict[int, _SequenceSet] = {}
        self._picture_sets: dict[int, _PictureSet] = {}
        self._units: dict[tuple[int, int], bytes] = {}  # Parameter sets, by type and number.
        self._first_units: dict[tuple[int, int], bytes] = {}
        self._pictures: list[tuple[int, int, bool, bool]] = []
        self._sequence, self._anchor, self._has_ended, self._is_steady = 0, 0, True, True
        for unit in parameter_sets:
            self._note_parameters(unit)

    def add(self, units: Iterable[bytes]) -> None:
        stated: set[tuple[int, int] | None] = set()
        count = len(self._pictures)
        for unit in units:
            if starts_picture(unit):
                self._add_picture(unit, restates_all=stated >= self._units.keys())
            elif kind(unit) in _ENDS_OF_SEQUENCE:
                self._has_ended = True
            else:
                stated.add(self._note_parameters(unit))
        if len(self._pictures) != count + 1:
            raise ValueError(f"packet {count} holds {len(self._pictures) - count} pictures")

    def ranks(self) -> np.ndarray:
        """For each packet, the place of its picture in the order of showing."""
        keys = np.array([picture[:2] for picture in self._pictures], np.int64).reshape(-1, 2)
        distinct, ranks = np.unique(keys, axis=0, return_inverse=True)
        if len(distinct) < len(keys):
            raise ValueError("two of its pictures claim the same place")
        return ranks.ravel()

    def keyframes(self) -> np.ndarray:
        """Where a decoder that has only `record` can start."""
        return np.array(
            [is_key and (self._is_steady or is_whole) for *_, is_key, is_whole in self._pictures],
            bool,
        )

    def record(self, length_bytes: int = 4) -> bytes:
        """The decoder configuration record of the first picture."""
        groups = [
            [unit for (other, _), unit in self._first_units.items() if other == wanted]
            for wanted in (VPS, SPS, PPS)
        ]
        if not all(groups):
            raise ValueError("it has no picture with H.265 parameter sets before it")
        first = _sequence_set(groups[1][0])
        record = first.record_header + bytes([first.layer_flags | length_bytes - 1, len(groups)])
        for units in groups:
            record += struct.pack(">BH", kind(units[0]), len(units))
            record += b"".join(struct.pack(">H", len(unit)) + unit for unit in units)
        return record

    def _note_parameters(self, unit: bytes) -> tuple[int, int] | None:
        if kind(unit) not in (VPS, SPS, PPS):
            return None
        bits = _Bits(unit)
        if kind(unit) == VPS:
            number = bits.take(4)
        elif kind(unit) == SPS:
            parsed = _sequence_set(unit)
            number, self._sequence_sets[parsed.number] = parsed.number, parsed
        else:
            number, sequence_set, _ = bits.golomb(), bits.golomb(), bits.take(1)
            self._picture_sets[number] = _PictureSet(sequence_set, bool(bits.take(1)), bits.take(3))
        if number > 63:
            raise ValueError("an H.265 parameter set is out of range")
        key = kind(unit), number
        if not self._pictures:
            self._first_units[key] = unit
        self._units[key] = unit
        self._is_steady &= self._first_units.get(key) == unit
        return key

    def _add_picture(self, unit: bytes, restates_all: bool) -> None:
        bits, picture = _Bits(unit), kind(unit)
        is_keyframe = picture in _RANDOM_ACCESS
        bits.take(1 + is_keyframe)
        try:
            number, has_output_flag, extra_bits = self._picture_sets[bits.golomb()]
            parameters = self._sequence_sets[number]
        except KeyError:
            raise ValueError("a picture comes before its H.265 parameter sets") from None
        bits.take(extra_bits), bits.golomb()  # The slice's type.
        if has_output_flag and not bits.take(1):
            raise ValueError("it has pictures that are not to be shown")
        bits.take(2 * parameters.has_plane_ids)
        count = 0 if picture in _IDR else bits.take(parameters.order_bits)
        if is_keyframe and (picture != _CRA or self._has_ended):
            self._sequence, self._has_ended = self._sequence + 1, False
        else:  # Only the low bits are stored: take the count nearest the anchor's (8.3.1).
            half = 1 << parameters.order_bits - 1
            count = self._anchor + half - (self._anchor + half - count) % (2 * half)
        is_referenced = is_keyframe or picture % 2
        if unit[1] & 7 == 1 and is_referenced and picture not in _LEADING:
            self._anchor = count
        self._pictures.append((self._sequence, count, is_keyframe, restates_all))
