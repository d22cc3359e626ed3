"""The HDF5 source: pictures, folders, prompts, the index, and files that are wrong."""

import io
import json
import os
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hdf5_releases import BLUE, RED, jpeg, robodojo, robotwin, store_jpegs, tinted
from PIL import Image
from recordings import code, shown
from releases import PREFIX, TILES
from scipy.ndimage import gaussian_filter
from videos import psnr
from xxhash import xxh3_64_hexdigest

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import build_dataloader
from openwam.sources.hdf5 import jpeg_camera, source
from openwam.video.jpeg import draw_jpeg

FOLDER = "lift_pot/aloha-agilex_clean_50"
HEAD = "observation/head_camera/rgb"


@pytest.fixture
def made(tmp_path):
    return robotwin(tmp_path / "data")


def episode_file(made, episode=0):
    return made.root / FOLDER / f"data/episode{episode}.hdf5"


def replace(made, name, value, episode=0):
    with h5py.File(episode_file(made, episode), "r+") as file:
        del file[name]
        if value is not None:
            file[name] = value


def calls(monkeypatch, module, name):
    """A list that gains the first argument of each call of that function."""
    seen, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: seen.append(given[0]) or function(*given))
    return seen


@pytest.mark.parametrize("storage", ["fixed", "padded", "compressed", "ragged"])
def test_both_channel_orders_give_rgb_however_they_are_stored(storage, tmp_path):
    sample = robodojo(tmp_path, storage=storage, lengths=[9]).build(video_stride=1)[0]
    assert shown(sample, TILES[2]) == [code(0, step, 2) for step in range(9)]
    colours = np.asarray(sample["video"]).mean(axis=(1, 2))[:, [0, 2]]
    np.testing.assert_allclose(colours, [[RED, BLUE]] * 9, atol=3)


def test_a_file_with_a_user_block(made):
    path = episode_file(made)
    shutil.move(path, made.root / "old")
    with h5py.File(made.root / "old") as old, h5py.File(path, "w", userblock_size=512) as new:
        for name in old:
            old.copy(name, new)
    assert shown(made.build()[0], TILES[0]) == [code(0, step) for step in range(0, 9, 2)]


@pytest.mark.parametrize("size", [(240, 320), (480, 640), (481, 643), (720, 1280)], ids=str)
@pytest.mark.parametrize("tile", [(256, 320), (128, 160), (384, 320), (30, 50)], ids=str)
def test_tiles_match_a_full_decode_and_pillows_resize(size, tile):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(*size, 3)), (3, 3, 0.7))
    data = jpeg((128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8), marked=True)
    canvas = np.zeros((400, 400, 3), np.uint8)
    view = canvas[5 : 5 + tile[0], 7 : 7 + tile[1]]
    draw_jpeg(data, view, is_bgr=False)
    expected = Image.open(io.BytesIO(data)).resize(tile[::-1], Image.Resampling.BILINEAR)
    assert psnr(view, expected) > 38
    assert canvas.sum() == view.sum()


def test_only_the_jpegs_shown_are_decoded_and_the_cache_keeps_them(made, monkeypatch):
    decoded = calls(monkeypatch, jpeg_camera, "draw_jpeg")
    for gigabytes, expected in ((0, 30), (0.1, 15)):
        dataset = made.build(frame_cache_gb=gigabytes)
        decoded.clear()
        assert shown(dataset[0], TILES[0]) == shown(dataset[0], TILES[0])
        assert len(decoded) == expected


def test_workers_and_copies_give_the_same_samples(made):
    dataset = made.build()
    loader = build_dataloader(dataset, batch_size=9, num_workers=2, shuffle=False)
    videos = [np.array(sample["video"]) for batch in loader for sample in batch]
    plain = made.build(frame_cache_gb=0)
    np.testing.assert_array_equal(videos, [np.asarray(sample["video"]) for sample in plain])
    assert shown(pickle.loads(pickle.dumps(plain))[12], TILES[0])[0] == code(1, 1)


def test_a_rewritten_file_is_never_served_from_a_cache(made, tmp_path):
    settings = {"frame_cache_dir": str(tmp_path / "frames"), "normalize_mode": None}
    dataset = made.build(**settings)
    assert shown(dataset[0], TILES[0])[0] == code(0, 0)
    shutil.copy(episode_file(made, 1), episode_file(made, 0))
    with pytest.raises(DatasetError, match="has changed since the dataset was built"):
        dataset[0]
    sample = made.build(**settings)[0]
    assert (shown(sample, TILES[0])[0], sample["episode_length"]) == (code(1, 0), 20)


