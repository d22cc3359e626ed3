"""`openwam convert omnisharing`, read back by a plain decode, by our reader and by lerobot."""

import json
import os
import signal
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from command_line import openwam  # noqa: F401
from conversions import contents
from omnisharing_files import (
    B_FRAMES,
    CAMERAS,
    GLOVE_PADS,
    TASK,
    Cam,
    reverse_columns,
    rewrite,
    stamps_in,
    write_episode,
)
from test_executors import on_ray  # noqa: F401

from openwam.convert.encoding import Encoding
from openwam.convert.episode import Output
from openwam.convert.omnisharing import Choices, convert_omnisharing
from openwam.dataloader import build_dataset
from openwam.executors import open_executor
from openwam.sources.omnisharing import Episode, detect_stage

# ruff: noqa: F811
COLOR = [name for name in CAMERAS if not name.endswith("left")]
# What is copied in one episode must be encoded in the next, and the other way round.
SWAPPED = CAMERAS | {"RGB_Camera0": CAMERAS["RGB_Camera4"], "RGB_Camera4": Cam()}
SWAPPED["RGBD_0"] = Cam(parameters=B_FRAMES)


@pytest.fixture
def episodes(tmp_path):
    return [
        write_episode(tmp_path / "src/part_1", "dh13", 1),
        write_episode(tmp_path / "src/part_2", "dh13", 2, 31, cameras=SWAPPED, objects=2),
        write_episode(tmp_path / "src/part_1", "dh13", 3, objects=1),
    ]


@pytest.fixture
def convert(openwam):
    return lambda *options: openwam(
        "convert", "omnisharing", "src", "out", "--workers=0", *options
    )[0]


def rows(root="out"):
    return pd.concat(map(pd.read_parquet, sorted(Path(root).glob("data/*/*.parquet"))))


def records(root="out"):
    if Path(root, "meta/episodes.jsonl").exists():
        return pd.read_json(Path(root, "meta/episodes.jsonl"), lines=True).to_dict("records")
    return pd.read_parquet(Path(root, "meta/episodes")).to_dict("records")


def info():
    return json.loads(Path("out/meta/info.json").read_bytes())


def plain_frames(camera, record):
    """An episode's frames, by the times that its record gives."""
    key = f"observation.images.{camera}"
    path = f"out/videos/chunk-000/{key}/episode_{record['episode_index']:06d}.mp4"
    first, stop = 0, None
    if f"videos/{key}/file_index" in record:
        path = f"out/videos/{key}/chunk-000/file-{record[f'videos/{key}/file_index']:03d}.mp4"
        first = round(record[f"videos/{key}/from_timestamp"] * 30)
        stop = first + record["length"]
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert [round(frame.time * 30, 3) for frame in frames] == list(range(len(frames)))
    return [frame.to_ndarray(format="rgb24") for frame in frames[first:stop]]


def source_packets(written, camera):
    with Episode(written.path).camera(camera).video() as video:
        return [bytes(video.packet(at)) for at in range(len(video.index))]


def is_copied(written, camera):
    files = (path.read_bytes() for path in Path("out/videos").rglob(f"*.{camera}/**/*.mp4"))
    stored = b"".join(files)
    return all(packet in stored for packet in source_packets(written, camera)[12:20])


def vector(written):
    parts = [[written.poses[side], *written.joints[side].values()] for side in ("left", "right")]
    return np.column_stack([*parts[0], *parts[1]])


@pytest.mark.parametrize(
    ("options", "copied"),
    [
        ([], ["RGBD_0", "RGB_Camera0"]),
        (["--format", "v2.1"], ["RGBD_0"]),
        (["--codec", "h264"], []),
        (["--gop", "4"], []),
        (["--copy", "--preset", "ultrafast"], ["RGBD_0", "RGB_Camera0"]),
    ],
    ids=str,
)
def test_every_row_gets_the_nearest_frame(convert, episodes, options, copied):
    assert convert(*options) == 0
    assert detect_stage("out") == "DF-3"
    assert [camera for camera in COLOR if is_copied(episodes[0], camera)] == copied
    for camera in COLOR:
        expected = [written.stamps(camera) for written in episodes]
        assert [stamps_in(plain_frames(camera, record)) for record in records()] == expected
        config = {"type": "lerobot", "dataset_dir": "out", "num_frames": 1, "normalize_mode": None}
        data = build_dataset(config | {"target_camera": f"observation.images.{camera}"})
        assert stamps_in(sample["video"][0] for sample in data) == np.hstack(expected).tolist()


