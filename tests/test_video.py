"""The decoder, the MP4 index and the scaler, against a plain sequential decode."""

import itertools

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from videos import CODECS, encode, join, number_in, picture, plain_decode, psnr, shift

from openwam import DatasetError
from openwam.video import mp4
from openwam.video.decoder import VideoFile
from openwam.video.index import demux_packet_table
from openwam.video.scale import draw_frame


def decode(path, frames, size=None):
    with VideoFile(str(path)) as video:
        tiles = {}
        for number, frame in video.decode(frames):
            tiles[number] = np.zeros((*(size or (frame.height, frame.width)), 3), np.uint8)
            draw_frame(frame, tiles[number])
    return [tiles[number] for number in frames]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return {name: encode(folder / f"{name}.mp4", map(picture, range(70)), name) for name in CODECS}


@pytest.mark.parametrize("codec", CODECS)
@given(frames=st.lists(st.integers(0, 69), min_size=1, max_size=9))
def test_any_choice_of_frames_is_exact(clips, codec, frames):
    assert [number_in(tile) for tile in decode(clips[codec], frames)] == frames


@pytest.mark.parametrize("codec", CODECS)
def test_each_frame_alone_has_the_bits_of_a_sequential_decode(clips, codec):
    with av.open(str(clips[codec])) as container:
        expected = [frame.to_ndarray() for frame in container.decode(video=0)]
    with VideoFile(str(clips[codec])) as video:
        assert len(video.index) == len(expected) == 70
        for number in range(70):
            ((_, frame),) = video.decode([number])
            np.testing.assert_array_equal(frame.to_ndarray(), expected[number])


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("seconds", [0, -0.3, 0.5])
def test_sample_tables_equal_what_ffmpeg_demuxes(clips, codec, seconds, tmp_path):
    with open(shift(tmp_path / "clip.mp4", clips[codec], seconds), "rb") as file:
        ours, theirs = mp4.read_packet_table(file), demux_packet_table(file)
    assert (ours.format.decoder, ours.format.extradata) == (
        theirs.format.decoder,
        theirs.format.extradata,
    )
    for field in ("offsets", "sizes", "pts_seconds"):
        mine, other = getattr(ours, field)[ours.is_shown], getattr(theirs, field)[theirs.is_shown]
        np.testing.assert_allclose(mine, other, rtol=0, atol=1e-9)


@pytest.mark.parametrize("codec", ["h264-open-gop", "hevc-open-gop", "mpeg4-bframes"])
def test_the_open_gop_clips_do_have_leading_frames(clips, codec):
    with av.open(str(clips[codec])) as container:
        packets = [(p.pts, p.is_keyframe) for p in container.demux(video=0) if p.size]
    assert any(key and after < pts for (pts, key), (after, _) in itertools.pairwise(packets))


def test_only_the_needed_packets_are_decoded(clips):
    with VideoFile(str(clips["av1"])) as video:
        assert video.index.packet_runs([4, 9, 8, 21]) == [range(4, 5), range(8, 10), range(20, 22)]


def test_frames_cut_by_an_edit_list_are_not_counted(clips, tmp_path):
    path = shift(tmp_path / "cut.mp4", clips["h264-bframes"], -0.3)
    assert [number_in(tile) for tile in decode(path, [0, 1, 66])] == [3, 4, 69]


