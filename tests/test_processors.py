"""FastWAM's processors, against NumPy and SciPy, and decoding by time."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from videos import encode, picture, plain_decode, psnr

from openwam import DatasetError
from openwam.dataloader import BaseProcessor, WAMProcessor, decode_video_frames
from openwam.dataloader.processors import (
    ConcatLeftAlign,
    PoseRotationTransform,
    RelativeJointTransform,
    RelativePoseTransform,
    read_dataset_stats,
    write_dataset_stats,
)

STEPS = 5
SCIPY = {
    "quaternion": lambda r: r.as_quat(canonical=True),
    "axis_angle": Rotation.as_rotvec,
    "rotation_6d": lambda r: r.as_matrix()[:, :2].reshape(-1, 6),
    "rotation_9d": lambda r: r.as_matrix().mT.reshape(-1, 9),
    **{
        f"euler_{axes}": lambda r, axes=axes: r.as_euler(axes.upper())
        for axes in ("xyz", "yzx", "zxy", "zyx", "xzy", "yxz")
    },
}


def make(kind=WAMProcessor, pose=7, wrist=(8, 12), **changes):
    vectors = [
        {"key": "pose", "raw_shape": 7, "shape": pose},
        {"key": "joints", "raw_shape": 2, "shape": 2},
    ]
    images = [{"key": "top", "shape": [3, 8, 12]}, {"key": "wrist", "shape": [3, *wrist]}]
    arguments = {
        "shape_meta": {"images": images, "action": vectors, "state": vectors},
        "num_obs_steps": STEPS,
        "num_output_cameras": 2,
        "action_output_dim": pose + 2,
        "proprio_output_dim": pose + 2,
        "action_state_transforms": None,
        "use_stepwise_action_norm": False,
        "norm_default_mode": "-1/1",
        "norm_exception_mode": None,
        "action_state_merger": ConcatLeftAlign(),
        "train_transforms": None,
        "val_transforms": None,
        "drop_high_level_prob": 1.0,
        "use_zh_instruction": False,
        "tokenizer": None,
    }
    processor = kind(**arguments | changes)
    processor.set_normalizer_from_stats(statistics(pose))
    return processor


def statistics(pose=7):
    values = {"min": -3, "max": 4, "q01": -1, "q99": 2, "mean": 0.5, "std": 1.5}
    growth = np.arange(1, STEPS)[:, None]
    blocks = {
        key: {f"global_{name}": np.full(width, value) for name, value in values.items()}
        | {f"stepwise_{name}": growth * np.full(width, value) for name, value in values.items()}
        for key, width in (("pose", pose), ("joints", 2))
    }
    return {"action": blocks, "state": copy.deepcopy(blocks)}


def window(seed=0, padded=0):
    rng = np.random.default_rng(seed)

    def vectors(steps):
        turns = Rotation.random(steps, rng).as_quat(canonical=True)
        pose = np.hstack([rng.uniform(-1, 1, (steps, 3)), turns])
        parts = {"pose": pose, "joints": rng.uniform(-1, 1, (steps, 2))}
        return {key: torch.tensor(values, dtype=torch.float32) for key, values in parts.items()}

    is_pad = torch.arange(STEPS) >= STEPS - padded
    clips = torch.from_numpy(rng.integers(0, 256, (2, 2, 3, 16, 24), np.uint8))
    return {
        "idx": 3,
        "task": "拿杯子@pick the cup",
        "coarse_task": "tidy",
        "images": {"top": clips[0], "wrist": clips[1]},
        "state": vectors(STEPS),
        "action": vectors(STEPS - 1),
        "image_is_pad": is_pad[::4],
        "state_is_pad": is_pad,
        "action_is_pad": is_pad[:-1],
    }


def joined(parts):
    return torch.cat(list(parts.values()), dim=-1).numpy()


@pytest.mark.parametrize("stepwise", [False, True])
@pytest.mark.parametrize(
    ("mode", "formula"),
    [
        ("z-score", lambda x, k: (x - 0.5 * k) / (1.5 * k + 1e-8)),
        ("min/max", lambda x, k: 2 * (x + 3 * k) / (7 * k) - 1),
        ("q01/q99", lambda x, k: 2 * (x + k) / (3 * k) - 1),
        ("-0.1/0.1", lambda x, k: (10 * x).clip(-5, 5)),
    ],
)
def test_normalization_modes(mode, formula, stepwise):
    data = window()
    sample = make(norm_default_mode=mode, use_stepwise_action_norm=stepwise).preprocess(data)
    growth = np.arange(1, STEPS)[:, None] if stepwise else 1
    np.testing.assert_allclose(sample["action"], formula(joined(data["action"]), growth), atol=1e-6)
    np.testing.assert_allclose(sample["proprio"], formula(joined(data["state"]), 1), atol=1e-6)


def test_an_exception_mode_and_a_flat_range():
    processor, data = make(norm_exception_mode={"state": {"joints": "min/max"}}), window()
    stats = statistics()
    stats["state"]["joints"] |= {"global_min": [0.5, 0], "global_max": [0.50005, 4]}
    processor.set_normalizer_from_stats(stats)
    sample, raw = processor.preprocess(data), joined(data["state"])
    expected = np.column_stack([raw[:, :7], raw[:, 7] - 0.5, raw[:, 8] / 2 - 1])
    np.testing.assert_allclose(sample["proprio"], expected, atol=1e-6)
    np.testing.assert_array_equal(sample["action"], joined(data["action"]))


def test_padded_deltas_stop_and_the_merger_pads():
    data, masks = window(padded=3), {"pose": [True] * 3 + [False] * 4, "joints": [False, True]}
    before = copy.deepcopy(data)
    processor = make(
        delta_action_dim_mask=masks,
        action_state_merger={"_target_": "fastwam.ConcatLeftAlign", "action_target_dim": 12},
        action_output_dim=12,
    )
    sample, expected = processor.eval().preprocess(data), np.zeros((4, 12), np.float32)
    expected[:, :9] = joined(before["action"])
    expected[2:, [0, 1, 2, 8]] = 0
    np.testing.assert_array_equal(sample["action"], expected)
    assert sample["action_dim_is_pad"].tolist() == [False] * 9 + [True] * 3
    assert sample["proprio_dim_is_pad"].tolist() == [False] * 9
    for raw in (data["action"], sample["gt_action"]):
        torch.testing.assert_close(raw, before["action"])
    assert "gt_action" not in processor.train().preprocess(data)
    assert "gt_action" not in make(include_gt_action=False).eval().preprocess(data)


@given(st.integers(0, 10**6), st.sampled_from(list(SCIPY)), st.booleans())
def test_transforms_match_scipy_and_postprocess_inverts_them(seed, rotation, stepwise):
    data, keys = window(seed), {"action": ["pose"], "state": ["pose"]}
    action, state = (data[vector]["pose"].double().numpy() for vector in keys)
    undo = Rotation.from_quat(state[0, 3:]).inv()
    expected = np.hstack(
        [
            undo.apply(action[:, :3] - state[0, :3]),
            SCIPY[rotation](undo * Rotation.from_quat(action[:, 3:])),
            data["action"]["joints"] - data["state"]["joints"][0],
        ]
    )
    settings = {
        "pose": expected.shape[1] - 2,
        "action_state_transforms": [
            RelativePoseTransform(["pose"]),
            {"_target_": "easywam.RelativeJointTransform", "keys": ["joints"]},
            PoseRotationTransform(rotation, keys),
        ],
    }
    np.testing.assert_allclose(make(**settings).preprocess(data)["action"], expected, atol=1e-4)
    processor = make(**settings, norm_default_mode="z-score", use_stepwise_action_norm=stepwise)
    sample = processor.preprocess(data)
    restored = processor.postprocess({key: sample[key][None] for key in ("action", "proprio")})
    for vector in keys:
        np.testing.assert_allclose(joined(restored[vector])[0], joined(data[vector]), atol=1e-4)


def test_cameras_stacked_listed_added_and_dropped():
    data = window()
    processor = make(num_output_cameras=3)
    pixels = processor.preprocess(data)["pixel_values"]
    assert pixels.shape == (3, 2, 3, 8, 12) and not pixels[2].any()
    frame = Image.fromarray(data["images"]["wrist"][1].permute(1, 2, 0).numpy())
    expected = np.asarray(frame.resize((12, 8), Image.Resampling.BILINEAR)) / 255
    views = processor.camera_views(pixels)
    np.testing.assert_allclose(views[1][1].permute(1, 2, 0), expected, atol=1 / 255)
    assert make(num_output_cameras=1).preprocess(data)["pixel_values"].shape[0] == 1

    apart = make(wrist=(4, 6), stack_images=False)
    views = apart.camera_views(apart.preprocess(data)["pixel_values"])
    assert [view.shape for view in views] == [(2, 3, 8, 12), (2, 3, 4, 6)]
    with pytest.raises(DatasetError, match="stack_images: false"):
        make(wrist=(4, 6)).preprocess(data)


def test_the_base_processor_joins_cameras_and_calls_its_tokenizer():
    processor = make(
        BaseProcessor, tokenizer=lambda sample: sample | {"ids": sample["instruction"]}
    )
    sample = processor.preprocess(window())
    (view,) = processor.camera_views(sample["pixel_values"])
    assert view.shape == (4, 3, 8, 12) and sample["ids"] == "[Low]: pick the cup"


@pytest.mark.parametrize(
    ("settings", "instruction"),
    [
        ({}, "pick the cup"),
        ({"use_zh_instruction": True}, "拿杯子"),
        ({"drop_high_level_prob": 0}, "[High]: tidy, [Low]: pick the cup"),
    ],
)
def test_instructions(settings, instruction):
    assert make(**settings).preprocess(window())["instruction"] == instruction


def test_jitter_is_drawn_for_each_camera_and_only_in_training():
    data = window() | {"images": dict.fromkeys(("top", "wrist"), torch.full((2, 3, 8, 12), 100))}
    data["images"] = {key: clip.byte() for key, clip in data["images"].items()}
    processor = make(train_transforms=[{"_target_": "torchvision.ColorJitter", "brightness": 0.2}])
    torch.manual_seed(0)
    draws = torch.stack([processor.preprocess(data)["pixel_values"] for _ in range(50)]).flatten(2)
    factors = draws[..., 0] * 2.55
    assert (draws.std(dim=2) < 1e-6).all() and (factors[:, 0] != factors[:, 1]).all()
    assert 0.8 <= factors.min() < 0.83 and 1.17 < factors.max() <= 1.2
    assert processor.eval().preprocess(data)["pixel_values"].unique().tolist() == pytest.approx(
        [100 / 255]
    )


def test_torchvisions_objects_are_recognised():
    transforms = pytest.importorskip("torchvision.transforms")
    steps = [transforms.Resize([8, 12]), transforms.ColorJitter(0.2, 0.2, 0.2, 0.0)]
    processor = make(train_transforms=steps, val_transforms=[transforms.CenterCrop([8, 12])])
    assert processor.plain_view_sizes(True) == [(8, 12)] * 2
    assert processor.plain_view_sizes(False) is None
    expected = window()["images"]["top"][..., 4:12, 6:18] / 255
    torch.testing.assert_close(processor.eval().preprocess(window())["pixel_values"][0], expected)


def test_statistics_survive_a_file(tmp_path):
    stats = statistics()
    stats["action"]["pose"]["global_max"] = torch.full((7,), 4.0)
    write_dataset_stats(tmp_path / "s.json", stats)
    processor = make(norm_default_mode="min/max")
    expected = processor.preprocess(window())["action"]
    processor.set_normalizer_from_stats(read_dataset_stats(tmp_path / "s.json"))
    assert torch.equal(processor.preprocess(window())["action"], expected)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"min": [0, 0]}, "needs global_min, global_max"),
        ({"global_min": [0], "global_max": [1]}, "the data is 2 wide"),
        ({"global_min": [0, np.nan], "global_max": [1, 1]}, "not finite"),
        ({"global_min": [0, "x"], "global_max": [1, 1]}, "must be numbers"),
    ],
)
def test_bad_statistics(block, message):
    stats = statistics()
    stats["state"]["joints"] = block
    with pytest.raises(DatasetError, match=f"state 'joints'.*{message}"):
        make(norm_default_mode="min/max").set_normalizer_from_stats(stats)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"norm_default_mode": "minmax"}, "Did you mean 'min/max'"),
        ({"norm_exception_mode": {"action": {"joint": "z-score"}}}, "Did you mean 'joints'"),
        ({"action_output_dim": 8}, "merged action is 9 wide"),
        ({"action_state_merger": ConcatLeftAlign(4)}, "never cut"),
        ({"delta_action_dim_mask": {"pose": [True] * 7}}, "each dimension of each key"),
        ({"train_transforms": [{"_target_": "os.system"}]}, "Unknown `_target_`"),
        ({"train_transforms": [{"_target_": "Resize", "size": [4, 4]}]}, "Make its Resize agree"),
        ({"action_state_transforms": [RelativeJointTransform(["arm"])]}, "needs the state 'arm'"),
    ],
)
def test_a_bad_argument(settings, message):
    with pytest.raises(DatasetError, match=message):
        make(**settings).preprocess(window())


def test_decoding_by_time(tmp_path):
    path = encode(tmp_path / "v.mp4", map(picture, range(30)), "h264-bframes")
    frames, expected = [29, 3, 3, 17, 0], plain_decode(path)
    seconds = [frame / 10 for frame in frames]
    pixels = decode_video_frames(path, seconds, 1e-4, output_dtype=torch.uint8)
    assert pixels.dtype == torch.uint8
    for ours, frame in zip(pixels, frames, strict=True):
        assert psnr(ours.permute(1, 2, 0), expected[frame]) > 45
    assert torch.equal(decode_video_frames(path, torch.tensor(seconds), 1e-4, "pyav"), pixels / 255)
    for time in (0.14, 3.0, -1, float("nan")):
        with pytest.raises(DatasetError, match="no frame within"):
            decode_video_frames(path, [time], 1e-4)
