"""The canonical sample, cameras, splits and several roots."""

import numpy as np
import pytest
import torch
from PIL import Image
from recordings import at, code, record, shown

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import build_dataset
from openwam.errors import FrameError

L_LAYOUT = {
    "multiview": True,
    "height": 384,
    "width": 320,
    "camera_layout": ["head", "left", "right"],
}
TOP, LEFT, RIGHT = (0, 0, 320, 256), (0, 256, 160, 384), (160, 256, 320, 384)


@pytest.fixture
def three_cameras(tmp_path):
    return record(tmp_path, cameras=("head", "left", "right"), version="v2.1")


def starts(dataset):
    return [(sample["episode_index"], sample["start_frame"]) for sample in dataset]


def episodes(dataset):
    return {episode for episode, _ in starts(dataset)}


def test_the_default_sample(tmp_path):
    sample = build_dataset({"type": "lerobot", "dataset_dir": record(tmp_path, [40]).root})[0]
    tensors = {k: (tuple(v.shape), v.dtype) for k, v in sample.items() if torch.is_tensor(v)}
    assert tensors == {
        "action": ((32, 3), torch.float32),
        "action_mask": ((32, 3), torch.bool),
        "proprio": ((1, 2), torch.float32),
        "proprio_mask": ((1, 2), torch.bool),
        "video_mask": ((9,), torch.bool),
    }
    video = sample["video"]
    assert {k: v for k, v in sample.items() if k not in tensors} == {
        "video": video,
        "first_frame_image": [video[0]],
        "vace_video": None,
        "prompt": "task 0",
        "episode_index": 0,
        "start_frame": 0,
    }
    assert {(type(f), f.mode, f.size) for f in video} == {(Image.Image, "RGB", (320, 384))}
    assert shown(sample) == list(range(0, 33, 4))
    assert all(sample[key].all() for key in tensors if key.endswith("mask"))


def test_past_the_end_video_repeats_actions_are_zero_and_masks_are_false(recording):
    sample = at(recording.build(), 0, 8)
    assert shown(sample) == [8, 10, 11, 11, 11]
    assert sample["video_mask"].tolist() == [True, True, False, False, False]
    assert sample["action_mask"].tolist() == [[True] * 3] * 4 + [[False] * 3] * 4
    assert sample["action"][:4].all() and not sample["action"][4:].any()


def test_window_stride_and_indexing(recording):
    dataset = recording.build(window_stride=6)
    assert starts(dataset) == [(0, 0), (0, 6), (1, 0), (1, 6), (1, 12), (1, 18), (2, 0), (2, 6)]
    assert dataset[np.int64(-1)]["start_frame"] == 6
    with pytest.raises(IndexError):
        dataset[-9]


def test_changing_a_sample_changes_no_other(recording):
    dataset = recording.build(normalize_mode=None)
    sample = dataset[11]
    sample["action"].zero_()
    sample["video"][1].paste("white", (0, 0, 96, 64))
    assert shown({"video": sample["video"][2:]}) == [11] * 3
    assert shown(dataset[11]) == [11] * 5
    np.testing.assert_array_equal(dataset[11]["action"][0], recording.actions[0][11])


@pytest.mark.parametrize(("settings", "width"), [({}, 20), ({"unify_action": True}, 80)])
def test_video_only(recording, settings, width):
    sample = recording.build(action_keys=[], state_keys=[], **settings)[0]
    assert sample["action"].shape == (8, width) and sample["proprio"].shape == (1, width)
    assert not any(
        sample[key].any() for key in ("action", "action_mask", "proprio", "proprio_mask")
    )
    assert not list(recording.root.rglob("*.npy"))


def test_state_without_actions(recording):
    sample = recording.build(action_keys=[])[0]
    assert sample["proprio_mask"].all() and sample["proprio"].abs().max() <= 1
    assert not sample["action_mask"].any()


def test_unified_slots_and_their_inverse(recording):
    maps = {"unify_action_map": [["0-1", "34-35"], [2, 9]], "unify_state_map": [70, 3]}
    dataset = recording.build(unify_action=True, **maps)
    sample, plain = dataset[6], recording.build()[6]
    assert (dataset.action_dim, dataset.state_dim) == (80, 80)
    assert torch.equal(sample["action"][:, [34, 35, 9]], plain["action"])
    assert torch.equal(sample["action_mask"][:, [34, 35, 9]], plain["action_mask"])
    assert sample["action_mask"].sum() == sample["action"].count_nonzero() == 6 * 3
    assert sample["proprio_mask"][0].nonzero().ravel().tolist() == [3, 70]
    restored = dataset.denormalize_action(sample["action"][None])
    assert torch.is_tensor(restored)
    np.testing.assert_allclose(restored[0, :6], recording.actions[0][6:], atol=1e-5)
    assert dataset.denormalize_action(sample["action"].bfloat16()).dtype == torch.float32
    with pytest.raises(DatasetError, match="80 wide"):
        dataset.denormalize_action(plain["action"])


