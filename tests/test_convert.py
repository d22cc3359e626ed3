"""`openwam convert`: what it writes gives the samples that its source gives."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import releases
from command_line import openwam as openwam
from conversions import assert_equal_samples, contents, windows
from recordings import edit_table, record
from videos import encode, number_in, picture, plain_decode, psnr

from openwam.convert.lerobot_writer import RECORD_FILE

if find_spec("h5py"):
    import hdf5_releases

needs_hdf5 = pytest.mark.skipif(not find_spec("h5py"), reason="h5py is not installed")


def meta(name, root="out"):
    return json.loads(Path(root, "meta", name).read_text("utf-8"))


def rows(root="out"):
    return pd.concat(map(pd.read_parquet, sorted(Path(root).glob("data/*/*.parquet"))))


def episode_table(root="out"):
    return pd.read_parquet(f"{root}/meta/episodes/chunk-000/file-000.parquet")


@pytest.mark.parametrize("codec", ["av1", "h264-open-gop", "hevc-open-gop", "png", None])
def test_v21_becomes_v30_with_the_same_pixels(openwam, tmp_path, codec):
    cameras = ("head", "wrist") if codec else ()
    made = record(tmp_path / "data", version="v2.1", cameras=cameras, codec=codec)
    before = contents(made.root)
    assert openwam("convert", "lerobot", "data", "out") == (
        0,
        "Wrote 3 episodes, 39 rows, to out\n",
    )
    assert contents(made.root) == before
    assert meta("info.json")["codebase_version"] == "v3.0"
    assert set(cameras) < meta("stats.json").keys()
    ours, theirs = (pq.read_table(f"{root}/data").to_pylist() for root in ("out", "data"))
    assert ours == theirs
    for camera in cameras:
        assert_equal_samples(windows("out", target_camera=camera), made.build(target_camera=camera))


def test_what_names_episodes_follows_their_new_numbers(openwam, tmp_path):
    made = record(tmp_path / "data", {2: 9, 5: 12, 6: 10, 9: 11}, version="v2.1")
    made.set_info(splits={"train": "0:7", "val": "7:20"}, robot_type="arm")
    (made.root / "meta/excluded_episodes.json").write_text('{"episode_indices": [5]}')
    (made.root / "meta/modality.json").write_text('{"mine": 1}')
    notes = pd.DataFrame({"episode_index": [9, 2], "task": ["nine", "two"]})
    notes.to_parquet(made.root / "meta/tasks_annotated.parquet")
    assert openwam("convert", "lerobot", "data", "out")[0] == 0
    for split in ("train", "val"):
        assert_equal_samples(windows("out", split=split), made.build(split))
    assert episode_table()["source_episode_index"].tolist() == [2, 5, 6, 9]
    notes = pd.read_parquet("out/meta/tasks_annotated.parquet")
    assert notes.values.tolist() == [[0, "two"], [3, "nine"]]
    assert meta("modality.json") == {"mine": 1} and meta("info.json")["robot_type"] == "arm"


def test_tasks_keep_their_numbers_and_a_drifting_clock_is_kept(openwam, tmp_path):
    made = record(tmp_path / "data", version="v2.1")
    with (made.root / "meta/tasks.jsonl").open("a") as file:
        file.write('\r\n{"task_index": 4, "task": "放下 it "}\r\n')
    made.set_cell("task_index", 3, 4, episode=1)
    edit_table(made.data_file(2), lambda table: table.assign(timestamp=table.timestamp + 0.02))
    assert openwam("convert", "lerobot", "data", "out")[0] == 0
    assert rows()["task_index"].tolist() == rows("data")["task_index"].tolist()
    assert pd.read_parquet("out/meta/tasks.parquet").index[4] == "放下 it "
    assert rows()["source_timestamp"].tolist() == rows("data")["timestamp"].tolist()
    np.testing.assert_allclose(rows()["timestamp"], rows()["frame_index"] / 10, 1e-6)


def test_the_tail_of_a_discarded_take_is_not_shown(openwam, tmp_path):
    made = record(tmp_path / "data", version="v2.1", codec="h264-bframes", frames={1: 24})
    assert openwam("convert", "lerobot", "data", "out")[0] == 0
    made.assert_frames(windows("out"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda made: made.video_file(1).unlink(), "episode_000001.mp4 is missing"),
        (lambda made: made.data_file(1).unlink(), "episode_000001.parquet is missing"),
        (lambda made: made.video_file(1).write_bytes(b"no video" * 9), "cannot be read as an MP4"),
        (lambda made: made.data_file(1).write_bytes(b""), "is empty"),
        (lambda made: encode(made.video_file(1), [picture(0)] * 19), "20 rows, but"),
        (lambda made: edit_table(made.data_file(1), lambda table: table[::-1]), "order of"),
        (lambda made: edit_table(made.data_file(1), lambda table: table[:-1]), "holds 19"),
        (lambda made: made.set_cell("episode_index", 3, 7, 1), "rows of episode 7"),
        (lambda made: made.set_cell("task_index", 3, 7, 1), "no task_index 7"),
        (lambda made: made.set_cell("action", 3, [1.0], 1), "1 values where 3 belong"),
    ],
)
def test_a_bad_episode_is_named_and_the_status_says_so(openwam, tmp_path, damage, message):
    made = record(tmp_path / "data", version="v2.1")
    damage(made)
    status, _ = openwam("convert", "lerobot", "data", "out")
    assert "1 of 3 episodes failed" in status and "episode 1: " in status and message in status
    assert not Path("out/meta").exists()
    status, output = openwam("convert", "lerobot", "data", "out", "--skip-bad")
    assert status == 3 and "2 converted by an earlier run" in output
    assert_equal_samples(windows("out"), made.build(episodes=[0, 2]))
    assert message in meta(Path(RECORD_FILE).name)["skipped"]["episode 1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lerobot data out", "v3.0 already"),
        ("lerobot absent out", "not a LeRobot dataset"),
        ("lerobot data out --camera haed", "Did you mean 'head'"),
        ("vlabench data out", "not VLABench's own release"),
        ("robotwin data out", "holds no <task>/aloha-agilex_clean_50"),
        ("robotwin data out --crf 99", "--crf is 99"),
        ("robotwin data out --fps 0", "frame rate"),
        ("robotwin data out --variant clean_5", "clean_50"),
        ("robodojo data out --action-mode joint", "end-effector"),
    ],
)
def test_a_mistake_writes_nothing(openwam, recording, arguments, message):
    assert message in openwam("convert", *arguments.split())[0]
    assert not Path("out").exists()


def test_links_out_of_the_source_are_followed_only_on_request(openwam, tmp_path):
    made = record(tmp_path / "data", version="v2.1")
    Path("secret").write_text("mine")
    (made.root / "meta/notes.txt").symlink_to(tmp_path / "secret")
    assert "outside the dataset" in openwam("convert", "lerobot", "data", "out")[0]
    assert openwam("convert", "lerobot", "data", "out", "--follow-links")[0] == 0


@pytest.mark.filterwarnings("ignore::openwam.DatasetWarning")
@pytest.mark.parametrize(
    ("name", "camera", "settings"),
    [
        ("cr5-real-v21", "observation.images.top", {}),
        ("gr1-pickplace-v20", "observation.images.ego_view", {}),
        ("franka-3cam-v21", "video.ego_view", {"action_keys": ["action.joints"], "state_keys": []}),
    ],
)
def test_real_datasets(openwam, real_data, name, camera, settings):
    assert openwam("convert", "lerobot", real_data / name, "out", "--camera", camera)[0] == 0
    settings = settings | {"target_camera": camera, "normalize_mode": None, "frame_cache_gb": 0}
    assert_equal_samples(windows("out", **settings), windows(real_data / name, **settings), step=97)


def test_vlabench_becomes_the_canonical_release(openwam, tmp_path):
    native, canonical = (releases.vlabench(tmp_path / n, n) for n in ("native", "canonical"))
    assert openwam("convert", "vlabench", "native", "out")[0] == 0
    for column in ("action", "observation.state"):
        np.testing.assert_allclose(
            *(np.stack(rows(r)[column]) for r in ("out", "canonical")), 0, 1e-6
        )
    assert episode_table()["dataset_from_index"].tolist() == [0, 12, 32]
    assert episode_table()["data/file_index"].tolist() == [0, 0, 0]
    assert set(canonical.cameras) < meta("info.json")["features"].keys()
    assert_equal_samples(native.build(dataset_dir="out"), native.build(), atol=1e-5)


def test_vlabench_videos_that_hold_several_episodes_are_copied_once(openwam, tmp_path):
    made = record(tmp_path / "data", cameras=("image",), widths=(7, 7), codec="h264-bframes")
    edit_table(
        made.data_file(),
        lambda t: t.rename(columns={"action": "actions", "observation.state": "state"}),
    )
    made.set_info(features={"image": made.info["features"]["image"]})
    for name in ("actions", "state"):
        made.declare(name, dtype="float32", shape=[7])
    assert openwam("convert", "vlabench", "data", "out")[0] == 0
    [video] = Path("out").rglob("*.mp4")
    assert video.read_bytes() == made.video_file(camera="image").read_bytes()
    made.assert_frames(windows("out"))


def alike(ours, theirs):
    return psnr(ours, theirs) > 27 and number_in(ours[:64]) == number_in(theirs[:64])


@needs_hdf5
@pytest.mark.parametrize(
    ("benchmark", "options", "settings"),
    [
        ("robotwin", [], {}),
        ("robotwin", ["--action-mode", "joint", "--format", "v2.1"], {"action_mode": "joint"}),
        ("robodojo", ["--codec", "hevc"], {"normalize_mode": "z-score"}),
    ],
)
def test_hdf5_benchmarks_give_the_same_samples(openwam, tmp_path, benchmark, options, settings):
    build = getattr(hdf5_releases, benchmark)
    build(tmp_path / "data", "b_task", seed=1)
    release = build(tmp_path / "data", "a_task")
    variant = ["--variant", "clean_50"] * (benchmark == "robotwin")
    assert openwam("convert", benchmark, "data", "out", *variant, *options)[0] == 0
    ours = release.build(dataset_dir="out", variant=None, **settings)
    assert_equal_samples(ours, release.build(**settings), atol=1e-5, same=alike)
    assert meta("info.json")["robot_type"] == release.settings["embodiment"]


@needs_hdf5
def test_robotwin_keeps_every_wording_and_takes_choices(openwam, tmp_path):
    for task in ("a", "b"):
        release = hdf5_releases.robotwin(tmp_path / "data", task)
    folder = release.root / "b/aloha-agilex_clean_50"
    (folder / "instructions/episode0.json").write_text('{"seen": ["One.", "Two.", "Three."]}')
    (folder / "meta").mkdir()
    (folder / "meta/excluded_episodes.json").write_text('{"episode_indices": [1]}')
    choices = "--task b --variant clean_50 --camera right_camera,head_camera --height 32 --fps 50"
    assert openwam("convert", "robotwin", "data", "out", *choices.split())[0] == 0
    table, info = episode_table(), meta("info.json")
    assert table["source_path"].tolist() == [
        f"b/{folder.name}/data/episode{n}.hdf5" for n in (0, 2)
    ]
    assert list(table["tasks"][0]) == ["One.", "Two.", "Three."] and info["fps"] == 50
    assert rows()["task_index"].tolist()[:5] == [0, 1, 2, 0, 1]
    np.testing.assert_allclose(np.stack(rows()["action"])[:11], release.actions[0], 0, 1e-6)
    [video] = Path("out/videos/observation.images.cam_right_wrist").rglob("*.mp4")
    frame = plain_decode(video)[3]
    assert frame.shape == (32, 48, 3) and len(list(Path("out/videos").iterdir())) == 2
    np.testing.assert_allclose(
        frame.mean((0, 1))[::2], [hdf5_releases.RED, hdf5_releases.BLUE], atol=6
    )


@needs_hdf5
def test_a_bad_hdf5_file_fails_alone(openwam, tmp_path):
    release = hdf5_releases.robodojo(tmp_path / "data", lengths=(5, 6, 7, 1))
    files = sorted(release.root.rglob("*.hdf5"))
    shutil.copy(files[0], "sound")
    files[0].write_bytes(files[0].read_bytes()[:2000])
    status, _ = openwam("convert", "robodojo", "data", "out")
    assert "2 of 4" in status and files[0].name in status and "fewer than 2 steps" in status
    shutil.copy("sound", files[0])
    files[3].unlink()
    assert (
        "3 episodes (2 converted by an earlier" in openwam("convert", "robodojo", "data", "out")[1]
    )


@needs_hdf5
def test_simulated_and_real_poses_are_not_mixed(openwam, tmp_path):
    hdf5_releases.robodojo(tmp_path / "data", "a")
    hdf5_releases.robodojo(tmp_path / "data", "b", variant="real", lengths=[5])
    assert (
        "'variant' of 'observation.state' is real"
        in openwam("convert", "robodojo", "data", "out")[0]
    )
