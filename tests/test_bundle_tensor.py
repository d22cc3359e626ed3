"""Serving policies that were trained on tensor samples."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from encoders import LENGTH, TEMPLATE, save_foreign
from recordings import code
from scipy.spatial.transform import Rotation
from serving import decibels, running, shot
from simulators import SIMULATORS, command_error, footage
from test_adapters import RELEASES
from test_robot_video import as_pixels, config, meta, rig

from openwam import DatasetError
from openwam.config import load_config
from openwam.dataloader import build_dataset
from openwam.dataloader.processors import PoseRotationTransform
from openwam.deploy import PolicyServer, ReplayPolicy, load_bundle, save_bundle
from openwam.text import TextCache, TextSettings

RELATIVE = [{"_target_": "RelativeJointTransform", "keys": ["default"]}]
SLOTS = ("head_camera", "left_wrist_camera", "right_wrist_camera")


def message(made, episode, step):
    images = {slot: shot(code(episode, step, place)) for place, slot in enumerate(SLOTS)}
    state = made.states[episode][step].tolist()
    return {"images": images, "state": state, "prompt": f"task {episode % 2}"}


def assert_seen_as_in_training(seen, sample):
    assert seen["prompt"] == sample["prompt"]
    assert decibels(as_pixels(seen["video"]), as_pixels(sample["video"][:, :1])) > 38
    torch.testing.assert_close(seen["proprio"], sample["proprio"][:1], rtol=0, atol=1e-5)
    assert all(seen[key].equal(sample[key]) for key in ("action_dim_is_pad", "proprio_dim_is_pad"))


@pytest.mark.parametrize(
    "settings",
    [
        {"override_instruction": "Tidy up.", "processor": {"norm_default_mode": "-20/20.5"}},
        {"shape_meta": meta(3), "concat_multi_camera": "robotwin", "video_size": [384, 320]},
        {"shape_meta": meta(2), "video_size": [64, 100], "processor": {"num_output_cameras": 3}},
        {"processor": {"action_state_transforms": RELATIVE, "use_stepwise_action_norm": True}},
        {"processor": {"action_state_merger": {"action_target_dim": 5, "state_target_dim": 7}}},
        {"processor": {"drop_high_level_prob": 0, "norm_default_mode": "z-score"}},
    ],
)
def test_the_server_needs_only_the_bundle(settings, tmp_path):
    made, seen = rig(tmp_path / "data", codec="png"), []
    dataset = build_dataset(config(made, **settings))
    sample, policy = dataset[14], ReplayPolicy(dataset, 1)
    with PolicyServer(policy, policy.bundle, inference_horizon=5) as server:
        replayed = [server.predict(message(made, 1, step))["action"] for step in range(20)]
    np.testing.assert_allclose(replayed, made.actions[1], atol=1e-5)

    assert save_bundle(dataset, tmp_path) == save_bundle(dataset, tmp_path)
    with PolicyServer(lambda o: seen.append(o) or sample["action"], tmp_path) as server:
        commands = [server.predict(message(made, 1, 2))["action"] for _ in range(8)]
    np.testing.assert_allclose(commands, made.actions[1][2:10], atol=1e-5)
    assert_seen_as_in_training(seen[0], sample)
    report = policy.differences(seen[0] | {"step": 2})
    assert "head_camera equal" in report and "off by 0 at" in report and "prompt" not in report
    shutil.rmtree(made.root)
    assert load_bundle(tmp_path).action_dim == sample["action"].shape[1]


def test_a_tensor_bundle_of_version_1():
    seen, folder = [], Path(__file__).parent / "data/bundle-v1-tensor"
    with PolicyServer(lambda o: seen.append(o) or [1, -0.5, 9], folder) as server:
        reply = server.predict({"images": {"head_camera": shot()}, "state": [3, 10]})
    assert reply["action"] == [3 + 2, 10 - 1]
    assert seen[0]["proprio"].tolist() == [[0.5, 0]] and seen[0]["video"].shape == (3, 1, 32, 40)


def test_the_bundles_config_opens_the_text_cache(tmp_path):
    contexts = [save_foreign(tmp_path / "text", TEMPLATE.format(f"task {n}"))[1] for n in (0, 1)]
    text = {"text_embedding_cache_dir": tmp_path / "text", "context_len": LENGTH}
    bundle = load_bundle(save_bundle(config(rig(tmp_path / "data"), **text), tmp_path))
    texts = TextCache(TextSettings.among(bundle.config))
    context, _ = texts[bundle.pipeline.prompt("task 1")]
    assert context.equal(contexts[1])


def test_other_text_settings_make_a_different_bundle(tmp_path):
    made = rig(tmp_path / "data")
    for n in (0, 1):
        save_foreign(tmp_path / "text", TEMPLATE.format(f"task {n}"))
    same = config(made, text_embedding_cache_dir=tmp_path / "text", context_len=LENGTH)
    save_bundle(same, tmp_path)
    with pytest.raises(DatasetError, match="other statistics or settings"):
        save_bundle(same | {"context_mask": "all"}, tmp_path)
    save_bundle(
        same | {"text_embedding_cache_dir": shutil.move(tmp_path / "text", made.root)}, tmp_path
    )


def test_poses_whose_rotation_is_converted(tmp_path):
    made, seen, shape_meta = rig(tmp_path / "data", codec="png", widths=(7, 7)), [], meta()
    shape_meta["action"] = shape_meta["state"] = [{"key": "default", "raw_shape": 7, "shape": 10}]
    keys = {"action": ["default"], "state": ["default"]}
    steps = [PoseRotationTransform("axis_angle_to_rotation_6d", keys)]
    dataset = build_dataset(
        config(made, shape_meta=shape_meta, processor={"action_state_transforms": steps})
    )
    sample, bundle = dataset[14], save_bundle(dataset, tmp_path)
    with PolicyServer(lambda o: seen.append(o) or sample["action"], bundle) as server:
        command = np.array(server.predict(message(made, 1, 2))["action"])
    recorded = made.actions[1][2]
    np.testing.assert_allclose(command[[0, 1, 2, 6]], recorded[[0, 1, 2, 6]], atol=1e-5)
    ours, theirs = (Rotation.from_rotvec(pose[3:6]) for pose in (command, recorded))
    assert ours.approx_equal(theirs, 1e-4)
    assert_seen_as_in_training(seen[0], sample)


def test_statistics_that_are_set_later_reach_the_bundle(tmp_path):
    made = rig(tmp_path / "data")
    dataset, other = (build_dataset(config(m)) for m in (made, rig(tmp_path / "other", seed=1)))
    dataset.processor.set_normalizer_from_stats(other.dataset_stats)
    with PolicyServer(lambda _: dataset[14]["action"], save_bundle(dataset, tmp_path)) as server:
        command = server.predict(message(made, 1, 2))["action"]
    np.testing.assert_allclose(command, made.actions[1][2], atol=1e-5)


def test_a_source_that_its_mixture_pads(tmp_path):
    made, seen = rig(tmp_path / "data", codec="png"), []
    wide = {"processor": {"action_state_merger": {"action_target_dim": 5, "state_target_dim": 7}}}
    sources = {"narrow": config(made), "wide": config(made, **wide)}
    mixture = build_dataset({"type": "mixture", "datasets": sources, "action_dim_override": None})
    sample = next(s for s in mixture if not s["_dataset_index"] + s["start_frame"])
    bundle = load_bundle(save_bundle(mixture, tmp_path), "narrow")
    with PolicyServer(lambda o: seen.append(o) or sample["action"], bundle) as server:
        command = server.predict(message(made, sample["episode_index"], 0))["action"]
    np.testing.assert_allclose(command, made.actions[sample["episode_index"]][0], atol=1e-5)
    assert_seen_as_in_training(seen[0], sample)


def test_the_users_own_transform_is_refused(tmp_path):
    dataset = build_dataset(
        config(rig(tmp_path / "data"), processor={"train_transforms": [lambda clip: clip]})
    )
    with pytest.raises(DatasetError, match="holds no code"):
        save_bundle(dataset, tmp_path)


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("libero-easywam", "easywam"),
        ("robocasa365-native", "native"),
        ("vlabench-canonical", "canonical"),
        ("robotwin-lerobot", "joint"),
        ("robodojo-lerobot", "joint"),
    ],
)
def test_each_shipped_recipe_through_its_adapter(name, release, tmp_path):
    made, seen = RELEASES[name](tmp_path / "data"), []
    overrides = [f"dataset_dir={made.root}", "val_set_proportion=0", "pretrained_norm_stats=null"]
    overrides += ["processor.train_transforms=null", "text_embedding_cache_dir=null"]
    dataset = build_dataset(load_config(f"{made.type}_tensor", overrides))
    policy, (connect, step), frames = (
        ReplayPolicy(dataset, 0),
        SIMULATORS[made.type],
        footage(made, 0),
    )
    with (
        running(lambda o: seen.append(o) or policy(o), save_bundle(dataset, tmp_path)) as server,
        connect(port=server.port, release=release) as adapter,
    ):
        for t, state in enumerate(made.native_states[0]):
            command = step(adapter, frames[t], state, made.prompts[0])
            assert command_error(command, made.native_actions[0][t]) < 1e-5
    assert_seen_as_in_training(seen[0], dataset[0])
