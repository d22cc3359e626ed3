"""The LeRobot writer: layouts, encoding, statistics, failures and resuming."""

import ctypes
import json
import os
import platform
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from conversions import CAMERA, FPS, calls, contents, made_up, read, recordings, windows
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from recordings import code
from videos import SIZE, encode, number_in, picture, plain_decode, psnr

from openwam import DatasetError
from openwam.convert import data_files, layout, statistics, video_files
from openwam.convert.encoding import Encoding
from openwam.convert.encoding import encode as write_mp4
from openwam.convert.episode import CopiedVideo, Output, StoredVideo
from openwam.convert.lerobot_writer import convert, write_lerobot
from openwam.executors import LocalProcesses


@pytest.fixture
def run(tmp_path):
    def run(name="out", items=None, skip_bad=False, executor=None, **output):
        items, output = items or recordings(), Output(FPS, **output)
        return convert(tmp_path / name, items, partial(read, tmp_path), output, executor, skip_bad)

    return run


def assert_holds(root, numbers):
    dataset = windows(root, normalize_mode=None)
    episodes = [(number, made_up(number)) for number in numbers]
    rows = [(n, one, step) for n, one in episodes for step in range(len(one.columns["action"]))]
    for sample, (number, episode, step) in zip(dataset, rows, strict=True):
        assert number_in(sample["video"][0]) == code(number, step)
        assert sample["prompt"] == episode.task
        assert sample["action"][0].tolist() == episode.columns["action"][step].tolist()


@pytest.mark.parametrize(
    ("version", "encoding", "videos"),
    [
        ("v3.0", Encoding(), 1),
        ("v3.0", Encoding("h264", gop=8, preset="medium"), 1),
        ("v3.0", Encoding("hevc", gop=8), 1),
        ("v3.0", Encoding("av1"), 1),
        ("v2.1", Encoding("hevc"), 4),
    ],
    ids=str,
)
def test_every_row_has_its_frame(run, tmp_path, version, encoding, videos):
    report = run(format=version, encoding=encoding)
    assert (report.episodes, report.rows) == (4, 54)
    assert sorted(os.listdir(tmp_path / "out")) == ["data", "meta", "videos"]
    files = sorted(tmp_path.glob("out/videos/**/*.mp4"))
    shown = [number_in(frame) for file in files for frame in plain_decode(file)]
    assert len(files) == videos
    assert shown == [code(number, step) for number in range(4) for step in range(9 + 3 * number)]
    assert_holds(tmp_path / "out", range(4))


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_files_and_chunks_roll_over(run, tmp_path, monkeypatch, version):
    monkeypatch.setattr(layout, "FILES_PER_CHUNK", 2)
    monkeypatch.setattr(data_files, "_MAX_EPISODES", 2)
    monkeypatch.setattr(video_files, "MAX_VIDEO_MB", 0)
    run(items=recordings(5), format=version)
    assert list(tmp_path.glob("out/data/chunk-001/*"))
    assert list(tmp_path.glob("out/videos/**/chunk-002/**/*.mp4"))
    assert_holds(tmp_path / "out", range(5))


def test_the_statistics_are_numpys(run, tmp_path):
    run()
    found = json.loads((tmp_path / "out/meta/stats.json").read_text())
    episodes = [made_up(number).columns["action"].astype(float) for number in range(4)]
    rows = np.concatenate(episodes)
    expected = {name: getattr(rows, name)(axis=0) for name in ("min", "max", "mean", "std")}
    expected |= {
        "q01": np.quantile(rows, 0.01, 0),
        "q99": np.quantile(rows, 0.99, 0),
        "count": [54],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found["action"][name], values, 1e-12, err_msg=name)
    assert found["index"]["max"] == [53]
    table = pd.read_parquet(tmp_path / "out/meta/episodes/chunk-000/file-000.parquet")
    np.testing.assert_allclose(table["stats/action/std"][2], episodes[2].std(axis=0))
    assert table["source_path"].tolist() == ["0.raw", "1.raw", "2.raw", "3.raw"]


