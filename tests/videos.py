"""Videos with a number drawn into each picture, and a plain decode to compare with."""

from fractions import Fraction

import av
import numpy as np

SIZE = (64, 96)
_GRID = (4, 6)
_X265 = "log-level=none:pools=none:"
CODECS = {
    "h264-intra": ("libx264", {"g": "1", "preset": "ultrafast"}),
    "h264-bframes": ("libx264", {"x264-params": "keyint=25:bframes=3:b-adapt=0:scenecut=0"}),
    "h264-open-gop": (
        "libx264",
        {"x264-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0:open-gop=1"},
    ),
    "h264-one-gop": ("libx264", {"x264-params": "keyint=250:bframes=3:b-adapt=0:scenecut=0"}),
    "h264-intra-refresh": (
        "libx264",
        {"x264-params": "keyint=10:intra-refresh=1:bframes=0:scenecut=0"},
    ),
    "hevc-open-gop": (
        "libx265",
        {"preset": "ultrafast", "x265-params": _X265 + "keyint=10:bframes=3:open-gop=1"},
    ),
    "hevc-layers": ("libx265", {"x265-params": _X265 + "keyint=24:bframes=3:temporal-layers=3"}),
    "h264-open-gop-coarse": (
        "libx264",
        {"crf": "35", "x264-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0:open-gop=1"},
    ),
    "av1": ("libsvtav1", {"g": "2", "preset": "12"}),
    "av1-open-gop": ("libsvtav1", {"g": "16", "preset": "12", "svtav1-params": "irefresh-type=1"}),
    "mpeg4-bframes": ("mpeg4", {"g": "10", "bf": "2", "qmax": "4"}),
}


def x265(parameters):
    """A `codec` for `encode`."""
    return "libx265", {"preset": "ultrafast", "x265-params": _X265 + parameters}


def picture(number):
    """24 bits, as dark and light squares."""
    bits = (number >> np.arange(24) & 1).reshape(_GRID)
    return (40 + 170 * bits).astype(np.uint8).repeat(16, 0).repeat(48, 1).reshape(*SIZE, 3)


def number_in(image):
    pixels = np.asarray(image)
    rows, columns = (
        (np.arange(n) + 0.5) * side / n for n, side in zip(_GRID, pixels.shape, strict=False)
    )
    centres = pixels[np.ix_(rows.astype(int), columns.astype(int))][..., 1].astype(int).ravel()
    assert (np.minimum(abs(centres - 40), abs(centres - 210)) < 45).all(), "the picture is smeared"
    return int(((centres > 125) << np.arange(24)).sum())


def encode(
    path,
    pictures,
    codec="h264-intra",
    fps=10,
    steps=None,
    muxer=None,
    pix_fmt="yuv420p",
    container="mp4",
    **tags,
):
    """`pictures` are RGB arrays or VideoFrames; `steps` are their times, in frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name, options = CODECS.get(codec, (codec, {})) if isinstance(codec, str) else codec
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w", format=container, options=muxer) as output:
        stream = output.add_stream(name, rate, options=dict(options))
        context = stream.codec_context
        for key, value in {"pix_fmt": pix_fmt, **tags}.items():
            setattr(context, key, value)
        for at, frame in enumerate(pictures):
            if isinstance(frame, np.ndarray):
                frame = av.VideoFrame.from_ndarray(frame, "rgb24")
            if at == 0:
                context.height, context.width = frame.height, frame.width
            frame.pts, frame.time_base = at if steps is None else steps[at], 1 / rate
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def join(path, clips):
    """Join clips without encoding them again, through FFmpeg's concat demuxer."""
    playlist = path.with_suffix(".txt")
    playlist.write_text("".join(f"file '{clip}'\n" for clip in clips))
    with av.open(str(playlist), format="concat", options={"safe": "0"}) as source:
        _copy_packets(source, path)
    playlist.unlink()
    return path


def shift(path, clip, seconds, keyframe_flags=True):
    """Copy a clip with its times moved. The muxer cuts what is before zero with an edit list."""
    with av.open(str(clip)) as source:
        _copy_packets(
            source, path, round(seconds / source.streams.video[0].time_base), keyframe_flags
        )
    return path


def _copy_packets(source, path, ticks=0, keyframe_flags=True):
    with av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in source.demux(video=0):
            if packet.size:
                packet.pts, packet.dts, packet.stream = (
                    packet.pts + ticks,
                    packet.dts + ticks,
                    stream,
                )
                packet.is_keyframe &= keyframe_flags
                target.mux(packet)


def plain_decode(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def psnr(first, second):
    error = np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-9))
