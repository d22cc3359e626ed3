"""Raw H.265 and Matroska streams, and copies of them, against a plain sequential decode."""

import io
import uuid
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from videos import encode, join, number_in, picture, plain_decode, x265

from openwam import DatasetError
from openwam.video import annexb
from openwam.video.decoder import VideoFile
from openwam.video.embedded import embedded_video
from openwam.video.remux import cut, write_cut

FRAMES = 70
STREAMS = {
    "low-delay": "keyint=30:bframes=0:open-gop=0",
    "closed-gop": "keyint=16:bframes=3:open-gop=0:repeat-headers=1:aud=1",
    "open-gop": "keyint=10:bframes=3:open-gop=1",
    "decodable-leading": "keyint=12:min-keyint=12:scenecut=0:bframes=3:open-gop=0:radl=2",
    "layers": "keyint=24:bframes=3:temporal-layers=3",
    "wrapping-counts": "keyint=250:bframes=2:log2-max-poc-lsb=4:hash=1",
    "slices": "keyint=20:bframes=2:slices=2:ctu=16:wpp=1:pools=1",
}


def opened(data):
    return embedded_video(io.BytesIO(data), "the stream", uuid.uuid4())


def sequential(data):
    with av.open(io.BytesIO(data)) as container:
        return [frame.to_ndarray() for frame in container.decode(video=0)]


def numbers(video, frames):
    return [number_in(frame.to_ndarray(format="rgb24")) for frame in video.decode_in_order(frames)]


def assert_each_frame_alone_is(expected, data):
    video = opened(data)
    assert len(video.index) == len(expected)
    for number, pixels in enumerate(expected):
        ((_, frame),) = video.decode([number])
        np.testing.assert_array_equal(frame.to_ndarray(), pixels)


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    path = tmp_path_factory.mktemp("streams") / "clip"
    return {
        (name, container): encode(
            path, map(picture, range(FRAMES)), x265(parameters), 25, container=container
        ).read_bytes()
        for name, parameters in STREAMS.items()
        for container in ("hevc", "matroska")
    }


@pytest.mark.parametrize("container", ["hevc", "matroska"])
@pytest.mark.parametrize("name", STREAMS)
def test_each_frame_alone_has_the_bits_of_a_sequential_decode(streams, name, container):
    assert_each_frame_alone_is(sequential(streams[name, container]), streams[name, container])


@pytest.mark.parametrize("name", STREAMS)
@given(frames=st.lists(st.integers(0, FRAMES - 1), min_size=1, max_size=9).map(sorted))
def test_frames_come_in_order_with_their_repeats(streams, name, frames):
    assert numbers(opened(streams[name, "hevc"]), frames) == frames


@pytest.mark.parametrize("start_code", [b"\0\0\1", b"\0\0\0\1", bytes(200) + b"\1"])
def test_start_codes_of_any_length_across_block_edges(streams, start_code, monkeypatch):
    monkeypatch.setattr(annexb, "_BLOCK_BYTES", 7)
    data = streams["open-gop", "hevc"]
    changed = data.replace(b"\0\0\0\1", b"\0\0\1").replace(b"\0\0\1", start_code)
    assert_each_frame_alone_is(sequential(data), changed[max(0, len(start_code) - 4) :])


def test_parameter_sets_that_change_midway_and_are_stated_once(tmp_path):
    data, expected = b"", []
    for text in ["keyint=10", "keyint=10:ctu=16:signhide=1"] * 2:
        path = encode(tmp_path / "part", map(picture, range(25)), x265(text), container="hevc")
        units = path.read_bytes().split(b"\0\0\1")[1:]
        units[3:] = [unit for unit in units[3:] if unit[0] >> 1 not in (32, 33, 34)]
        data += b"".join(b"\0\0\1" + unit for unit in units)
        expected += sequential(path.read_bytes())
    assert_each_frame_alone_is(expected, data)


def with_output_flags(data, flag):
    """The headers of a stream whose slices say whether to show them (H.265 7.3.2.3.1, 7.3.6.1)."""
    units = []
    for unit in annexb.split(data):
        bits, kind = "".join(f"{byte:08b}" for byte in unit[2:]), unit[0] >> 1
        if kind == 34:  # After two numbers that are zero, and one flag.
            bits = f"{bits[:3]}1{bits[4:]}"
        elif kind < 32:  # After the first flags, the set's number and the slice's type.
            start = 2 + (kind >= 16)
            end = start + 2 * bits[start:].index("1") + 1
            bits = f"{bits[:end]}{flag}{bits[end:-2]}1"
        units.append(unit[:2] + int(bits, 2).to_bytes(len(unit) - 2))
    return b"".join(annexb.START_CODE + unit for unit in units)


def test_slices_with_an_output_flag_keep_their_order(streams):
    data = streams["open-gop", "hevc"]
    expected = opened(data).index.packet_of_frame.tolist()
    assert opened(with_output_flags(data, 1)).index.packet_of_frame.tolist() == expected
    with pytest.raises(DatasetError, match="not to be shown"):
        opened(with_output_flags(data, 0))


