"""Bundles, the replay policy and `openwam serve`."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import hdf5_releases
import numpy as np
import pytest
import yaml
from recordings import code, record
from serving import bare_client, obs, shot
from test_commands import openwam  # noqa: F401

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import build_dataset
from openwam.dataloader.bases import LeRobotV3Reader
from openwam.dataloader.lerobot import LeRobotReader
from openwam.dataloader.utils.eef import LEFT_ARM_DIM_MASK, single_arm_20d
from openwam.deploy import PolicyServer, ReplayPolicy, load_bundle, save_bundle

DATA = Path(__file__).parent / "data"


def served(bundle, sample, message):
    """What the policy sees of `message`, and the commands when it answers as the sample does."""
    seen = []
    with PolicyServer(lambda o: seen.append(o) or sample["action"], bundle) as server:
        commands = [server.predict(message)["action"] for _ in sample["action"]]
    for key in ("proprio", "proprio_mask", "action_mask"):
        np.testing.assert_allclose(seen[0][key], sample[key], atol=1e-6, strict=True)
    return seen[0], np.array(commands)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"normalize_mode": None},
        {"normalize_mode": "z-score", "unify_action": True, "unify_state_map": [70, 3]},
        {
            "unify_action": True,
            "unify_action_map": [[0, 50], ["1-6", "0-5"]],
            "unify_state_map": [7, 8],
        },
        {"transforms": {"rotation": {"rotation_slice": [1, 4]}}, "normalize_mode": "z-score"},
        {"state_keys": [], "templated_prompt": True},
    ],
)
def test_the_server_needs_only_the_bundle(settings, tmp_path):
    made = record(tmp_path / "data", widths=(7, 2), codec="png")
    dataset = made.build(**settings)
    sample, expected = dataset[2], made.actions[0][2:10]
    if "transforms" in settings:  # The shortest rotation vector stands for each.
        expected = dataset.denormalize_action(sample["action"]).numpy()
    save_bundle(dataset, tmp_path / "run/checkpoint")
    shutil.rmtree(made.root)
    message = obs(made.states[0][2].tolist(), code(0, 2), prompt=" task 0\n")
    seen, commands = served(tmp_path / "run/checkpoint", sample, message)
    np.testing.assert_allclose(commands, expected, atol=1e-5)
    assert np.array_equal(seen["first_frame_image"][0], sample["video"][0])
    assert seen["prompt"] == sample["prompt"]
    assert load_bundle(tmp_path / "run/checkpoint").config["window_stride"] == 1


def test_more_than_three_cameras_go_by_their_names(tmp_path):
    made = record(tmp_path / "data", cameras=("a", "b", "c"), codec="png")
    dataset = made.build(multiview=True, camera_layout=["a", None, "b", "c"], tiling="vertical")
    images = {"head_camera": shot(0), "right_wrist_camera": shot(code(0, 0, 1))}
    message = {"images": images | {"c": shot(code(0, 0, 2))}, "state": made.states[0][0].tolist()}
    seen, _ = served(save_bundle(dataset, tmp_path), dataset[0], message)
    assert np.array_equal(seen["first_frame_image"][0], dataset[0]["video"][0])


def test_each_source_of_a_mixture(tmp_path):
    parts = {
        "narrow": record(tmp_path / "narrow", widths=(2, 4)),
        "wide": record(tmp_path / "wide", widths=(5, 3), seed=1),
    }
    sources = {name: made.config() for name, made in parts.items()}
    sources["video"] = parts["wide"].config(action_keys=[], state_keys=[])
    mixture = build_dataset({"type": "mixture", "datasets": sources, "action_dim_override": 24})
    save_bundle(mixture, tmp_path)
    with pytest.raises(DatasetError, match=r"--source.*narrow, wide\."):
        load_bundle(tmp_path)
    starts = {s["_dataset_name"]: s for s in mixture if not s["episode_index"] + s["start_frame"]}
    for name, made in parts.items():
        message = obs(made.states[0][0].tolist())
        _, commands = served(load_bundle(tmp_path, name.upper()), starts[name], message)
        np.testing.assert_allclose(commands, made.actions[0][:8], atol=1e-5)


class OneArm(LeRobotV3Reader):
    """In OpenWAM's manner: its hooks normalize, by a file for the left arm."""

    NEEDED_COLS, HEAD_CAMERA = ("action", "observation.state"), "head"
    STATS_FILENAME, STATS_DIM, DEFAULT_NORMALIZE_MODE = "arm.json", 10, "min-max"
    ACTION_DIM_MASK = LEFT_ARM_DIM_MASK

    def _action_20d(self, win):
        return single_arm_20d(
            np.stack(win["action"]), self._normalization_stats, self._normalize_mode
        )

    def _proprio_20d(self, win):
        return single_arm_20d(
            np.stack(win["observation.state"])[:1], self._normalization_stats, self._normalize_mode
        )