@given(*[st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=9)] * 2)
def test_merged_statistics_are_those_of_all_rows(first, second):
    merged = statistics.merged(*(statistics.of_rows(np.array(rows)) for rows in (first, second)))
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(merged[name], getattr(np, name)(first + second), atol=1e-6)


@pytest.mark.parametrize("codec", ["h264-open-gop", "hevc-open-gop"])
@pytest.mark.parametrize(("lead", "trail"), [(0, 0), (3, 0), (3, 2), (0, 2)])
def test_copied_packets_may_lead_and_trail_the_rows(tmp_path, codec, lead, trail):
    def episode(number):
        steps = range(-lead, 9 + 3 * number + trail)
        pictures = [picture(code(number, step % 4000)) for step in steps]
        video = CopiedVideo(lambda path, fps: encode(path, pictures, codec, fps), lead)
        return replace(made_up(number), videos={CAMERA: video})

    write_lerobot(tmp_path / "out", [episode(0), made_up(1), episode(2)], FPS)
    assert_holds(tmp_path / "out", range(3))


def test_only_clips_with_the_same_headers_are_joined_and_they_are_timed_anew(tmp_path):
    def episode(number, codec):
        pictures = list(made_up(number).videos[CAMERA])
        path = encode(tmp_path / f"{number}.mp4", pictures, codec, fps=25)
        return replace(made_up(number), videos={CAMERA: StoredVideo(path)})

    codecs = ["h264-open-gop", "h264-open-gop", "h264-open-gop-coarse", "mpeg4-bframes"]
    write_lerobot(tmp_path / "out", map(episode, range(4), codecs), FPS)
    files = sorted(tmp_path.glob("out/videos/*/*/*.mp4"))
    copied = [frame for file in files for frame in plain_decode(file)]
    originals = [frame for number in range(4) for frame in plain_decode(tmp_path / f"{number}.mp4")]
    assert len(files) == 3 and np.array_equal(copied, originals)
    with av.open(str(files[0])) as video:
        assert [frame.pts * frame.time_base * FPS for frame in video.decode()] == list(range(21))
    assert_holds(tmp_path / "out", range(4))


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
@pytest.mark.parametrize(
    ("pixels", "matrix", "levels"), [("yuv420p", 1, 1), ("yuv420p", 1, 2), ("yuvj420p", 5, 2)]
)
@pytest.mark.parametrize("height", [None, 64])
def test_decoded_frames_keep_their_colours(tmp_path, codec, pixels, matrix, levels, height):
    planes = np.repeat(np.uint8([70, 70, 70, 70, 100, 190]), 128 * 192 // 4).reshape(192, 192)
    frame = av.VideoFrame.from_ndarray(planes, pixels)
    frame.colorspace, frame.color_range = matrix, levels
    # ITU-R BT.709 and BT.601, by hand.
    red, blue = (0.2126, 0.0722) if matrix == 1 else (0.299, 0.114)
    y, u, v = (70, -28, 62) if levels == 2 else (54 * 255 / 219, -28 * 255 / 224, 62 * 255 / 224)
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    episode = replace(made_up(0), videos={CAMERA: [frame] * 9})
    write_lerobot(tmp_path / "out", [episode], FPS, encoding=Encoding(codec, height=height))
    shown = np.asarray(windows(tmp_path / "out")[3]["video"][0])[32, 48]
    np.testing.assert_allclose(shown, [r, (y - red * r - blue * b) / (1 - red - blue), b], atol=4)
    shape = json.loads((tmp_path / "out/meta/info.json").read_text())["features"][CAMERA]["shape"]
    assert shape == ([64, 96, 3] if height else [128, 192, 3])


@pytest.mark.parametrize("size", [SIZE, (63, 95)])
def test_arrays_keep_their_colours(tmp_path, size):
    frame = np.full((*size, 3), (200, 30, 90), np.uint8)
    write_lerobot(tmp_path / "out", [replace(made_up(0), videos={CAMERA: [frame] * 9})], FPS)
    assert psnr(plain_decode(next(tmp_path.rglob("*.mp4")))[4], frame) > 40
    mean = json.loads((tmp_path / "out/meta/stats.json").read_text())[CAMERA]["mean"]
    np.testing.assert_allclose(mean, frame[0, 0].reshape(3, 1, 1) / 255, atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"videos": {CAMERA: [picture(0)] * 2}}, "top': it has 9 rows but 2 frames"),
        ({"videos": {CAMERA: []}}, "9 rows but 0 frames"),
        ({"videos": {CAMERA: [picture(0), picture(0)[:32]]}}, "frame 1 is 32x96"),
        ({"videos": {CAMERA: [picture(0) / 255]}}, "not uint8"),
        ({"videos": {"../x": [picture(0)] * 9}}, "is a path"),
        ({"columns": {"action": np.zeros(9), "index": np.zeros(9)}}, "'index' cannot name"),
        ({"columns": {"action": np.zeros(9), "b": np.zeros(8)}}, "action has 9, b has 8"),
        ({"columns": {"action": np.zeros((9, 4), "f4")}}, r"float32 \[4\], but in episode 0"),
        ({"features": {"action": {"names": ["z", "y", "x"]}}}, "'names' of 'action' is"),
        ({"robot_type": "other"}, "the robot is other"),
    ],
)
def test_a_bad_episode_is_named_and_leaves_nothing(tmp_path, change, message):
    with pytest.raises(DatasetError, match=f"Episode 1: .*{message}"):
        write_lerobot(tmp_path / "out", [made_up(0), replace(made_up(0), **change)], FPS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("codec", "size"), [("hevc", (32, 48)), ("av1", (65, 96))])