def test_matroska_times_in_decoding_order_do_not_reorder_the_pictures(streams):
    output = io.BytesIO()
    with (
        av.open(io.BytesIO(streams["open-gop", "matroska"])) as source,
        av.open(output, "w", "matroska") as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for step, packet in enumerate(p for p in source.demux(video=0) if p.size):
            packet.pts, packet.dts, packet.stream = 40 * step, 40 * step, stream
            target.mux(packet)
    assert numbers(opened(output.getvalue()), range(FRAMES)) == list(range(FRAMES))


@pytest.mark.parametrize(
    ("codec", "container"), [("h264-bframes", "matroska"), ("hevc-open-gop", "mp4")]
)
def test_other_codecs_and_containers_are_read_but_not_copied(tmp_path, codec, container):
    path = encode(tmp_path / "clip", map(picture, range(40)), codec, container=container)
    video = opened(path.read_bytes())
    assert numbers(video, [3, 26, 39]) == [3, 26, 39]
    assert cut(video.index, np.arange(40)) is None


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (b"\xff\xd8\xff\xe0" * 9, "ff d8"), (b"\0\0\1\x26\1\xaf\0", "parameter sets")],
)
def test_what_is_no_video_is_named(data, cause):
    with pytest.raises(DatasetError, match=f"the stream cannot be read as a video: .*{cause}"):
        opened(data)


@pytest.mark.parametrize("container", ["hevc", "matroska"])
def test_damage_never_escapes_as_another_error(streams, container):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        data = bytearray(streams["open-gop", container])
        for position in rng.integers(0, rng.choice([150, 800, len(data)]), 3):
            data[position] = rng.choice([0, 1, 127, 255])
        try:
            video = opened(bytes(data))
            list(video.decode([0, len(video.index) - 1]))
        except DatasetError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize("name", ["low-delay", "open-gop", "wrapping-counts", "slices"])
def test_a_raw_stream_that_is_cut_in_its_last_frame(tmp_path, name):
    pictures = np.random.default_rng(0).integers(0, 256, (4, 64, 96, 3), np.uint8)
    data = encode(tmp_path / "clip", pictures, x265(STREAMS[name]), container="hevc").read_bytes()
    expected, index, refused = sequential(data), opened(data).index, 0
    size, last_unit = index.sizes[-1], len(data) - data.rindex(annexb.START_CODE)
    for lost in [*range(12), *range(12, size - 16, size // 20), *[last_unit] * (name == "slices")]:
        try:
            assert_each_frame_alone_is(expected, data[: len(data) - lost])
        except DatasetError:
            assert lost
            refused += 1
    assert refused > 10


def copy(path, data, frames):
    video = opened(data)
    stretch = cut(video.index, np.array(frames))
    write_cut(path, video, stretch, *video.decode_in_order([0]), Fraction(30))
    return stretch.lead


@pytest.mark.parametrize("container", ["hevc", "matroska"])
@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("frames", [range(FRAMES), range(9, 41), range(22, 23), range(31, 66)])
def test_a_copy_shows_the_same_pictures_on_the_new_clock(
    streams, name, container, frames, tmp_path
):
    path, expected = tmp_path / "copy.mp4", sequential(streams[name, container])
    lead = copy(path, streams[name, container], frames)
    with av.open(str(path)) as copied:
        assert copied.streams.video[0].average_rate == 30
        by_step = {round(frame.time * 30): frame.to_ndarray() for frame in copied.decode(video=0)}
    assert list(by_step) == list(range(len(by_step)))
    for step, frame in enumerate(frames):
        np.testing.assert_array_equal(by_step[lead + step], expected[frame])
    with VideoFile(str(path)) as video:
        assert numbers(video, [lead, lead + len(frames) - 1]) == [frames[0], frames[-1]]


@pytest.mark.parametrize(("name", "count"), [("closed-gop", 5), ("open-gop", 1)])
def test_a_copy_marks_no_keyframe_that_has_frames_before_it(streams, name, count, tmp_path):
    copy(tmp_path / "copy.mp4", streams[name, "hevc"], range(FRAMES))
    with VideoFile(str(tmp_path / "copy.mp4")) as video:
        keyframes = np.flatnonzero(video.index.is_keyframe)
        assert (
            len(keyframes) >= count and (video.index.rank_of_packet[keyframes] == keyframes).all()
        )


def test_frames_with_a_gap_or_repeat_cannot_be_copied(streams):
    index = opened(streams["low-delay", "hevc"]).index
    assert cut(index, np.array([3, 4, 6])) is cut(index, np.array([3, 3, 4])) is None


def test_copies_of_different_streams_can_be_joined(streams, tmp_path):
    paths = [tmp_path / "first.mp4", tmp_path / "second.mp4"]
    for path, name in zip(paths, ["open-gop", "slices"], strict=True):
        copy(path, streams[name, "matroska"], range(FRAMES))
    joined = join(tmp_path / "joined.mp4", paths)
    assert list(map(number_in, plain_decode(joined))) == [*range(FRAMES)] * 2