def test_an_indexed_folder_reopens_without_reading_each_file(made, monkeypatch):
    length, opened = len(made.build()), calls(monkeypatch, source, "open_hdf5")
    assert len(made.build()) == length
    assert {Path(path).name for path in opened} == {"episode0.hdf5"}


def test_an_index_of_version_2_is_used_unless_damaged(made, user_cache):
    made.build(normalize_mode=None)
    (path,) = user_cache.glob("hdf5-index-v2/*.note")
    index = {}
    for episode, steps in enumerate((12, 3, 7)):
        status = os.stat(episode_file(made, episode))
        stamps = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        index[f"data/episode{episode}.hdf5"] = [*stamps, steps]
    text = json.dumps(index)
    note = f"{xxh3_64_hexdigest(text.encode())}\n{text}"
    path.write_text(note)
    assert len(made.build(normalize_mode=None)) == 11 + 2 + 6
    for damaged in ("{", "[]", note.replace(" 3]", " 0]")):
        path.write_text(damaged)
        assert len(made.build(normalize_mode=None)) == 11 + 19 + 6


def test_episodes_go_by_number_and_splits_do_not_overlap(tmp_path):
    made = robotwin(tmp_path, lengths=[9] * 12)
    numbers = [
        list(dict.fromkeys(s["episode_index"] for s in made.build(split, val_fraction=0.25)))
        for split in ("train", "val")
    ]
    assert len(numbers[1]) == 3 and sorted(numbers[0] + numbers[1]) == list(range(12))
    assert numbers[0] == sorted(numbers[0])
    stats = made.build("val", val_fraction=0.25).normalization_stats
    rows = np.concatenate([made.states[episode] for episode in numbers[0]])
    np.testing.assert_allclose(stats["mean"][:3], rows.mean(0)[:3])


def test_choosing_tasks_and_variants(tmp_path):
    root = tmp_path / "dataset"
    made = robotwin(root, lengths=[3])
    robotwin(root, leaf="aloha-agilex_randomized_500", lengths=[5])
    robotwin(root, "open_box", lengths=[9])
    robotwin(root, "open_box", "piper_clean_50", lengths=[17])

    def size(folder, **settings):
        return len(made.build(dataset_dir=str(folder), normalize_mode=None, **settings))

    assert size(tmp_path) == size(root) == 2 + 8
    assert size(root, tasks="Open-Box") == size(root / "open_box") == 8
    assert size(root, tasks=["lift_pot"], variant="both") == 2 + 4
    assert size(root, embodiment="piper") == 16
    assert size(root / FOLDER) == 2
    with pytest.warns(DatasetWarning, match="lacks open_box/aloha-agilex_randomized_500"):
        assert size(root, variant="both") == 2 + 4 + 8
    with pytest.raises(DatasetError, match="Did you mean 'lift_pot'"):
        size(root, tasks=["lift_pots"])
    with pytest.raises(DatasetError, match=r"holds: aloha-agilex_clean_50.*`embodiment`"):
        size(root, embodiment="ur5")
    (root / "open_box/aloha-agilex_randomized_500.zip").touch()
    with pytest.raises(DatasetError, match="not unpacked"):
        size(root, variant="both")


def test_robodojos_hub_folders(tmp_path):
    sim = robodojo(tmp_path / "data/RoboDojo", lengths=[3])
    real = robodojo(tmp_path / "data/RoboDojo_real", variant="real", lengths=[4], seed=1)
    for made, variant in ((sim, None), (sim, "sim"), (real, "real")):
        sample = made.build(dataset_dir=str(tmp_path), variant=variant, normalize_mode=None)[0]
        np.testing.assert_allclose(sample["proprio"][0], made.states[0][0], atol=1e-6)
    with pytest.warns(DatasetWarning, match="seem to be in each arm's base frame"):
        real.build(variant="sim")


def test_a_nan_does_not_change_the_frame_of_robodojos_other_episodes(tmp_path):
    made = robodojo(tmp_path, lengths=[3, 3])

    def spoil(steps):
        with h5py.File(min(tmp_path.rglob("*.hdf5")), "r+") as file:
            for side in ("left", "right"):
                file[f"state/{side}_ee_poses"][steps] = np.nan

    spoil(1)
    sample = made.build(normalize_mode=None)[2]
    np.testing.assert_allclose(sample["proprio"][0], made.states[1][0], atol=1e-6)
    spoil(...)
    with pytest.raises(DatasetError, match=r"0000000\.hdf5.*NaN"):
        made.build(normalize_mode=None)


def test_joints(made):
    with h5py.File(episode_file(made)) as file:
        joints = file["joint_action/vector"][:].astype(np.float32)
    sample = made.build(action_mode="joint", normalize_mode=None)[2]
    np.testing.assert_array_equal(sample["action"], joints[3:11])
    np.testing.assert_array_equal(sample["proprio"], joints[2:3])