def test_sizes_that_an_encoder_cannot_take_are_refused(tmp_path, codec, size):
    episode = replace(made_up(0), videos={CAMERA: np.zeros((9, *size, 3), np.uint8)})
    with pytest.raises(DatasetError, match="Use h264"):
        write_lerobot(tmp_path / "out", [episode], FPS, encoding=Encoding(codec))


def test_a_failure_keeps_the_other_episodes_but_makes_no_dataset(run, tmp_path):
    (tmp_path / "1.bad").touch()
    with pytest.raises(DatasetError, match=r"(?s)1 of 4 .*1\.raw: the file is cut short.*skip-bad"):
        run()
    assert os.listdir(tmp_path / "out") == ["openwam-unfinished"]
    with pytest.raises(DatasetError, match="not a LeRobot dataset"):
        windows(tmp_path / "out")
    (tmp_path / "1.bad").unlink()
    assert run().resumed == 3 and calls(tmp_path) == [0, 1, 1, 2, 3]
    run("clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_many_failures_are_listed_in_a_file(run, tmp_path):
    for number in range(30):
        (tmp_path / f"{number}.bad").touch()
    with pytest.raises(DatasetError, match=r"(?s)30 of 30 .*failures\.txt"):
        run(items=recordings(30), skip_bad=True)
    assert (tmp_path / "out/openwam-unfinished/failures.txt").read_text().count("cut short") == 30


def test_bad_episodes_are_left_out_on_request(run, tmp_path):
    (tmp_path / "1.bad").touch()
    assert run(skip_bad=True).skipped == {"1.raw": "the file is cut short."}
    assert_holds(tmp_path / "out", [0, 2, 3])
    record = json.loads((tmp_path / "out/meta/openwam_conversion.json").read_text())
    assert (record["format_version"], record["episodes"]) == (1, ["0.raw", "2.raw", "3.raw"])
    assert list(record["skipped"]) == ["1.raw"]


@pytest.mark.parametrize(
    ("change", "resumed"),
    [
        ({"encoding": Encoding(crf=30)}, 0),
        ({"options": {"tactile": True}}, 0),
        ({"items": [replace(recordings()[0], version="2"), *recordings()[1:]]}, 2),
    ],
)
def test_work_on_other_files_or_settings_is_not_resumed(run, tmp_path, change, resumed):
    (tmp_path / "1.bad").touch()
    with pytest.raises(DatasetError):
        run()
    assert run(skip_bad=True, **change).resumed == resumed


@pytest.mark.parametrize("name", ["0.mp4", "rows.arrow", "episode.json"])
def test_work_that_a_power_cut_has_spoiled_is_done_again(run, tmp_path, name):
    (tmp_path / "1.bad").touch()
    with pytest.raises(DatasetError):
        run()
    spoiled = next(tmp_path.glob(f"out/*/*/{name}"))
    spoiled.write_bytes(bytes(spoiled.stat().st_size))
    assert run(skip_bad=True).resumed == 2
    assert_holds(tmp_path / "out", [0, 2, 3])


def test_a_failure_while_laying_out_is_resumed(run, tmp_path, monkeypatch):
    rename = Path.rename

    def fail_on_meta(path, target):
        return 1 / 0 if path.name == "meta" else rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "rename", fail_on_meta)
        run()
    assert sorted(os.listdir(tmp_path / "out")) == ["data", "openwam-unfinished", "videos"]
    assert run().resumed == 4
    assert_holds(tmp_path / "out", range(4))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's allocator")