def test_roots_with_statistics_of_their_own_are_sources(tmp_path):
    roots = [record(tmp_path / name, widths=(10, 10)) for name in "ab"]
    for bound, made in zip((20, 30), roots, strict=True):
        statistics = {"min": [-bound] * 10, "max": [bound] * 10}
        (made.root / "meta/arm.json").write_text(json.dumps(statistics))
    dataset = OneArm.from_config(made.config(dataset_dir=[part.root for part in roots]))
    bundle = load_bundle(save_bundle(dataset, tmp_path), str(made.root))
    _, commands = served(
        bundle, dataset.datasets[1][0], obs([*made.states[0][0].tolist(), *[0] * 10])
    )
    np.testing.assert_allclose(commands, np.pad(made.actions[0][:8], [(0, 0), (0, 10)]), atol=1e-5)


def test_what_no_bundle_can_hold(recording, tmp_path):
    class Scaled(LeRobotReader):
        def denormalize_action(self, action):
            return 2 * super().denormalize_action(action)

    for dataset, message in [
        (Scaled.from_config(recording.config(normalize_mode=None)), "holds no code"),
        (recording.build() + recording.build(), "how ConcatDataset prepares"),
        (recording.config(action_keys=[], normalize_mode=None), "no actions"),
    ]:
        with pytest.raises(DatasetError, match=message):
            save_bundle(dataset, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_different_bundle_is_not_replaced_by_accident(recording, tmp_path):
    path = save_bundle(recording.config(), tmp_path / "run")
    saved = path.read_bytes()
    assert save_bundle(recording.config(frame_cache_gb=0), path.parent) == path
    with pytest.raises(DatasetError, match="overwrite=True"):
        save_bundle(recording.config(height=32), path.parent)
    assert path.read_bytes() == saved
    save_bundle(recording.config(height=32), path.parent, overwrite=True)
    assert load_bundle(path.parent).pipeline.layout.height == 32
    assert list(path.parent.iterdir()) == [path]


def test_another_camera_makes_a_different_bundle(tmp_path):
    made = record(tmp_path / "data", cameras=("head", "hand"))
    save_bundle(made.config(target_camera="head"), tmp_path)
    with pytest.raises(DatasetError, match="other statistics or settings"):
        save_bundle(made.config(target_camera="hand"), tmp_path)


def test_a_bundle_of_version_1():
    seen, action = [], np.zeros(80)
    action[[5, 6, 40]] = -1, 0, 0.5
    with PolicyServer(lambda o: seen.append(o) or action, DATA / "bundle-v1") as server:
        assert server.predict(obs([1, 15]))["action"] == [-2, 5, 3]
    assert seen[0]["proprio"][0, [0, 1]].tolist() == [-0.5, 0.5]
    assert seen[0]["first_frame_image"][0].size == (96, 64)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade openwam"),
        ('"sources"', '"source"', "not a bundle"),
        ('"sources"', "sources", "JSON"),
        ('"max": [2, 10, 4]', '"max": [2, 10]', "'max' has shape"),
        ('"max": [2, 10, 4]', '"max": [2, NaN, 4]', "finite"),
        ('"max": [4, 20]', '"most": [4, 20]', "state.statistics"),
        ("[5, 6, 40]", "[5, 5, 40]", "more than once"),
        ('"top": 0', '"top": 1', "outside the canvas"),
    ],
)
def test_a_damaged_bundle(old, new, message, tmp_path):
    text = (DATA / "bundle-v1/openwam_bundle.json").read_text()
    assert old in text
    (tmp_path / "openwam_bundle.json").write_text(text.replace(old, new))
    with pytest.raises(DatasetError, match=rf"openwam_bundle\.json.*{message}"):
        load_bundle(tmp_path)