def test_robotwins_instructions(made):
    folder, texts = made.root / FOLDER / "instructions", ["a", "b", "c"]
    (folder / "episode0.json").write_text(json.dumps({"seen": texts, "unseen": ["d"]}))
    (folder / "episode1.json").write_text('\ufeff{"seen": [],\r\n"unseen": [" é "]}', "utf-8")
    (folder / "episode2.json").unlink()
    with pytest.warns(DatasetWarning, match="lacks episode2.json"):
        dataset = made.build()
    drawn = [[dataset[index]["prompt"] for index in range(11)] for _ in range(2)]
    dataset.set_epoch(1)
    assert drawn[0] == drawn[1] != [dataset[index]["prompt"] for index in range(11)]
    assert set(drawn[0]) == {PREFIX + text for text in texts}
    others = ["é", "The bimanual robot is performing a lift_pot task."]
    assert list(dataset.prompts()) == [PREFIX + text for text in texts + others]
    fewer = made.build(episodes=[0], instructions_per_episode=2, normalize_mode=None)
    assert {sample["prompt"] for sample in fewer} == {PREFIX + "a", PREFIX + "b"}
    (folder / "episode0.json").write_text(json.dumps({"instructions": texts}))
    with pytest.raises(DatasetError, match=r"episode0\.json must look like"):
        made.build(episodes=[0], normalize_mode=None)[0]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("endpose/left_gripper", None, "no dataset 'endpose/left_gripper'.*holds: left_endpose"),
        ("endpose/left_gripper", np.zeros(19), r"shape \(19,\), not 20 steps"),
        ("endpose/left_gripper", np.full(20, 2.0), "a gripper outside 0 to 1 at step 0"),
        ("endpose/left_gripper", np.full(20, np.nan), "NaN or infinity at step 0"),
        ("endpose/left_gripper", [b"open"] * 20, "not up to 1 GiB of numbers"),
        ("endpose/right_endpose", np.ones((20, 6)), r"not \(20, 7\)"),
        ("endpose/right_endpose", np.zeros((20, 7)), "a quaternion whose length is not 1"),
        ("endpose", h5py.ExternalLink("episode0.hdf5", "endpose"), "links are not followed"),
        (HEAD, np.zeros((20, 4, 4, 3), np.uint8), "not JPEGs"),
        (HEAD, np.array([jpeg(tinted(0))] * 19), "not 20 steps"),
        (HEAD, np.array([jpeg(tinted(5))[:-60]] * 20), "step 0 .* is not a sound JPEG"),
        (HEAD, np.array([b""] * 20), "not a sound JPEG"),
    ],
)
def test_a_faulty_episode_is_named_and_can_be_left_out(made, name, value, message):
    replace(made, name, value, episode=1)
    with pytest.raises(DatasetError, match=f"episode1.hdf5.*{message}"):
        made.build()[11]
    (made.root / FOLDER / "meta").mkdir(exist_ok=True)
    (made.root / FOLDER / "meta/excluded_episodes.json").write_text('{"episode_indices": [1]}')
    assert made.build(normalize_mode=None)[11]["episode_index"] == 2


def test_values_kept_in_another_file_are_not_read(made, tmp_path):
    np.zeros(12).tofile(tmp_path / "outside")
    with h5py.File(episode_file(made), "r+") as file:
        del file["endpose/left_gripper"]
        external = [(tmp_path / "outside", 0, 96)]
        file.create_dataset("endpose/left_gripper", (12,), float, external=external)
    with pytest.raises(DatasetError, match="stored in other files"):
        made.build()


@pytest.mark.parametrize(("size", "message"), [(0, "is empty"), (3000, "cannot be read as HDF5")])
def test_an_interrupted_download(made, size, message):
    os.truncate(episode_file(made, 2), size)
    with pytest.raises(DatasetError, match=f"episode2.hdf5 {message}"):
        made.build()


def test_cameras_that_are_absent_or_elsewhere(made):
    replace(made, "observation/left_camera", None)
    with pytest.raises(DatasetError, match=r"no camera 'left_camera'.*head_camera, right_camera"):
        made.build()
    with pytest.warns(DatasetWarning, match="Black-filled"):
        sample = made.build(black_fill_failed_cameras=True)[0]
    assert sample["black_filled_cameras"] == ["left_camera"]
    with h5py.File(episode_file(made), "r+") as file:
        store_jpegs(file, "third_view_rgb", [jpeg(tinted(77))] * 12)
    dataset = made.build(multiview=False, target_camera="third_view_rgb", normalize_mode=None)
    assert shown(dataset[0]) == [77] * 5
