"""What the NAL units of an H.264 or HEVC packet say about it."""

from collections.abc import Iterator

from openwam.video.packets import StreamFormat

_H264_SLICE, _H264_SIDE_NOTES = 1, (6, 9)  # SEI and access unit delimiter.
_HEVC_UNREFERENCED_SLICES, _HEVC_SIDE_NOTES = (0, 2, 4, 6, 8), (35, 39, 40)
_H264_SPS, _H264_PPS, _HEVC_SPS, _HEVC_PPS = 7, 8, 33, 34
_HEVC_IDR = (19, 20)
_MAX_UNITS = 256
_HOLE = bytes(64)


def is_unreferenced(packet: memoryview, stream: StreamFormat) -> bool:
    """True only where it is certain. A packet that carries parameter sets never is."""
    headers = _unit_headers(packet, stream)
    if stream.decoder == "h264":
        kinds = {header for header in headers if header & 31 not in _H264_SIDE_NOTES}
        return kinds == {_H264_SLICE}  # With the reference bits above the type at zero.
    kinds = {header >> 1 for header in headers}.difference(_HEVC_SIDE_NOTES)
    # With several temporal layers, a higher one may refer to a "non-reference" frame.
    return (
        bool(kinds)
        and kinds.issubset(_HEVC_UNREFERENCED_SLICES)
        and stream.extradata[21] >> 3 & 7 == 1
    )


def has_parameter_sets(packet: memoryview, stream: StreamFormat) -> bool:
    headers = _unit_headers(packet, stream)
    if stream.decoder == "h264":
        return any(header & 31 in (_H264_SPS, _H264_PPS) for header in headers)
    return any(header >> 1 in (_HEVC_SPS, _HEVC_PPS) for header in headers)


def resets_hevc_decoder(packet: memoryview, stream: StreamFormat) -> bool:
    return any(header >> 1 in _HEVC_IDR for header in _unit_headers(packet, stream))


def has_hole(packet: memoryview, stream: StreamFormat) -> bool:
    """Whether part of it was never written. These codecs escape every run of zeros."""
    if stream.decoder == "h264":  # Some cameras pad the end, and the decoder notices a lost one.
        return _HOLE in bytes(packet).rstrip(b"\0")
    return stream.decoder == "hevc" and _HOLE in bytes(packet)


def _unit_headers(packet: memoryview, stream: StreamFormat) -> Iterator[int]:
    """The first byte of each NAL unit; then an invalid 255, unless they fill the packet."""
    size_field = {"h264": 4, "hevc": 21}.get(stream.decoder)
    if size_field is None or len(stream.extradata) <= size_field:
        return
    position, length_bytes = 0, (stream.extradata[size_field] & 3) + 1
    for _ in range(_MAX_UNITS):
        if position + length_bytes >= len(packet):
            break
        yield packet[position + length_bytes]
        position += length_bytes + int.from_bytes(packet[position : position + length_bytes])
    if position != len(packet):
        yield 255
