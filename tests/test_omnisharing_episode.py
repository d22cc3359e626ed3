"""Stages and the typed episode, on files built to the real and the documented layouts."""

import base64
import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from omnisharing_files import (
    CAMERAS,
    DATA_ID,
    INTRINSICS,
    TASK,
    Cam,
    depth_map,
    rewrite,
    stamps_in,
    write_episode,
)

from openwam import DatasetError
from openwam.sources.omnisharing import Episode, detect_stage
from openwam.sources.omnisharing.clocks import Clock

STAGES = {"raw": "DF-1", "glove": "DF-2", "mano": "DF-2R", "dh13": "DF-2R", "dh5": "DF-2R"}
LAYOUTS = ["real", "documented"]


@pytest.mark.parametrize("content", STAGES)
def test_a_name_gives_the_stage_and_must_agree_with_the_content(tmp_path, content):
    path = write_episode(tmp_path, content).path
    for model, stage in STAGES.items():
        suffix = "" if model == "raw" else f"_{model}"
        path = path.rename(tmp_path / f"episode_11_110000_111_100000{suffix}.hdf5")
        if model == content:
            assert (detect_stage(path), Episode(path).hand_model) == (stage, model)
        else:
            with pytest.raises(DatasetError, match=f"{path.name} is {stage} .* but holds"):
                detect_stage(path)


def test_df3_is_a_lerobot_folder(recording, tmp_path):
    assert detect_stage(tmp_path / "data") == "DF-3"
    with pytest.raises(DatasetError):
        detect_stage(tmp_path)


def test_other_names_and_files_are_refused(tmp_path):
    with pytest.raises(DatasetError, match="is not named like"):
        Episode(write_episode(tmp_path, name="episode_1_110000_1_1_dh99.hdf5").path)
    path = tmp_path / "Episode_1_110000_1_1_GLOVE.HDF5"
    h5py.File(path, "w").close()
    with pytest.raises(DatasetError, match="no OmniSharing file"):
        Episode(path)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", ["glove", "dh13", "mano"])
def test_every_part_is_as_written(tmp_path, model, layout):
    written = write_episode(tmp_path, model, layout=layout, objects=2)
    episode = pickle.loads(pickle.dumps(Episode(written.path)))
    assert (len(episode), episode.task, episode.attributes["data_id"]) == (24, TASK, DATA_ID)
    assert (episode.audio.samples.shape, episode.audio.rate) == ((800, 1), 8000)
    for side, hand in episode.hands.items():
        np.testing.assert_equal(dict(hand.joints), written.joints[side])
        np.testing.assert_equal(dict(hand.tactile), written.tactile[side])
        np.testing.assert_equal(hand.pose, written.poses[side])
        np.testing.assert_equal(episode.actions[side].pose[:-1], written.poses[side][1:])
        assert episode.actions[side].tactile is None
    assert list(episode.hands) == ["left", "right"]
    assert [thing.name for thing in episode.objects.values()] == ["物品1", "物品2"]
    np.testing.assert_equal([thing.values for thing in episode.objects.values()], written.objects)
    if layout == "real":
        assert episode.labels == {"vendor": "paxini", "任务物品": ["杯子", "托盘"]}
        np.testing.assert_equal(episode.clock.microseconds, written.clock * 1000)
        np.testing.assert_equal(episode.depth([5, 2]), [depth_map(5), depth_map(2)])
    else:
        assert (episode.labels, episode.clock, episode.depth([0])) == ({}, None, None)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", ["raw", "glove"])
def test_every_row_gets_the_nearest_frame_of_calibrated_cameras(tmp_path, model, layout):
    written = write_episode(tmp_path, model, layout=layout)
    episode = Episode(written.path)
    assert list(episode.cameras) == list(CAMERAS)
    for name, camera in episode.cameras.items():
        assert stamps_in(episode.frames(name, range(24))) == written.stamps(name)
        calibration = camera.calibration
        np.testing.assert_equal(calibration.intrinsics, INTRINSICS)
        assert (calibration.width, calibration.distortion[4]) == (96, 1e-3)
        assert calibration.relative_to == (None if name.endswith("left") else "RGB_Camera6")
    assert episode.cameras["RGBD_0"].calibration.inner_extrinsics["left_to_color"][0][0] == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_df1_has_raw_signals_and_depth_video(tmp_path, layout):
    episode = Episode(write_episode(tmp_path, "raw", layout=layout).path)
    assert (episode.hands, episode.actions, episode.objects) == ({}, {}, {})
    encoder = episode.raw_hands["right"]["encoder"]
    assert (encoder.values.shape, round(encoder.clock.rate)) == ((72, 29), 91)
    assert episode.rig_extrinsics == {"RGBD_0": [1, 2]}
    np.testing.assert_equal(episode.depth([7, 1]), [depth_map(7), depth_map(1)])