def test_an_altered_bundle_is_refused_and_a_reformatted_one_is_not(recording, tmp_path):
    path = save_bundle(recording.build(), tmp_path)
    saved = load_bundle(tmp_path)
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document, sort_keys=True), "utf-8-sig")
    assert load_bundle(tmp_path) == saved
    [source] = document["sources"].values()
    source["pipeline"]["action"]["statistics"]["max"][0] += 1
    path.write_text(json.dumps(document))
    with pytest.raises(DatasetError, match=r"altered .* delete its `checksum`"):
        load_bundle(tmp_path)
    del document["checksum"]
    path.write_text(json.dumps(document))
    assert load_bundle(tmp_path) != saved


def test_choosing_the_episode_to_replay(tmp_path):
    hdf5_releases.robotwin(tmp_path, "lift_pot")
    made = hdf5_releases.robotwin(tmp_path, "open_door", lengths=(5, 9), seed=1)
    dataset = made.build(window_stride=4)
    assert [len(ReplayPolicy(dataset, name)) for name in (2, "open_door:1", "lift_pot/: 1")] == [
        6,
        8,
        19,
    ]
    for name, message in [
        (1, "fits 2 folders"),
        (7, "It has: 0, 1, 2"),
        ("x:1", "fits 0"),
        ("a", "number"),
    ]:
        with pytest.raises(DatasetError, match=message):
            ReplayPolicy(dataset, name)


def test_replay_tells_what_is_clipped_and_what_differs(tmp_path, caplog):
    made = record(tmp_path / "data", codec="png")
    with pytest.warns(DatasetWarning, match="Preprocessing clips"):
        policy = ReplayPolicy(made.config(normalize_mode="quantile"), 0)
    with PolicyServer(policy, policy.bundle) as server, caplog.at_level("INFO", "openwam"):
        server.predict(obs(made.states[0][0].tolist(), prompt="task 0"))
        server.predict(obs((made.states[0][1] + [0, 3]).tolist(), 2**24 - 1, prompt="task 9"))
    right, wrong = caplog.messages
    assert "head_camera equal, state off by 0 at most" in right and "prompt" not in right
    assert "head_camera 4 dB" in wrong and "dimension 1, prompt 'task 9' for 'task 0'" in wrong


@pytest.mark.parametrize("replays", [True, False])
def test_the_command_serves_until_interrupted(replays, recording, tmp_path):
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(recording.config()))
    (tmp_path / "mine.py").write_text("def load(bundle): return lambda _: [-1] * bundle.action_dim")
    save_bundle(tmp_path / "c.yaml", tmp_path / "run")
    arguments = "c.yaml height=32 --replay 1" if replays else "run --policy mine:load"
    command = [sys.executable, "-m", "openwam", "serve", *arguments.split(), "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if "ws://" in line).split()[-1]
            with bare_client(url) as ask:
                action = ask(obs())["action"]
                process.send_signal(signal.SIGINT)
                assert process.wait(20) == 0
        finally:
            process.kill()
    lowest = np.concatenate(list(recording.actions.values())).min(axis=0)
    np.testing.assert_allclose(action, recording.actions[1][0] if replays else lowest, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either --policy"),
        ("--policy a:b --replay 0", "either --policy"),
        ("height=2 --policy a:b", "as it was trained"),
        ("--policy my/policy.py", "module:factory"),
        ("--policy absent:load", "absent"),
        ("--policy json:absent", "absent"),
        ("--policy a:b --source other", "Unknown source"),
        ("--policy a:b --host 0.0.0.0", "needs a token"),
        ("--policy json:dumps --inference-mode fast", "Valid: sync, async"),
    ],
)
def test_a_mistake_is_one_line(openwam, arguments, message, monkeypatch):  # noqa: F811
    monkeypatch.delenv("OPENWAM_SERVE_TOKEN", raising=False)
    status, _ = openwam("serve", DATA / "bundle-v1", "--port", 0, *arguments.split())
    assert status.startswith("Error: ") and message in status and "\n" not in status