def test_columns_details_and_statistics(convert, episodes):
    assert convert("--camera", "RGBD_0,RGBD_0_left") == 0
    table, features = rows(), info()["features"]
    states = [vector(written) for written in episodes]
    actions = np.vstack([np.vstack([state[1:], state[-1:]]) for state in states])
    np.testing.assert_equal(np.stack(table["observation.state"]), np.vstack(states))
    np.testing.assert_equal(np.stack(table["action"]), actions)
    names = features["action"]["names"]
    assert (names[3], names[7], names[47]) == ("left_qw", "left_index_joint_0", "right_joint_16")
    touch = np.vstack([np.hstack(list(one.tactile["right"].values())) for one in episodes])
    np.testing.assert_equal(np.stack(table["observation.tactile.right"]), touch)
    np.testing.assert_equal(
        np.stack(table["observation.objects.obj2"])[24:55], episodes[1].objects[1]
    )
    present = np.stack(table["observation.objects.present"])[[0, 24, 55]]
    assert present.tolist() == [[0, 0], [1, 1], [1, 0]]
    np.testing.assert_allclose(table["source_timestamp"][:3], [0, 0.033, 0.067])

    assert info()["robot_type"] == "paxini_dh13"
    record = records()[1]
    assert record["source_path"] == "part_2/episode_2_213102_115_110092_dh13.hdf5"
    assert list(record["tasks"]) == [TASK]
    assert json.loads(record["objects"])["obj2"]["obj_name"] == "物品2"
    assert json.loads(record["labels"])["任务物品"] == ["杯子", "托盘"]
    calibration = json.loads(record["calibration"])
    assert list(calibration) == ["RGBD_0", "RGBD_0_left"]
    assert calibration["RGBD_0"]["intrinsics"][0] == [80, 0, 47.5]
    statistics = json.loads(Path("out/meta/stats.json").read_bytes())
    np.testing.assert_allclose(statistics["action"]["std"], actions.std(0), rtol=1e-5)
    np.testing.assert_allclose(statistics["observation.tactile.right"]["max"], touch.max(0))


def test_gloves_get_one_order_of_joints_and_pads(convert, tmp_path):
    episodes = [write_episode(tmp_path / "src", tag=tag, layout="documented") for tag in (1, 2, 3)]
    reverse_columns(episodes[0])
    assert convert("--camera", "RGBD_0", "--prompt", "Lift it.") == 0
    table, features = rows(), info()["features"]
    state = dict(
        zip(features["action"]["names"], np.stack(table["observation.state"]).T, strict=True)
    )
    for side, joint in [("left", "X1J"), ("right", "X1J"), ("left", "J2J")]:
        expected = np.hstack([written.joints[side][joint] for written in episodes])
        np.testing.assert_equal(state[f"{side}_{joint}"], expected)
    assert list(features["observation.tactile.left"]["pads"].items()) == list(GLOVE_PADS.items())
    touch = np.stack(table["observation.tactile.left"])
    np.testing.assert_equal(touch[:24, :219], episodes[0].tactile["left"]["palm_sensor1"])
    assert list(records()[0]["tasks"]) == ["Lift it."]


def test_smaller_frames_get_matching_intrinsics(convert, episodes):
    assert convert("--height", 48, "--camera", "RGBD_0", "--no-tactile", "--no-objects") == 0
    observed = [name for name in info()["features"] if name.startswith("observation")]
    assert observed == ["observation.state", "observation.images.RGBD_0"]
    frames = plain_frames("RGBD_0", record := records()[0])
    assert (frames[0].shape, stamps_in(frames)) == ((48, 72, 3), episodes[0].stamps("RGBD_0"))
    calibration = json.loads(record["calibration"])["RGBD_0"]
    assert calibration["intrinsics"] == [[60, 0, 35.5], [0, 61.5, 23.5], [0, 0, 1]]
    assert (calibration["height"], calibration["width"]) == (48, 72)