@pytest.mark.parametrize(
    "options",
    [
        {"codec": "h264-bframes", "muxer": {"movflags": "frag_keyframe+empty_moov"}},
        {"codec": "h264-bframes", "muxer": {"movflags": "negative_cts_offsets"}},
        {"codec": "h264-bframes", "muxer": {"use_editlist": "0"}},
        {"codec": "libvpx-vp9"},
        {"codec": "png", "pix_fmt": "rgb24"},
        {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
        {"codec": "libx264rgb", "pix_fmt": "rgb24"},
        {"codec": "hevc-open-gop", "pix_fmt": "yuv420p10le"},
        {"codec": "hevc-open-gop", "pix_fmt": "gray"},
    ],
    ids=str,
)
def test_other_muxings_codecs_and_pixel_formats(tmp_path, options):
    path = encode(tmp_path / "clip.mp4", map(picture, range(30)), **options)
    assert [number_in(tile) for tile in decode(path, [0, 13, 14, 29])] == [0, 13, 14, 29]


def test_joined_clips_keep_their_own_parameter_sets(tmp_path):
    codecs = ["h264-open-gop", "h264-open-gop-coarse", "h264-open-gop"]
    parts = [
        encode(tmp_path / f"{n}.mp4", map(picture, range(30 * n, 30 * n + 30)), codec)
        for n, codec in enumerate(codecs)
    ]
    expected = []
    for part in parts:
        with av.open(str(part)) as container:
            expected += [frame.to_ndarray() for frame in container.decode(video=0)]
    with VideoFile(str(join(tmp_path / "joined.mp4", parts))) as video:
        for number in np.random.default_rng(0).permutation(90).tolist():
            ((_, frame),) = video.decode([number])
            np.testing.assert_array_equal(frame.to_ndarray(), expected[number])


@pytest.mark.parametrize("codec", ["h264-bframes", "hevc-open-gop", "av1"])
def test_a_hole_in_a_packet_is_an_error(tmp_path, codec):
    noise = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    data = bytearray(encode(tmp_path / "clip.mp4", [noise] * 2, codec).read_bytes())
    data[4096:8192] = bytes(4096)
    (tmp_path / "clip.mp4").write_bytes(data)
    with pytest.raises(DatasetError, match="is damaged"):
        decode(tmp_path / "clip.mp4", [0])


def test_false_keyframes_are_an_error(clips, tmp_path):
    path = shift(tmp_path / "clip.mp4", clips["mpeg4-bframes"], 0, keyframe_flags=False)
    with pytest.raises(DatasetError, match="keyframes that are not"):
        decode(path, [6])


def test_a_replaced_file_is_indexed_again(tmp_path):
    path = encode(tmp_path / "clip.mp4", map(picture, range(9)))
    assert number_in(decode(path, [5])[0]) == 5
    encode(path, map(picture, range(100, 130)), "h264-bframes")
    assert number_in(decode(path, [25])[0]) == 125


def scene(height, width):
    image = Image.new("RGB", (width, height), (30, 60, 120))
    draw = ImageDraw.Draw(image)
    draw.rectangle((width // 8, height // 2 + 1, width // 3, height - 9), fill=(230, 40, 30))
    draw.ellipse((width // 2, height // 2, width - 9, height - 5), fill=(20, 220, 40))
    draw.text((5, 5), "1234", fill="white", font_size=height // 3)
    return np.asarray(image)


@pytest.mark.parametrize("source", [(480, 640), (256, 256), (240, 320), (96, 130)])
@pytest.mark.parametrize(
    "tile", [(256, 320), (128, 160), (384, 320), (224, 224), (96, 130), (51, 77)]
)
def test_tiles_match_a_plain_decode_and_pillow(tmp_path, source, tile):
    path = encode(tmp_path / "clip.mp4", [scene(*source)])
    expected = Image.fromarray(plain_decode(path)[0]).resize(tile[::-1], Image.BILINEAR)
    assert psnr(decode(path, [0], tile)[0], expected) > 40


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        ("h264-intra", "yuv420p"),
        ("h264-intra", "yuv422p"),
        ("hevc-open-gop", "yuv420p"),
        ("av1", "yuv420p"),
    ],
)
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("tag", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_colour_range_and_matrix_tags_are_honoured(
    tmp_path, codec, pix_fmt, full_range, tag, red, blue
):
    r, g, b = 200, 60, 30
    luma = red * r + (1 - red - blue) * g + blue * b
    yuv = np.array([luma, (b - luma) / (2 - 2 * blue), (r - luma) / (2 - 2 * red)])
    yuv = (
        yuv + np.array([0, 128, 128])
        if full_range
        else yuv * [219, 224, 224] / 255 + [16, 128, 128]
    )
    frame = av.VideoFrame(256, 256, pix_fmt)
    for plane, level in zip(frame.planes, yuv, strict=True):
        plane.update(bytes([round(level)]) * plane.buffer_size)
    path = encode(
        tmp_path / "clip.mp4",
        [frame],
        codec,
        pix_fmt=pix_fmt,
        colorspace=tag,
        color_range=1 + full_range,
    )
    for size in ((256, 256), (40, 40)):
        np.testing.assert_allclose(
            decode(path, [0], size)[0].mean(axis=(0, 1)), [r, g, b], atol=3.5
        )


@pytest.mark.parametrize("codec", ["h264-bframes", "hevc-open-gop", "av1", "mpeg4-bframes"])
def test_a_zeroed_packet_is_an_error_not_a_concealed_picture(clips, codec, tmp_path):
    data = bytearray(clips[codec].read_bytes())
    with av.open(str(clips[codec])) as container:
        packet = next(container.demux(video=0))
        data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    (tmp_path / "clip.mp4").write_bytes(data)
    with pytest.raises(DatasetError, match=r"clip\.mp4 is damaged: frame 1 "):
        decode(tmp_path / "clip.mp4", [1])
    assert number_in(decode(tmp_path / "clip.mp4", [60])[0]) == 60


@pytest.mark.parametrize(
    ("codec", "kept_bytes"),
    [
        *itertools.product(["h264-bframes", "h264-open-gop"], [0, 5]),
        ("hevc-open-gop", 0),
        ("av1-open-gop", 0),
    ],
)
def test_whichever_packet_is_wiped_no_wrong_picture_comes_out(clips, codec, kept_bytes, tmp_path):
    with av.open(str(clips[codec])) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux(video=0)][1:24]
    refused = 0
    for position, size in packets:
        data = bytearray(clips[codec].read_bytes())
        data[position + kept_bytes : position + size] = bytes(size - kept_bytes)
        path = tmp_path / f"{position}.mp4"
        path.write_bytes(data)
        for number in range(0, 30, 3):
            try:
                assert number_in(decode(path, [number])[0]) == number
            except DatasetError:
                refused += 1
    assert refused


def test_a_truncated_file_gives_its_whole_frames_and_errors_for_the_rest(tmp_path):
    path = encode(tmp_path / "clip.mp4", map(picture, range(30)), muxer={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[:-10])
    assert number_in(decode(path, [3])[0]) == 3
    with pytest.raises(DatasetError, match="frame 29 cannot be decoded"):
        decode(path, [29])


@pytest.mark.parametrize("codec", ["h264-bframes", "hevc-open-gop", "mpeg4-bframes"])
def test_times_that_disagree_with_the_order_of_the_pictures_are_refused(clips, codec, tmp_path):
    """A raw stream that is copied into MP4 may get its times in decoding order."""
    data = clips[codec].read_bytes().replace(b"ctts", b"free").replace(b"edts", b"free")
    (tmp_path / "clip.mp4").write_bytes(data)
    with pytest.raises(DatasetError, match="disagree with the order of its pictures"):
        decode(tmp_path / "clip.mp4", list(range(9)))


def test_a_playlist_posing_as_a_video_is_refused(clips, tmp_path):
    (tmp_path / "inner.mp4").write_bytes(clips["av1"].read_bytes())
    (tmp_path / "clip.mp4").write_text("ffconcat version 1.0\nfile inner.mp4\n")
    with pytest.raises(DatasetError, match="cannot be read as an MP4"):
        decode(tmp_path / "clip.mp4", [0])


@pytest.mark.parametrize("codec", ["h264-bframes", "mpeg4-bframes"])
def test_a_damaged_index_never_escapes_as_another_error(clips, codec, tmp_path):
    original, rng, refused = clips[codec].read_bytes(), np.random.default_rng(0), 0
    for attempt in range(400):
        data = bytearray(original)
        for position in rng.integers(original.rindex(b"moov") - 4, len(data), 3):
            data[position] = rng.choice([0, 1, 127, 255])
        path = tmp_path / f"{attempt}.mp4"
        path.write_bytes(data)
        try:
            with VideoFile(str(path)) as video:
                list(video.decode([0, len(video.index) - 1]))
        except DatasetError:
            refused += 1
    assert 0 < refused < 400
