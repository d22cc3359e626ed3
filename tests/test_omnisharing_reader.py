"""`type: omnisharing`, against the values that went into the files."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from omnisharing_files import (
    CAMERAS,
    TASK,
    Cam,
    reverse_columns,
    rewrite,
    stamps_in,
    write_episode,
)
from scipy.spatial.transform import Rotation

from openwam import DatasetError, DatasetWarning
from openwam.config import load_config
from openwam.dataloader import build_dataloader, build_dataset
from openwam.dataloader.omnisharing import OmniSharingSettings
from openwam.dataloader.settings import ReaderSettings
from openwam.sources.omnisharing import source

FINGERS = [f"{finger}{joint}J" for finger in "MSZWX" for joint in range(1, 6)]
GLOVE = ["J1J", "J2J", "J3J", "J4J", *FINGERS]


def dataset(folder, split=None, **settings):
    config = {"type": "omnisharing", "dataset_dir": folder, "num_frames": 5, "video_stride": 2}
    return build_dataset(
        config | {"height": 64, "width": 96, "normalize_mode": None} | settings, split
    )


def hand(written, side, names):
    """xyz, the first two columns of the rotation, and the joints."""
    pose = written.poses[side]
    turn = Rotation.from_quat(pose[:, 3:], scalar_first=True).as_matrix()
    joints = [written.joints[side][name] for name in names]
    return np.column_stack([pose[:, :3], turn[:, :, 0], turn[:, :, 1], *joints])


def assert_frames(data, episodes, cameras, clock=lambda written: written.clock):
    by_path, seen = {str(written.path): written for written in episodes}, set()
    for sample in map(data.__getitem__, np.random.default_rng(0).permutation(len(data))):
        written = by_path[sample["episode_path"]]
        last = len(clock(written)) - 1
        rows = np.minimum(sample["start_frame"] + np.array([0, 2, 4]), last).tolist()
        tiles = np.split(np.stack(sample["video"]), len(cameras), axis=2)
        for camera, tile in zip(cameras, tiles, strict=True):
            expected = written.stamps(camera, clock(written))
            assert stamps_in(tile) == [expected[row] for row in rows]
        assert sample["prompt"] == TASK
        seen |= {(written.tag, row) for row in rows}
    assert len(seen) == sum(len(clock(written)) for written in episodes)


def side_by_side(cameras):
    layout = {"multiview": True, "tiling": "horizontal", "camera_layout": list(cameras)}
    return layout | {"width": 96 * len(cameras)}


@pytest.mark.parametrize("cache", [0, "auto"])
@pytest.mark.parametrize("layout", ["real", "documented"])
def test_every_row_shows_the_nearest_frame_of_each_camera(tmp_path, layout, cache):
    episodes = [write_episode(tmp_path / f"part_{n}", tag=n, layout=layout) for n in (1, 2)]
    assert_frames(
        dataset(tmp_path, frame_cache_gb=cache, **side_by_side(CAMERAS)), episodes, CAMERAS
    )


def test_each_frame_is_decoded_once(tmp_path, monkeypatch):
    write_episode(tmp_path)
    drawn, draw = [], source.draw_frame
    monkeypatch.setattr(source, "draw_frame", lambda *job: drawn.append(draw(*job)))
    data = dataset(tmp_path, target_camera="RGB_Camera4")
    assert len([data[index] for index in [*range(len(data))] * 2]) == 46
    assert len(drawn) == 24


def test_stored_frames_follow_a_changed_clock(tmp_path):
    written, name = write_episode(tmp_path / "data"), "RGB_Camera0"
    for _ in range(2):
        data = dataset(tmp_path / "data", target_camera=name, frame_cache_dir=tmp_path / "frames")
        assert_frames(data, [written], [name])
        written.camera_clocks[name] += 100
        rewrite(written.path, f"observation/image/{name}/timestamp", written.camera_clocks[name])


def test_actions_are_the_next_states_and_the_last_is_not_supervised(tmp_path):
    written = write_episode(tmp_path)
    states = np.hstack([hand(written, side, GLOVE) for side in ("left", "right")])
    data = pickle.loads(pickle.dumps(dataset(tmp_path)))
    assert (len(data), data.action_dim, data.action_names[13]) == (23, 76, "left_M1J")
    for start in range(23):
        sample, following = data[start], states[start + 1 : start + 5]
        np.testing.assert_allclose(sample["proprio"][0], states[start], atol=1e-6)
        np.testing.assert_allclose(sample["action"][: len(following)], following, atol=1e-6)
        assert sample["action_mask"].all(1).tolist() == [n < len(following) for n in range(4)]


@pytest.mark.parametrize("model", ["glove", "dh13", "dh5", "mano"])
def test_wrists_and_fingers_go_to_their_slots_and_come_back(tmp_path, model):
    written = write_episode(tmp_path, model)
    names = {
        side: FINGERS[:24] if model == "glove" else list(own)
        for side, own in written.joints.items()
    }
    left, right = (hand(written, side, names[side])[4:8] for side in names)
    fingers = len(names["left"])
    slots = np.r_[0:9, 10 : 10 + fingers, 34:43, 44 : 44 + fingers]
    data = dataset(tmp_path, unify_action=True, normalize_mode="min-max")
    sample = data[3]
    assert np.flatnonzero(sample["action_mask"][0]).tolist() == slots.tolist()
    assert sample["action"].abs().max() <= 1
    np.testing.assert_allclose(sample["action"][:, 37:43], right[:, 3:9], atol=1e-6)
    np.testing.assert_allclose(
        data.denormalize_action(sample["action"]), np.hstack([left, right]), atol=1e-5
    )


def test_statistics_follow_the_joints_but_not_the_extras(tmp_path):
    write_episode(tmp_path)
    path = dataset(tmp_path, normalize_mode="z-score").normalization_stats_path
    extras = {"normalize_mode": "z-score", "tactile": True, "prompt": "Lift it."}
    assert dataset(tmp_path, **extras).normalization_stats_path == path
    with pytest.warns(DatasetWarning, match="not computed for this config"):
        assert dataset(tmp_path, joints=GLOVE[::-1], **extras).normalization_stats_path != path


def test_chosen_joints_without_the_wrist(tmp_path):
    written = write_episode(tmp_path)
    sample = dataset(tmp_path, action_mode="joint", joints=["X5J", "J1J"], unify_action=True)[0]
    expected = [written.joints[side][name][0] for side in written.joints for name in ("X5J", "J1J")]
    assert sample["proprio"][0, [10, 11, 44, 45]].tolist() == expected
    assert sample["proprio_mask"].sum() == 4


def test_joints_and_pads_are_matched_by_name(tmp_path):
    write_episode(tmp_path, tag=1)
    reverse_columns(written := write_episode(tmp_path, tag=2))
    data = dataset(tmp_path, tactile=True)
    sample = data[23 + 21]
    np.testing.assert_allclose(
        sample["proprio"][0, :38], hand(written, "left", GLOVE)[21], atol=1e-6
    )
    assert (sample["tactile"].shape, len(data.tactile_pads)) == ((5, 6930), 30)
    assert sample["tactile_mask"].tolist() == [True, True, True, False, False]
    for name, columns in data.tactile_pads.items():
        side, pad = name.split("/")
        np.testing.assert_equal(
            sample["tactile"][:3, columns].numpy(), written.tactile[side][pad][21:]
        )


@pytest.mark.parametrize("layout", ["real", "documented"])
def test_df1_trains_as_video_while_all_its_cameras_run(tmp_path, layout):
    written, cameras = write_episode(tmp_path, "raw", layout=layout), ["RGB_Camera0", "RGBD_0"]
    data = dataset(tmp_path, unify_action=True, normalize_mode="min-max", **side_by_side(cameras))
    assert_frames(data, [written], cameras, lambda one: one.camera_clocks["RGB_Camera0"][10:34])
    assert not (data[0]["action_mask"].any() or data[0]["proprio_mask"].any())


def test_workers_batch_the_same_samples(tmp_path):
    write_episode(tmp_path)
    data = dataset(tmp_path, tactile=True)
    batch = next(
        iter(build_dataloader(data, batch_size=3, num_workers=2, shuffle=False, output="uint8"))
    )
    np.testing.assert_equal(batch["video"][2].numpy(), np.stack(data[2]["video"]))
    np.testing.assert_equal(batch["tactile"][2].numpy(), data[2]["tactile"].numpy())


def test_repeated_indices_are_separate_episodes_with_lasting_numbers(tmp_path):
    write_episode(tmp_path, name="a/episode_7_213135_115_110092_glove.hdf5")
    write_episode(tmp_path, name="a/episode_7_090000_116_110093_glove.hdf5", tag=2)
    write_episode(tmp_path, name="b/episode_8_090000_116_110093_glove.hdf5")
    (tmp_path / "a" / "._episode_7_090000_116_110093_glove.hdf5").touch()

    def numbers(**settings):
        return sorted({sample["episode_index"] for sample in dataset(tmp_path, **settings)})

    assert numbers(episodes=[7]) == [7_090000_110093, 7_213135_110092]
    assert numbers(episodes=[7_213135_110092]) == [7_213135_110092]
    shutil.copytree(tmp_path / "b", tmp_path / "c")
    with pytest.raises(DatasetError, match=r"b/episode_8.* and c/episode_8.* are one recording"):
        numbers()


def test_mixed_hand_models_need_a_choice(tmp_path):
    write_episode(tmp_path / "glove"), write_episode(tmp_path / "dexh13", "dh13")
    with pytest.raises(DatasetError, match=r"mixes hand models \(dh13: dexh13/ep.*`hand_model`"):
        dataset(tmp_path)
    assert dataset(tmp_path, hand_model="DH13").action_dim == 2 * (9 + 17)
    write_episode(tmp_path / "dexh5", "dh5")
    with pytest.raises(DatasetError, match="hands differ"):
        dataset([tmp_path / "dexh5", tmp_path / "dexh13"], joints=["left_ring_joint_0"])


def test_all_bad_files_are_named_at_the_start_and_can_be_excluded(tmp_path):
    cut, _, blank, lost = (
        write_episode(tmp_path, tag=n, task=TASK * (n != 3)) for n in range(1, 5)
    )
    cut.path.write_bytes(cut.path.read_bytes()[:9000])
    rewrite(lost.path, "action/righthand/handpose/data", np.zeros((24, 7)))
    with pytest.raises(DatasetError, match="3 of 4 episodes") as error:
        dataset(tmp_path)
    lines = str(error.value).splitlines()
    causes = {cut.path: "as HDF5", blank.path: "no task text", lost.path: "no unit quaternion"}
    for line, (path, cause) in zip(lines[1:], causes.items(), strict=False):
        assert str(path) in line and cause in line
    (tmp_path / "meta").mkdir()
    exclusions = json.loads(lines[-1][lines[-1].index("{") : -1])
    (tmp_path / "meta/excluded_episodes.json").write_text(json.dumps(exclusions))
    assert len(data := dataset(tmp_path, prompt="Lift the cup.")) == 23
    assert data[0]["prompt"] == "Lift the cup."


def test_a_camera_that_starts_late_is_refused_skipped_or_allowed(tmp_path):
    write_episode(tmp_path, tag=1)
    write_episode(tmp_path, tag=2, cameras={"RGBD_0": Cam(), "RGB_Camera0": Cam(start_ms=200)})
    both = side_by_side(["RGBD_0", "RGB_Camera0"])
    with pytest.raises(DatasetError, match=r"(?s)episode_2_.*200 ms.*`max_camera_gap_ms`"):
        dataset(tmp_path, **both)
    with pytest.warns(DatasetWarning, match="skipped: episode_2_"):
        assert len(dataset(tmp_path, skip_missing_episodes=True, **both)) == 23
    assert len(dataset(tmp_path, max_camera_gap_ms=200, **both)) == 46
    with pytest.warns(DatasetWarning, match="Black-filled"):
        sample = dataset(tmp_path, black_fill_failed_cameras=True, **both)[23]
    assert sample["black_filled_cameras"] == ["RGB_Camera0"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target_camera": "RGB_Camera5"}, "no camera 'RGB_Camera5'. Did you mean"),
        ({"multiview": True}, "needs `camera_layout`"),
        ({"joints": ["M9J"]}, "`joints` names 'M9J'"),
        ({"joints": GLOVE, "unify_action": True}, "29 joints, for 24 unified slots"),
        ({"hand_model": "mano"}, "has no mano episodes"),
    ],
)
def test_settings_at_odds_with_the_files(tmp_path, settings, message):
    write_episode(tmp_path)
    with pytest.raises(DatasetError, match=message):
        dataset(tmp_path, **settings)


def test_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/omnisharing.md").read_text("utf-8")
    own_keys = OmniSharingSettings.model_fields.keys() - ReaderSettings.model_fields.keys()
    assert [key for key in own_keys if f"`{key}`" not in page] == []
    write_episode(tmp_path, name="episode_1203_213135_115_110092_glove.hdf5")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", page, re.S)[1], {})
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    config |= yaml.safe_load(re.search(r"`(unify_action_map: .*?)`", page)[1])
    assert (
        build_dataset(config | {"dataset_dir": tmp_path, "normalize_mode": None})[0][
            "proprio_mask"
        ].sum()
        == 76
    )
    shipped = build_dataset(load_config("omnisharing", [f"dataset_dir={tmp_path}"]))
    assert shipped[0]["proprio_mask"].sum() == 66