def test_a_unify_map_must_cover_its_vector(recording):
    with pytest.raises(DatasetError, match=r"state has 2 dimensions.*`unify_state_map`"):
        recording.build(unify_action=True, unify_action_map=["0-2"])


def test_the_l_layout(three_cameras):
    sample = at(three_cameras.build(**L_LAYOUT), 1, 3)
    for camera, box in enumerate((TOP, LEFT, RIGHT)):
        assert shown(sample, box) == [code(1, step, camera) for step in range(3, 12, 2)]


@pytest.mark.parametrize(
    ("tiling", "second"), [("horizontal", (96, 0, 192, 128)), ("vertical", (0, 64, 192, 128))]
)
def test_rows_and_columns_of_cameras(three_cameras, tiling, second):
    layout = {"multiview": True, "camera_layout": ["right", "left"], "height": 128, "width": 192}
    assert shown(three_cameras.build(tiling=tiling, **layout)[0], second)[1] == code(0, 2, 1)


def test_a_null_camera_is_black_and_needs_no_files(three_cameras):
    three_cameras.video_file(0, "left").unlink()
    sample = three_cameras.build(
        **L_LAYOUT | {"camera_layout": ["head", None, "right"]}, color_jitter=True
    )[0]
    assert not any(np.asarray(frame.crop(LEFT)).any() for frame in sample["video"])
    assert np.asarray(sample["video"][0].crop(RIGHT)).all()


def test_single_view_takes_the_target_camera(three_cameras):
    assert shown(three_cameras.build(target_camera="right")[0])[0] == code(0, 0, 2)
    assert shown(three_cameras.build(head_camera_choices=["top", "left"])[0])[0] == code(0, 0, 1)
    with pytest.raises(DatasetError, match=r"set `target_camera`.*head, left, right"):
        three_cameras.build()
    with pytest.raises(DatasetError, match="Did you mean 'left'"):
        three_cameras.build(target_camera="lfet")


@pytest.mark.parametrize(
    "flag",
    [
        {"info": {"is_depth_map": True}},
        {"info": {"video.is_depth_map": True}},
        {"video_info": {"video.is_depth_map": True}},
    ],
)
def test_depth_is_never_taken_for_colour(tmp_path, flag):
    made = record(tmp_path, cameras=("depth", "head"))
    made.declare("depth", dtype="video", **flag)
    assert shown(made.build()[0])[0] == code(0, 0, 1)
    with pytest.raises(DatasetError, match="depth camera"):
        made.build(target_camera="depth")


def test_a_failed_wrist_camera_raises_by_default(three_cameras):
    three_cameras.video_file(1, "left").write_bytes(b"junk")
    with pytest.raises(FrameError, match=r"episode 1, camera 'left': .*left/episode_000001\.mp4"):
        at(three_cameras.build(**L_LAYOUT), 1)


@pytest.mark.parametrize(
    "spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk")]
)
def test_black_filling_is_reported_and_never_applies_to_the_head(three_cameras, spoil):
    spoil(three_cameras.video_file(1, "left"))
    dataset = three_cameras.build(**L_LAYOUT, black_fill_failed_cameras=True)
    with pytest.warns(DatasetWarning, match="Black-filled: .* episode 1, camera 'left'"):
        sample = at(dataset, 1)
    assert sample["black_filled_cameras"] == ["left"]
    assert not np.asarray(sample["video"][0].crop(LEFT)).any()
    assert shown(sample, RIGHT)[0] == code(1, 0, 2)
    assert at(dataset, 0)["black_filled_cameras"] == []
    spoil(three_cameras.video_file(2, "head"))
    with pytest.raises(FrameError, match="camera 'head'"):
        at(dataset, 2)


def test_validation_is_whole_episodes_whole_windows_and_seeded(tmp_path):
    made = record(tmp_path, [10] * 12)
    train, val = (made.build(split, val_fraction=0.25) for split in ("train", "val"))
    assert len(episodes(train)) == 9 and episodes(train) | episodes(val) == set(range(12))
    assert starts(val) == [
        (episode, start) for episode in sorted(episodes(val)) for start in (0, 1)
    ]
    # Pinned: a release that moved the split would validate resumed runs on their training data.
    assert episodes(val) == {5, 7, 9}
    with pytest.warns(DatasetWarning, match="not computed for this config"):
        assert episodes(made.build("val", val_fraction=0.25, seed=1)) != episodes(val)


def test_train_and_validation_share_metadata_and_columns(tmp_path):
    made = record(tmp_path, [10] * 4)
    train, val = (made.build(split, val_fraction=0.5) for split in ("train", "val"))
    assert train._root is val._root
    assert len(train._root.rows._stores) == 1


