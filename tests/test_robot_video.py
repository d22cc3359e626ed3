"""RobotVideoDataset, against the recordings' own numbers and pictures."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from command_line import openwam  # noqa: F401
from encoders import LENGTH, TEMPLATE, WIDTH, save_foreign, save_tiny_umt5
from omegaconf import OmegaConf
from recordings import code, edit_table, record
from torch.nn.functional import interpolate
from torch.utils.data import Subset, default_collate
from videos import number_in, plain_decode, psnr

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import (
    MixtureDataset,
    RobotVideoDataset,
    WAMProcessor,
    build_dataloader,
    build_dataset,
    to_float_video,
)
from openwam.dataloader.processors import RelativeJointTransform, Resize, ToTensor
from openwam.dataloader.processors.options import ProcessorOptions, WAMOptions
from openwam.dataloader.robot_video.settings import RobotVideoSettings
from openwam.text import TextSettings

# ruff: noqa: F811
CAMERAS = ("top", "left", "right")
JITTER = [{"_target_": "torchvision.transforms.ColorJitter", "brightness": 0.2, "contrast": 0.2}]
UNSCALED = {"norm_default_mode": "-100/100"}


def rig(root, lengths=(12, 20, 7), **more):
    cameras = [f"observation.images.{name}" for name in CAMERAS]
    return record(root, lengths, **{"cameras": cameras, "widths": (3, 3)} | more)


@pytest.fixture
def made(tmp_path):
    return rig(tmp_path / "data")


def meta(cameras=1, size=(32, 48), width=3):
    vector = [{"key": "default", "raw_shape": width, "shape": width}]
    images = [{"key": name, "shape": [3, *size]} for name in CAMERAS[:cameras]]
    return {"images": images, "action": vector, "state": vector}


def config(made, **settings):
    return {
        "type": "robot_video",
        "dataset_dir": str(made.root),
        "shape_meta": meta(),
        "video_size": [32, 48],
        "num_frames": 9,
        "action_video_freq_ratio": 2,
        "val_set_proportion": 0,
    } | settings


def build(made, split=None, **settings):
    return build_dataset(config(made, **settings), split)


def as_pixels(video):
    return (video.permute(1, 2, 3, 0).numpy() + 1) * 127.5


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys() and ours["prompt"] == theirs["prompt"]
    for key in ours.keys() - {"prompt", "_dataset_name"}:
        torch.testing.assert_close(ours[key], theirs[key], rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize(("stride", "version"), [(1, "v3.0"), (3, "v2.1")])
def test_every_window(tmp_path, stride, version):
    made = rig(tmp_path / "data", version=version)
    processor = UNSCALED | {"delta_action_dim_mask": {"default": [True, False, False]}}
    dataset = build(made, global_sample_stride=stride, processor=processor)
    anchors = [(episode, t) for episode, length in made.lengths.items() for t in range(length)]
    for sample, (episode, start) in zip(dataset, anchors, strict=True):
        rows, last = start + stride * np.arange(9), made.lengths[episode] - 1
        is_pad, rows = rows > last, rows.clip(max=last)
        shown = list(map(number_in, as_pixels(sample["video"])))
        assert shown == [code(episode, row) for row in rows[::2]]
        action = made.actions[episode][rows[:8]]
        action[is_pad[:8], 0] = 0
        np.testing.assert_allclose(sample["action"] * 100, action, atol=1e-5)
        np.testing.assert_allclose(sample["proprio"] * 100, made.states[episode][rows[:8]], 1e-5)
        masks = [sample[f"{name}_is_pad"].tolist() for name in ("image", "action", "proprio")]
        assert masks == [is_pad[::2].tolist(), is_pad[:8].tolist(), is_pad.tolist()]
        assert sample["prompt"] == TEMPLATE.format(f"task {episode % 2}")
        assert (sample["episode_index"], sample["start_frame"]) == (episode, start)


def test_the_constructor_as_hydra_calls_it(made, tmp_path):
    contexts = [save_foreign(tmp_path / "text", TEMPLATE.format(f"task {n}"))[1] for n in (0, 1)]
    shape_meta, steps = OmegaConf.create(meta(2)), [ToTensor(), Resize([32, 48])]
    steps = OmegaConf.create(steps, flags={"allow_objects": True})
    merger = {"action_target_dim": 5}
    processor = WAMProcessor(
        shape_meta, 9, 2, 5, 3, None, False, "z-score", None, merger, [*steps, *JITTER], steps
    )
    arguments = OmegaConf.create([str(made.root)]), shape_meta, 9, [32, 96], None, processor
    arguments += tmp_path / "text", "wan22ti2v5b", LENGTH, None, 0.3
    train, val = RobotVideoDataset(*arguments, True), RobotVideoDataset(*arguments)
    assert train.processor.is_train and not val.processor.is_train
    batch = default_collate([train[0], train[1]])
    forms = {k: (list(v.shape[1:]), v.dtype) for k, v in batch.items() if torch.is_tensor(v)}
    assert forms == {
        "video": ([3, 9, 32, 96], torch.float32),
        "action": ([8, 5], torch.float32),
        "proprio": ([8, 3], torch.float32),
        "context": ([LENGTH, WIDTH], torch.bfloat16),
        "context_mask": ([LENGTH], torch.bool),
        "image_is_pad": ([9], torch.bool),
        "action_is_pad": ([8], torch.bool),
        "proprio_is_pad": ([9], torch.bool),
        "action_dim_is_pad": ([5], torch.bool),
        "proprio_dim_is_pad": ([3], torch.bool),
        "episode_index": ([], torch.int64),
        "start_frame": ([], torch.int64),
    }
    episode = int(batch["episode_index"][0])
    assert torch.equal(batch["context"][0], contexts[episode % 2])
    raw = processor.postprocess(batch)["action"]["default"][0, :7]
    np.testing.assert_allclose(raw, made.actions[episode][:7], atol=1e-5)


def plain_video(made, layout, sizes, video_size):
    """The first window, resized in float and joined as FastWAM does."""
    clips = []
    for name, size in zip(CAMERAS, sizes, strict=False):
        frames = plain_decode(made.video_file(camera=f"observation.images.{name}"))[:9:2]
        clip = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2) / 255
        clips.append(interpolate(clip, size, mode="bilinear", antialias=True))
    if layout == "robotwin":
        clips = [clips[0], torch.cat(clips[1:], dim=3)]
    video = torch.cat(clips, dim=3 if layout == "horizontal" else 2)
    top, left = (round((a - b) / 2) for a, b in zip(video.shape[2:], video_size, strict=True))
    return (
        video[..., top : top + video_size[0], left : left + video_size[1]].transpose(0, 1) * 2 - 1
    )


class Untouched:
    def __call__(self, clip):
        return clip


@pytest.mark.parametrize("is_custom", [False, True])
@pytest.mark.parametrize(
    ("layout", "tiles", "video_size"),
    [
        ("horizontal", [(32, 48)] * 3, (32, 144)),
        ("vertical", [(32, 48)] * 2, (64, 48)),
        ("robotwin", [(256, 320), (128, 160), (128, 160)], (384, 320)),
        ("horizontal", [(16, 24)] * 2, (16, 37)),
    ],
)
def test_layouts(made, layout, tiles, video_size, is_custom):
    size = (64, 96) if is_custom else (32, 48)
    dataset = build(
        made,
        shape_meta=meta(len(tiles), size),
        concat_multi_camera=layout,
        video_size=video_size,
        processor={"train_transforms": [Untouched()] * is_custom},
    )
    video = dataset[0]["video"]
    assert video.is_contiguous() and dataset.keeps_uint8 != is_custom
    assert psnr(as_pixels(video), as_pixels(plain_video(made, layout, tiles, video_size))) > 40
    assert torch.equal(next(iter(build_dataloader(dataset, shuffle=False)))["video"][0], video)


def test_an_added_camera_is_black_under_jitter(made):
    processor = {"num_output_cameras": 2, "train_transforms": JITTER}
    video = build(made, video_size=[32, 96], processor=processor)[0]["video"]
    assert (video[..., 48:] == -1).all() and number_in(as_pixels(video)[1, :, :48]) == 2


def test_a_processor_with_its_own_layout(made):
    class Named(WAMProcessor):
        def preprocess(self, data):
            sample = super().preprocess(data)
            return sample | {"pixel_values": {"negative": 1 - sample["pixel_values"][0]}}

        def camera_views(self, pixel_values):
            return list(pixel_values.values())

    processor = Named(meta(), 9, 1, 3, 3, None, False, "min/max", None, None, None, None)
    dataset = build(made, processor=processor)
    assert psnr(as_pixels(-dataset[3]["video"]), as_pixels(build(made)[3]["video"])) > 40
    with pytest.raises(DatasetError, match="cannot come as uint8"):
        build_dataloader(dataset, output="uint8")


def test_frames_are_decoded_once_and_shared_with_canonical_readers(made, drawn):
    dataset = build(made)
    assert len(list(build_dataloader(dataset, 4))) == 10 and drawn() == 39
    canonical = made.build(target_camera="observation.images.top", height=32, width=48)
    pixels = torch.from_numpy(np.stack(canonical[5]["video"]))
    assert torch.equal(dataset[5]["video"], (pixels.permute(3, 0, 1, 2) / 255 - 0.5) / 0.5)
    assert drawn() == 39


def episodes_of(dataset):
    return [s["episode_index"] for s in dataset if s["start_frame"] == 0]


def test_the_split_is_fastwams_in_each_root(tmp_path):
    first, second = (rig(tmp_path / name, [2] * 10, seed=n) for n, name in enumerate("ab"))
    (second.root / "meta/excluded_episodes.json").write_text('{"episode_indices": [0]}')
    both = {"dataset_dir": [str(first.root), str(second.root)], "val_set_proportion": 0.25}
    train, val = (build(first, split, **both) for split in ("train", "val"))
    assert episodes_of(train) == [5, 6, 0, 7, 3, 2, 4, 5, 6, 7, 3, 2, 4]
    assert episodes_of(val) == [9, 1, 8] * 2
    rows = [first.actions[0], *(r.actions[e] for r in (first, second) for e in range(2, 8))]
    assert val.dataset_stats == train.dataset_stats
    np.testing.assert_allclose(
        val.dataset_stats["action"]["default"]["global_mean"], np.vstack(rows).mean(0), 1e-5
    )


def test_validation_never_takes_training_episodes(made):
    with pytest.raises(DatasetError, match="no episode is held out"):
        build(made, "val")
    path = build(made).normalization_stats_path
    assert len(build(made, "val", val_set_proportion=1, pretrained_norm_stats=path)) == 39


def test_skipping_padding_leaves_only_whole_windows(made):
    dataset = build(made, skip_padding_as_possible=True)
    assert len(dataset) == 4 + 12 and not any(s["proprio_is_pad"].any() for s in dataset)


@pytest.mark.parametrize("is_relative", [False, True])
@pytest.mark.parametrize("stride", [1, 3])
def test_statistics_are_those_of_the_rows(made, monkeypatch, is_relative, stride):
    monkeypatch.setattr(sys.modules["openwam.dataloader.robot_video.statistics"], "_TASK_ROWS", 16)
    monkeypatch.setattr("openwam.sources.lerobot.rows._BATCH_ROWS", 7)
    transforms = [RelativeJointTransform(["default"])] * is_relative
    processor = {"action_state_transforms": transforms, "use_stepwise_action_norm": True}
    dataset = build(made, processor=processor, global_sample_stride=stride)
    stats = json.loads((made.root / "meta/dataset_stats.json").read_text())
    assert (stats["num_episodes"], stats["num_transition"]) == (3, 39)
    steps = [
        np.array(
            [
                made.actions[e][t + k * stride] - is_relative * made.states[e][t]
                for e, length in made.lengths.items()
                for t in range(length - k * stride)
            ]
        )
        for k in range(8)
    ]
    steps, states = [rows for rows in steps if len(rows)], np.vstack(list(made.states.values()))
    fields = {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std}
    fields |= {f"q{n:02}": lambda x, axis, n=n: np.percentile(x, n, axis) for n in (1, 99)}
    for name, reduce in fields.items():
        expected = {
            ("action", "global"): reduce(np.vstack(steps) if is_relative else steps[0], 0),
            ("action", "stepwise"): [reduce(rows, 0) for rows in (steps + steps[-1:])[:8]],
            ("state", "global"): reduce(states, 0),
            ("state", "stepwise"): [reduce(states, 0)],
        }
        for (vector, kind), values in expected.items():
            found = stats[vector]["default"][f"{kind}_{name}"]
            np.testing.assert_allclose(found, values, atol=1e-5)
    assert dataset[0]["action"][:4].abs().max() <= 1 + 1e-6


def test_statistics_need_rows_in_order_but_no_episode_index(tmp_path):
    made = rig(tmp_path, version="v2.1")
    edit_table(made.data_file(1), lambda frame: frame.drop(columns="episode_index"))
    assert build(made).dataset_stats["num_transition"] == 39
    edit_table(made.data_file(2), lambda frame: frame[::-1])
    with pytest.raises(DatasetError, match=r"episode 2: .* not in the order of 'frame_index'"):
        build(made)


def test_statistics_are_reused_but_never_stale(made):
    path = Path(build(made).normalization_stats_path)
    stamp = path.stat().st_mtime_ns
    assert build(made, processor={"norm_default_mode": "z-score"}).normalization_stats_path == str(
        path
    )
    made.set_cell("action", 0, np.full(3, 99, np.float32))
    with pytest.warns(DatasetWarning, match="neither used nor changed.*`pretrained_norm_stats`"):
        assert build(made)[0]["action"][0].tolist() == pytest.approx([1] * 3)
    assert build(made, pretrained_norm_stats=path)[0]["action"][0].tolist() == [5] * 3
    assert path.stat().st_mtime_ns == stamp


def test_the_stats_command(openwam, tmp_path):
    made = rig(tmp_path / "data", codec=None)
    settings = config(made, pretrained_norm_stats="run/s.json", text_embedding_cache_dir="absent")
    Path("c.yaml").write_text(yaml.safe_dump(settings))
    status, output = openwam("stats", "c.yaml")
    greatest = np.vstack(list(made.actions.values())).max(0)
    assert status == 0 and f"{greatest[0]:.5g}" in output
    stats = json.loads(Path("run/s.json").read_text())
    assert stats["action"]["default"]["global_max"] == greatest.tolist()


@pytest.mark.parametrize(
    ("settings", "tasks"),
    [
        ({}, {"pick", "cup "}),
        ({"processor": {"use_zh_instruction": True}}, {"拿", "cup "}),
        ({"override_instruction": ' it\'s: "up" '}, {'it\'s: "up"'}),
        (
            {"processor": {"_target_": "a.BaseProcessor", "drop_high_level_prob": 0.5}},
            {f"{high}[Low]: {task}" for task in ("pick", "cup ") for high in ("", "[High]: , ")},
        ),
    ],
)
def test_the_command_in_the_error_fills_the_cache(openwam, made, tmp_path, settings, tasks):
    table = pd.DataFrame({"task_index": [0, 1], "task": ["拿@pick", "cup "]})
    table.to_parquet(made.root / "meta/tasks.parquet")
    settings = settings | {
        "text_embedding_cache_dir": "my text",
        "text_encoder": save_tiny_umt5(tmp_path / "model"),
        "mixed_precision": "no",
    }
    with pytest.raises(DatasetError, match="lacks the embeddings") as error:
        build(made, **settings)
    assert openwam(*shlex.split(str(error.value).split("`")[1])[1:])[0] == 0
    samples = list(build(made, **settings))
    assert {sample["prompt"] for sample in samples} == set(map(TEMPLATE.format, tasks))
    assert samples[0]["context"].dtype == torch.float32


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}]
)
def test_the_loader_gives_what_the_default_collator_does(made, tmp_path, workers):
    for number in (0, 1):
        save_foreign(tmp_path / "text", TEMPLATE.format(f"task {number}"))
    text = {"text_embedding_cache_dir": tmp_path / "text", "context_len": LENGTH}
    dataset = build(made, processor={"train_transforms": JITTER}, **text)
    loader = build_dataloader(dataset, 16, shuffle=False, **workers)
    epochs = [list(loader), list(loader)]
    assert not torch.equal(epochs[0][0]["video"], epochs[1][0]["video"])
    for epoch, batches in enumerate(epochs):
        dataset.set_epoch(epoch)
        for first, batch in zip((0, 16, 32), batches, strict=True):
            indices = range(first, min(first + 16, 39))
            assert_same(batch, default_collate([dataset[index] for index in indices]))


def test_conversion_can_be_left_to_the_caller(made):
    dataset = Subset(build(made, processor={"train_transforms": JITTER}), range(3, 11))
    (raw,), (batch,) = (build_dataloader(dataset, 8, output=kind) for kind in ("uint8", None))
    assert raw["video"].shape == (8, 5, 32, 48, 3)
    assert_same(raw | {"video": to_float_video(raw["video"])}, batch)
    elsewhere = to_float_video(raw["video"].to("meta"), torch.bfloat16)
    assert (elsewhere.shape, elsewhere.dtype) == (batch["video"].shape, torch.bfloat16)
    assert elsewhere.is_contiguous()


def test_every_level_converts_exactly():
    pixels = torch.randint(256, (2, 200, 200, 3), generator=torch.manual_seed(0)).byte()
    for clip in (pixels, pixels[:, ::2, 1:], pixels[:1, :1, :1]):
        assert torch.equal(to_float_video(clip), (clip.permute(3, 0, 1, 2) / 255 - 0.5) / 0.5)


def test_memory_is_reused_only_when_no_view_of_it_is_left():
    pixels = torch.zeros(1, 4, 4, 3, dtype=torch.uint8)
    kept = [to_float_video(pixels)[0], to_float_video(pixels).numpy()[1:]]
    for _ in range(4):
        assert (to_float_video(pixels + 255) == 1).all()
    assert all((view == -1).all() for view in kept)
    assert to_float_video(pixels[None][:0]).shape == (0, 3, 1, 4, 4)


def test_a_subclass_sees_float_video(made):
    class Negative(RobotVideoDataset):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            return sample | {"video": -sample["video"]}

    batch = next(iter(build_dataloader(Negative.from_config(config(made)), shuffle=False)))
    assert torch.equal(batch["video"][0], -build(made)[0]["video"])


def test_mixtures_and_block_shuffling(made, tmp_path):
    wide = build(rig(tmp_path / "wide", widths=(4, 4)), shape_meta=meta(width=4))
    for batch in build_dataloader(MixtureDataset([build(made), wide]), 6, shuffle="block"):
        assert torch.equal(batch["action_dim_is_pad"][:, 3], batch["_dataset_index"] == 0)
        episodes, starts = batch["episode_index"], batch["start_frame"]
        shown = [number_in(as_pixels(video)[0]) for video in batch["video"]]
        assert shown == code(episodes, starts).tolist()
    with pytest.raises(DatasetError, match="cannot be mixed"):
        build_dataloader(wide + made.build(target_camera="observation.images.top"))


@pytest.fixture
def table(made):
    from datasets import Dataset

    rows = pd.read_parquet(made.data_file())
    return Dataset.from_pandas(rows.assign(action=rows["action"] * 2))


@pytest.mark.parametrize("mode", [None, "torch", "numpy", "pandas", "arrow", "lists"])
def test_a_hugging_face_table(made, table, mode):
    gathered = []

    def to_tensors(rows):
        gathered.append(len(rows["action"]))
        return {name: list(map(torch.tensor, cells)) for name, cells in rows.items()}

    table = table.with_transform(to_tensors) if mode == "lists" else table.with_format(mode)
    arguments = made.root, meta(), 9, [32, 48]
    settings = {"processor": UNSCALED, "val_set_proportion": 0, "is_training_set": True}
    dataset = RobotVideoDataset(*arguments, hf_dataset=table, **settings)
    gathered.clear()
    sample, rows = dataset[12 + 15], [15, 16, 17, 18, 19, 19, 19, 19]
    np.testing.assert_allclose(sample["action"] * 50, made.actions[1][rows], 1e-5)
    np.testing.assert_allclose(sample["proprio"] * 100, made.states[1][rows], 1e-5)
    assert gathered == [5] * (mode == "lists")
    greatest = 2 * np.vstack(list(made.actions.values())).max(0)
    assert dataset.dataset_stats["action"]["default"]["global_max"] == greatest.tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (range(38), "38 rows, not 39"),
        (range(38, -1, -1), "'episode_index' is 2 at row 0"),
        ([1, 0, *range(2, 39)], "'frame_index' is 0 at row 1"),
    ],
)
def test_a_table_that_is_out_of_step(made, table, rows, message):
    with pytest.raises(DatasetError, match=message):
        RobotVideoDataset(made.root, meta(), hf_dataset=table.select(rows))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_frames": 13}, "one more than a multiple of 8"),
        ({"video_sise": [1, 1]}, "Did you mean 'video_size'"),
        ({"dataset_dir": None}, "Set `dataset_dir`"),
        ({"shape_meta": None}, "`shape_meta`"),
        ({"shape_meta": meta(width=4)}, "`raw_shape`.*asks for 4"),
        ({"shape_meta": meta() | {"images": [{"key": "tip", "shape": [3, 8, 8]}]}}, "images.top"),
        ({"shape_meta": meta(2), "concat_multi_camera": "robotwin"}, "three places"),
        ({"camera_key": "left"}, "Remove `camera_key`"),
        ({"processor": {"num_obs_steps": 33}}, "Make them equal"),
        ({"processor": {"stack_image": False}}, "Did you mean 'stack_images'"),
        ({"processor": {"shape_meta": meta(2)}}, "Give both the same"),
        ({"processor": {"action_state_transforms": RelativeJointTransform("default")}}, "a list"),
        ({"processor": {"action_state_transforms": [RelativeJointTransform(None)]}}, "keys are"),
        ({"processor": object()}, "Use openwam.dataloader.WAMProcessor"),
        ({"pretrained_norm_stats": "absent.json"}, "openwam stats"),
        ({"num_frames": 33, "skip_padding_as_possible": True}, "shorter than a window"),
    ],
)
def test_a_bad_setting(made, settings, message):
    with pytest.raises(DatasetError, match=message):
        build(made, **settings)


def test_bad_data_is_an_error_and_not_another_sample(made, tmp_path):
    with pytest.raises(DatasetError, match=r"10 fps, but .* 20"):
        build(made, dataset_dir=[made.root, rig(tmp_path / "fast", fps=20).root])
    path = build(made).normalization_stats_path
    made.set_cell("action", 14, np.full(3, np.inf, np.float32))
    with pytest.raises(DatasetError, match=r"episode 1: column 'action' holds NaN.* step 2"):
        build(made, pretrained_norm_stats=path)[12]
    made.video_file(camera="observation.images.top").unlink()
    with pytest.raises(DatasetError, match="lacks files"):
        build(made)


@pytest.mark.filterwarnings("ignore:.*timestamps drift")
def test_a_real_recording(real_data, tmp_path):
    root = real_data / "cr5-real-v30"
    rows = pd.read_parquet(next(root.glob("data/*/*.parquet")))
    actions = np.stack(rows["action"])
    shapes = meta(size=(120, 160), width=actions.shape[1])
    shapes["state"] = [
        {"key": "default"}
        | dict.fromkeys(("raw_shape", "shape"), len(rows["observation.state"][0]))
    ]
    (tmp_path / "s.json").write_text("{}")
    dataset = RobotVideoDataset(
        root,
        shapes,
        video_size=[120, 160],
        processor={"norm_default_mode": "-1000/1000"},
        pretrained_norm_stats=tmp_path / "s.json",
        val_set_proportion=0,
        is_training_set=True,
    )
    frame = torch.from_numpy(plain_decode(next(root.glob("videos/*/*/*.mp4")))[10])
    expected = interpolate(
        frame.permute(2, 0, 1)[None], (120, 160), mode="bilinear", antialias=True
    )
    assert psnr(as_pixels(dataset[7]["video"])[3], expected[0].permute(1, 2, 0)) > 40
    np.testing.assert_allclose(dataset[7]["action"] * 1000, actions[7:39], 1e-5)


@pytest.mark.parametrize(
    ("page", "keys"),
    [
        ("text-cache", TextSettings.model_fields),
        ("tensor-samples", RobotVideoSettings.model_fields.keys() - TextSettings.model_fields),
        ("processors", ProcessorOptions.model_fields | WAMOptions.model_fields),
    ],
)
def test_every_key_is_documented(page, keys):
    text = (Path(__file__).parents[1] / f"docs/{page}.md").read_text("utf-8")
    assert [key for key in keys if f"`{key}`" not in text] == []