@pytest.mark.parametrize(("unit", "name"), [(1e-3, "s"), (1, "ms"), (1000, "us"), (10**6, "ns")])
def test_the_clock_unit_is_inferred(tmp_path, unit, name):
    written = write_episode(tmp_path, unit=unit)
    episode = Episode(written.path)
    assert episode.clock.stored_unit == name
    np.testing.assert_equal(episode.clock.microseconds, written.clock * 1000)
    assert episode.frame_numbers("RGB_Camera0").tolist() == list(range(10, 34))


@given(*[st.lists(st.integers(0, 40), min_size=1, max_size=12).map(sorted)] * 2)
def test_nearest_is_the_earliest_of_the_closest(frames, rows):
    found = Clock(np.array(frames), "us").nearest(Clock(np.array(rows), "us"))
    closest = np.abs(np.array(frames) - np.array(rows)[:, None]).argmin(axis=1)
    assert found.tolist() == (list(range(len(rows))) if frames == rows else closest.tolist())


@pytest.mark.parametrize("storage", [{"chunks": (97,)}, {"compression": "gzip"}])
def test_chunked_and_compressed_payloads(tmp_path, storage):
    written = write_episode(tmp_path, **storage)
    for name in ("RGBD_0", "RGB_Camera0"):
        assert stamps_in(Episode(written.path).frames(name, range(24))) == written.stamps(name)


def test_a_pose_is_read_in_the_order_that_the_file_states(tmp_path):
    written = write_episode(tmp_path)
    stored = written.poses["left"][:, [0, 1, 2, 4, 5, 6, 3]]
    order = ["x", "y", "z", "qx", "qy", "qz", "qw"]
    rewrite(written.path, "observation/lefthand/handpose/data", stored, order=order)
    np.testing.assert_equal(Episode(written.path).hands["left"].pose, written.poses["left"])


def test_rows_far_from_any_frame_are_refused_and_the_others_read(tmp_path):
    written = write_episode(tmp_path, cameras={"RGB_Camera0": Cam(start_ms=300)})
    episode, expected = Episode(written.path), written.stamps("RGB_Camera0")
    with pytest.raises(DatasetError, match=r"within 100 ms of 6 of the rows \(row 0 is 300 ms"):
        episode.frame_numbers("RGB_Camera0")
    assert stamps_in(episode.frames("RGB_Camera0", [20, 9])) == [expected[20], expected[9]]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("image/RGB_Camera0/timestamp", lambda ticks: ticks[:-1], "38 frames, but 37 timestamps"),
        ("image/RGB_Camera0/timestamp", lambda ticks: ticks[::-1], "runs backwards at step 1"),
        ("image/RGB_Camera0/timestamp", lambda ticks: 0 * ticks, "stands still"),
        ("image/RGB_Camera0/timestamp", lambda ticks: None, "38 frames for 24 rows"),
        ("image/RGB_Camera0/data", lambda data: data[: len(data) // 2], "frames, but 38"),
        ("image/RGB_Camera0/data", lambda data: data[:0], "it is empty"),
        ("image/RGB_Camera0/data", lambda data: data * 1.0, "not a video"),
        ("aligned_timestamp", lambda ticks: ticks[1:], "24 rows, but 23 times"),
    ],
)
def test_frames_that_cannot_be_placed_are_refused(tmp_path, name, change, message):
    path = write_episode(tmp_path).path
    with h5py.File(path) as file:
        values = change(file[f"dataset/observation/{name}"][()])
    rewrite(path, f"observation/{name}", values)
    with pytest.raises(DatasetError, match=f"{path.name}.*{message}"):
        Episode(path).frames("RGB_Camera0", [0])


@pytest.mark.parametrize("name", ["lefthand", "image/RGBD_0", "image/RGBD_0/color/data", "audio"])
def test_links_to_other_files_are_not_followed(tmp_path, name):
    path, other = (write_episode(tmp_path, tag=tag).path for tag in (1, 2))
    rewrite(path, f"observation/{name}", h5py.ExternalLink(other, f"dataset/observation/{name}"))
    with pytest.raises(DatasetError, match="links are not followed"):
        episode = Episode(path)
        episode.frames("RGBD_0", [0]), episode.audio


def test_data_id_is_never_unpickled(tmp_path):
    path, proof = write_episode(tmp_path).path, tmp_path / "proof"
    text = base64.b64encode(f"cos\nmkdir\n(V{proof}\ntR.".encode()).decode()
    with h5py.File(path, "a") as file:
        file["dataset"].attrs["data_id"] = text
    assert Episode(path).attributes["data_id"] == text
    assert not proof.exists()


def test_a_file_that_changes_is_not_mixed_with_its_former_self(tmp_path):
    episode = Episode(write_episode(tmp_path).path)
    write_episode(tmp_path, rows=20)
    with pytest.raises(DatasetError, match="has changed"):
        episode.frames("RGBD_0", [0])