def test_declared_splits_never_overlap(recording):
    recording.set_info(splits={"train": "0:3", "validation": "1:2"})
    assert episodes(recording.build()) == {0, 2}
    assert episodes(recording.build("val")) == {1}
    assert episodes(build_dataset(recording.config(split="val"))) == {1}
    assert episodes(build_dataset(recording.config(split="train"), "val")) == {1}


def test_episodes_outside_the_declared_splits_are_reported(recording):
    recording.set_info(splits={"train": "0:2"})
    with pytest.warns(DatasetWarning, match="not used: 2"):
        assert episodes(recording.build()) == {0, 1}


@pytest.mark.parametrize(
    ("split", "settings", "remedy"),
    [
        ("val", {}, "Set `val_fraction`"),
        ("val", {"val_fraction": 0.5, "episodes": [1]}, "two episodes or more"),
        ("val", {"val_fraction": 0.5, "num_frames": 33}, "Lower `num_frames`"),
        ("train", {"episodes": []}, "Check `episodes`"),
        ("vall", {}, "Did you mean 'val'"),
    ],
)
def test_an_empty_or_unknown_split_is_an_error(recording, split, settings, remedy):
    with pytest.raises(DatasetError, match=remedy):
        recording.build(split, **settings)


def test_total_hours_keeps_whole_episodes_until_it_is_met(tmp_path):
    made = record(tmp_path, [10] * 12)
    assert len(made.build(total_hours=3.5 / 3600, normalize_mode=None)) == 40
    assert len(made.build(max_hours=3 / 3600, normalize_mode=None)) == 30


@pytest.fixture
def two_roots(tmp_path):
    return record(tmp_path / "a", (10, 11)), record(
        tmp_path / "more/b", (12, 9), version="v2.1", seed=1
    )


@pytest.mark.parametrize("as_list", [True, False])
def test_several_roots_share_one_set_of_statistics(two_roots, tmp_path, as_list):
    first, second = two_roots
    dataset = first.build(dataset_dir=[first.root, second.root] if as_list else tmp_path)
    rows = np.concatenate([*first.actions.values(), *second.actions.values()])
    np.testing.assert_array_equal(dataset.normalization_stats["min"], rows.min(axis=0))
    restored = [dataset.denormalize_action(sample["action"][0]) for sample in dataset]
    np.testing.assert_allclose(restored, rows, atol=1e-5)


def test_a_root_with_no_validation_windows_still_counts_towards_statistics(two_roots):
    first, second = two_roots
    settings = {"dataset_dir": [first.root, second.root], "num_frames": 9}
    second.set_info(splits={"train": "0:1", "val": "1:2"})
    train, val = (first.build(split, **settings) for split in ("train", "val"))
    assert (len(train), len(val)) == (33, 1)
    assert train.normalization_stats_path == val.normalization_stats_path


def test_roots_that_do_not_fit_together(two_roots, tmp_path):
    first, _ = two_roots
    wider = record(tmp_path / "wider", widths=(4, 2))
    with pytest.raises(DatasetError, match="differ in width"):
        first.build(dataset_dir=[first.root, wider.root], unify_action=True)
    with pytest.raises(DatasetError, match="twice"):
        first.build(dataset_dir=[first.root, f"{first.root}/"])
    with pytest.raises(DatasetError, match="empty in every root"):
        first.build("val", dataset_dir=[root.root for root in two_roots])


def test_excluding_episodes_moves_no_other_between_splits(tmp_path):
    made = record(tmp_path, [10] * 12)
    settings = {"val_fraction": 0.25, "normalize_mode": None}
    train, (excluded, *val) = (
        episodes(made.build(**settings)),
        episodes(made.build("val", **settings)),
    )
    (tmp_path / "meta/excluded_episodes.json").write_text(f'{{"episode_indices": [{excluded}]}}')
    assert episodes(made.build(**settings)) == train
    assert episodes(made.build("val", **settings)) == set(val)


def test_total_hours_are_shared_out_by_training_duration(tmp_path):
    first, second = record(tmp_path / "a", [10] * 8), record(tmp_path / "b", [10] * 8)
    second.set_info(splits={"train": "0:1", "val": "1:8"})
    assert len(first.build(dataset_dir=tmp_path, total_hours=8 / 3600)) in (80, 90)


def test_roots_whose_dimensions_are_in_another_order(two_roots, tmp_path):
    for made, names in zip(
        two_roots, (["x", "y", "grip"], {"motors": ["grip", "x", "y"]}), strict=True
    ):
        made.declare("action", dtype="float32", shape=[3], names=names)
    with pytest.raises(DatasetError, match="Reorder one"):
        made.build(dataset_dir=tmp_path)