def test_bad_files_are_named_and_the_other_work_is_kept(convert, episodes, openwam):
    late = CAMERAS | {"RGBD_0": Cam(start_ms=400)}
    write_episode("src", "dh13", 4, cameras=late)
    write_episode("src", "glove", 5, name="episode_5_110000_1_1_dh13.hdf5")
    write_episode("src", "dh13", 6, name="episode_6 (copy).hdf5")
    write_episode("src", "dh13", 7, task="")
    rewrite(
        write_episode("src", "dh13", 8).path,
        "action/lefthand/joints/data",
        np.full((24, 17), np.nan),
    )
    Path("src/episode_9_110000_1_1_dh13.hdf5").write_bytes(episodes[0].path.read_bytes()[:5000])
    Path("src/episode_10_110000_1_1_dh13.hdf5").symlink_to(
        write_episode("away", "dh13").path.absolute()
    )
    before, lines = contents(Path("src")), convert("--camera", "RGBD_0").splitlines()
    causes = {
        4: "400 ms",
        5: "a glove",
        7: "--prompt",
        8: "NaN",
        9: "as HDF5",
        10: "link",
        6: "named",
    }
    assert "7 of 10 episodes failed" in lines[0]
    for line, (index, cause) in zip(lines[1:], causes.items(), strict=False):
        assert line.strip().startswith(f"episode_{index}") and cause in line
    assert not Path("out/meta").exists()
    status, output = openwam(
        "convert", "omnisharing", "src", "out", "--camera=RGBD_0", "--skip-bad"
    )
    assert status == 3 and "3 episodes (3 converted by an earlier run)" in output
    assert contents(Path("src")) == before


def test_hand_models_are_not_mixed_and_indices_may_repeat(convert):
    write_episode("src/a", "dh5", 1, name="episode_7_110000_1_1_dh5.hdf5")
    write_episode("src/a", "dh5", 2, name="episode_7_120000_1_2_dh5.hdf5")
    write_episode("src/b", "mano")
    assert "mixes hand models (dh5: a/episode_7" in convert()
    assert convert("--hand-model", "dh5", "--camera", "RGBD_0") == 0
    assert [record["source_path"][12:18] for record in records()] == ["110000", "120000"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("raw", [], "is DF-1"),
        ("glove", ["--camera", "RGB_Camera7"], "No file has a camera 'RGB_Camera7'"),
        ("glove", ["--fps", 15], "30.3 Hz, not 15"),
        ("glove", ["--max-camera-gap-ms", 0], "must be above 0"),
        ("glove", ["--copy", "--codec", "av1"], "cannot go with"),
    ],
)
def test_options_at_odds_with_the_files(convert, model, options, message):
    write_episode("src", model)
    assert message in convert(*options)


def test_one_file_is_a_source(openwam, episodes):
    assert openwam("convert", "omnisharing", episodes[0].path, "out", "--camera=RGBD_0")[0] == 0
    assert info()["total_episodes"] == 1


class Killing:
    """An executor whose worker is killed, once, after it has written part of an episode."""

    def __init__(self, executor, token):
        self.executor, self.token = executor, token

    def map(self, function, items):
        return self.executor.map(partial(die_once, self.token, function), items)


def die_once(token, function, item):
    def open_or_die(path, *arguments, **options):
        if str(path).endswith("2.mp4") and "episode_2_" in str(item) and token.exists():
            token.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return original(path, *arguments, **options)

    original, av.open = av.open, open_or_die
    try:
        return function(item)
    finally:
        av.open = original


def converted(folder, name, *where):
    with open_executor(*where) as executor:
        output, killing = Output(30, encoding=Encoding("hevc")), Killing(executor, folder / "kill")
        convert_omnisharing(folder / "src", folder / name, output, Choices(), killing)
    return contents(folder / name)


def test_ray_and_local_write_the_same_bytes_when_a_worker_is_killed(on_ray, episodes, tmp_path):
    (address, call), expected = on_ray, converted(tmp_path, "alone", "local", 0)
    for name, *where in [("local", "local", 2), ("ray", "ray", None, address)]:
        (tmp_path / "kill").touch()
        assert call(converted, tmp_path, name, *where) == expected
        assert not (tmp_path / "kill").exists()


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_lerobot_gives_every_row_its_frame(convert, episodes, version):
    datasets = pytest.importorskip("lerobot.datasets.lerobot_dataset")
    assert convert("--format", version) == 0
    if version == "v2.1":
        from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

        convert_dataset("test/omni", root=Path("out").absolute(), push_to_hub=False)
    theirs = datasets.LeRobotDataset("test/omni", Path("out").absolute(), return_uint8=True)
    stamps = {name: np.hstack([one.stamps(name) for one in episodes]) for name in COLOR}
    states = np.vstack([vector(written) for written in episodes])
    assert len(theirs) == len(states)
    for row in np.random.default_rng(0).permutation(len(states)).tolist():
        item = theirs[row]
        assert (item["task"], item["observation.tactile.left"].shape) == (TASK, (3750,))
        np.testing.assert_equal(item["observation.state"].numpy(), states[row])
        images = (item[f"observation.images.{name}"].permute(1, 2, 0) for name in COLOR)
        assert stamps_in(images) == [stamps[name][row] for name in COLOR]