@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_encoded_bytes_do_not_depend_on_what_memory_held_before(tmp_path, codec):
    texture = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
    texture = texture.repeat(8, axis=0).repeat(8, axis=1)
    fill_new_memory, versions = partial(ctypes.CDLL(None).mallopt, -6), set()  # M_PERTURB
    try:
        for byte in (1, 37, 85, 128, 170, 254):
            fill_new_memory(byte)
            frames = (texture[:, step : step + 320].copy() for step in range(8))
            write_mp4(tmp_path / "clip.mp4", frames, FPS, Encoding(codec))
            versions.add((tmp_path / "clip.mp4").read_bytes())
    finally:
        fill_new_memory(0)
    assert len(versions) == 1


def test_a_killed_run_takes_its_workers_along_and_is_resumed(run, tmp_path):
    (tmp_path / "3.hang").touch()
    script = (
        "from test_writer import *; here = Path(sys.argv[1]); "
        "convert(here / 'out', recordings(), partial(read, here), Output(FPS), LocalProcesses(1))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], env=environment) as process:
        while not (tmp_path / "hanging").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    (tmp_path / "3.hang").unlink()
    # A worker that lived on would still hold the folder's lock.
    assert run(executor=LocalProcesses(2)).resumed == 3
    run("clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


@pytest.mark.parametrize("name", ["data", "videos"])
def test_resuming_deletes_nothing_that_was_put_in_the_target_meanwhile(run, tmp_path, name):
    (tmp_path / "1.bad").touch()
    with pytest.raises(DatasetError):
        run()
    mine = tmp_path / "out" / name / "mine.txt"
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(DatasetError, match="is in the way"):
        run(skip_bad=True)
    assert mine.read_text() == "mine"
    mine.parent.rename(tmp_path / "elsewhere")
    assert run(skip_bad=True).resumed == 3


def test_other_folders_are_left_alone(run, tmp_path):
    (tmp_path / "mine/data").mkdir(parents=True)
    (tmp_path / "busy/openwam-unfinished").mkdir(parents=True)
    run("done")
    for name in ("mine", "done"):
        with pytest.raises(DatasetError, match="already exists"):
            run(name)
    assert (tmp_path / "mine/data").exists()
    lock = FileLock(tmp_path / "busy/openwam-unfinished/lock")
    with lock, pytest.raises(DatasetError, match="Another conversion"):
        run("busy")


@pytest.mark.parametrize(
    "settings", [{"codec": "vp9"}, {"crf": 52}, {"preset": "12"}, {"gop": 0}, {"height": 65}]
)
def test_impossible_encodings_are_refused_at_once(settings):
    with pytest.raises(DatasetError, match=next(iter(settings))):
        Encoding(**settings)
