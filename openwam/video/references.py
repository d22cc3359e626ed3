"""Tell which H.264 and HEVC packets no other frame refers to, so that they can be passed over."""

from collections.abc import Iterator

from openwam.video.packets import StreamFormat

_H264_SLICE, _H264_SIDE_NOTES = 1, (6, 9)  # SEI and access unit delimiter.
_HEVC_UNREFERENCED_SLICES, _HEVC_SIDE_NOTES = (0, 2, 4, 6, 8), (35, 39, 40)
_MAX_UNITS = 256


def is_unreferenced(packet: memoryview, stream: StreamFormat) -> bool:
    """True only where it is certain. A packet that carries parameter sets never is."""
    config = stream.extradata
    if stream.decoder == "h264" and len(config) > 4:
        headers = _unit_headers(packet, length_bytes=(config[4] & 3) + 1)
        kinds = {header for header in headers if header & 31 not in _H264_SIDE_NOTES}
        return kinds == {_H264_SLICE}  # With the reference bits above the type at zero.
    # With several temporal layers, a higher one may refer to a "non-reference" frame.
    if stream.decoder == "hevc" and len(config) > 21 and config[21] >> 3 & 7 == 1:
        headers = _unit_headers(packet, length_bytes=(config[21] & 3) + 1)
        kinds = {header >> 1 for header in headers}.difference(_HEVC_SIDE_NOTES)
        return bool(kinds) and kinds.issubset(_HEVC_UNREFERENCED_SLICES)
    return False


def _unit_headers(packet: memoryview, length_bytes: int) -> Iterator[int]:
    """The first byte of each NAL unit; then an invalid 255, unless they fill the packet."""
    position = 0
    for _ in range(_MAX_UNITS):
        if position + length_bytes >= len(packet):
            break
        yield packet[position + length_bytes]
        position += length_bytes + int.from_bytes(packet[position : position + length_bytes])
    if position != len(packet):
        yield 255
