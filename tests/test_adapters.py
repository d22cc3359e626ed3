"""Recorded episodes, through adapter, socket, server and replay policy."""

import base64
import io
import json
import subprocess
import sys
from contextlib import contextmanager
from threading import Thread

import numpy as np
import pytest
import releases
from PIL import Image
from scipy.spatial.transform import Rotation
from serving import decibels, running
from simulators import SIMULATORS, command_error, footage
from test_benchmarks import RELEASES
from websockets.sync.server import serve

from openwam.benchmarks.libero import OpenWAMLiberoPolicy
from openwam.benchmarks.robotwin import ModelClient
from openwam.benchmarks.utils import ServerError
from openwam.benchmarks.utils.adapter import PolicyMismatchError
from openwam.deploy import ReplayPolicy, save_bundle

CANVAS = {"height": 384, "width": 320}


def replay(made, folder, settings, episode=1, release=None, **options):
    """The largest errors of the commands and of the state, and the least likeness of a picture."""
    dataset, seen = made.build(**{"unify_action": len(made.states[0][0]) != 14} | settings), []
    policy, (connect, step) = ReplayPolicy(dataset, episode), SIMULATORS[made.type]
    save_bundle(dataset, folder)
    frames, errors = footage(made, episode), []

    def watched(observation):
        seen.append(observation)
        return policy(observation)

    with (
        running(watched, folder, **options) as server,
        connect(port=server.port, release=release) as adapter,
    ):
        for _ in range(2):
            adapter.reset()
            for t in range(len(policy)):
                state, prompt = made.native_states[episode][t], made.prompts[episode]
                command = step(adapter, frames[t], state, prompt)
                errors.append(command_error(command, made.native_actions[episode][t]))
        with pytest.raises(ServerError, match=f"ends after {len(policy)} actions"):
            step(adapter, frames[t], state, prompt)

    assert len(policy) >= len(made.states[episode]) - 1
    samples = {s["start_frame"]: s for s in dataset if s["episode_index"] == episode}
    gaps, likeness = [], []
    for observation in (each for each in seen if each["step"] < len(policy)):
        sample = samples[observation["step"]]
        assert observation["prompt"] == sample["prompt"]
        assert observation["proprio"].dtype == sample["proprio"].dtype
        assert observation["proprio_mask"].equal(sample["proprio_mask"])
        assert observation["action_mask"][0].equal(sample["action_mask"][0])
        gaps.append((observation["proprio"] - sample["proprio"]).abs().max().item())
        likeness.append(decibels(observation["first_frame_image"][0], sample["video"][0]))
    return max(errors), max(gaps), min(likeness)


def check(figures):
    command, state, likeness = figures
    assert command < 1e-5 and state < 1e-5 and likeness > 38


@pytest.mark.parametrize("name", RELEASES)
def test_a_replayed_episode_gives_the_recorded_commands(name, tmp_path):
    check(replay(RELEASES[name](tmp_path / "data"), tmp_path, CANVAS))


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("robotwin-hdf5", {"quaternion_order": "xyzw"}, {"inference_mode": "async"}),
        ("robotwin-hdf5", {"multiview": False, "target_camera": "right_camera"}, {}),
        ("vlabench-native", {"opposite_grippers": True}, {"inference_horizon": 3}),
        ("vlabench-native", {"camera_layout": ["second_image", None, "image"]}, {}),
        ("libero-easywam", {"normalize_mode": "z-score", "unify_action": False}, {}),
    ],
)
def test_the_adapter_follows_the_training_settings(name, settings, options, tmp_path):
    check(replay(RELEASES[name](tmp_path / "data"), tmp_path, CANVAS | settings, **options))


STORED_RELEASES = {
    "libero-lerobot": "lerobot",
    "libero-easywam": "easywam",
    "robocasa365-native": "native",
    "vlabench-canonical": "canonical",
    "robotwin-lerobot": "joint",
    "robodojo-lerobot": "joint",
}


@pytest.mark.parametrize("name", STORED_RELEASES)
def test_a_policy_trained_on_a_releases_own_columns(name, tmp_path):
    made = RELEASES[name](tmp_path / "data")
    made.prompts = [prompt.removeprefix(releases.PREFIX) for prompt in made.prompts]
    settings = {"type": "lerobot", "camera_layout": list(made.cameras), "tiling": "horizontal"}
    check(replay(made, tmp_path, settings | {"width": 384}, release=STORED_RELEASES[name]))


@pytest.mark.parametrize("angle", [3.1, 3.2])
def test_liberos_stored_rotation_does_not_jump_at_half_a_turn(angle, tmp_path):
    made, seen = releases.libero(tmp_path, "lerobot"), []
    dataset = made.build(type="lerobot", camera_layout=[*made.cameras, None], normalize_mode=None)
    state = np.array([0, 0, 0, angle, 0, 0, 0, 0])
    with (
        running(lambda o: seen.append(o) or np.zeros(7), save_bundle(dataset, tmp_path)) as server,
        OpenWAMLiberoPolicy(port=server.port, release="lerobot") as adapter,
    ):
        SIMULATORS["libero"][1](adapter, footage(made, 0)[0], state, "task")
    np.testing.assert_allclose(seen[0]["proprio"][0], state, atol=1e-6)


def test_pictures_are_sent_only_when_the_policy_runs(tmp_path):
    policy, asked = ReplayPolicy(releases.libero(tmp_path).build(), 1), []

    def camera(name):
        asked.append(t)
        return np.zeros((8, 8, 3), np.uint8)

    with running(policy, policy.bundle) as server, OpenWAMLiberoPolicy(port=server.port) as adapter:
        for t in range(20):
            adapter.step(camera, "first" if t < 10 else "second", np.zeros(10))
    assert asked == [0, 0, 8, 8, 10, 10, 18, 18]


@pytest.mark.parametrize(
    ("kind", "adapter", "options", "message"),
    [
        ("robotwin", OpenWAMLiberoPolicy, {}, "trained on RoboTwin"),
        ("robotwin", ModelClient, {"action_type": "ee"}, "gives 'qpos'"),
        ("robotwin", ModelClient, {"release": "joint"}, "Leave `release` out"),
        ("lerobot", ModelClient, {}, "its `release`: joint"),
        ("lerobot", OpenWAMLiberoPolicy, {"release": "easywam"}, "not one of LIBERO"),
    ],
)
def test_a_policy_for_something_else_is_refused(kind, adapter, options, message, tmp_path):
    made = releases.two_arm_joints(tmp_path)
    policy = ReplayPolicy(made.build(type=kind, camera_layout=list(made.cameras)), 0)
    with (
        running(policy, policy.bundle) as server,
        adapter(port=server.port, **options) as client,
        pytest.raises(PolicyMismatchError, match=message),
    ):
        client.reset()
        client.act({}, "Lift.")


@contextmanager
def openwam_server(received):
    """It describes no policy, and answers each observation with its own state."""

    def converse(socket):
        for message in map(json.loads, socket):
            if message["type"] == "obs":
                received.append(message)
            kind = {"obs": "action", "reset": "reset_ack", "ping": "pong"}[message["type"]]
            reply = {"type": kind, "representation": "eef", "action": message.get("state")}
            socket.send(json.dumps(reply))

    with serve(converse, "127.0.0.1", 0) as server:
        Thread(target=server.serve_forever).start()
        yield server.socket.getsockname()[1]


@pytest.mark.parametrize(
    ("name", "head_size"), [("robotwin-hdf5", (96, 64)), ("vlabench-native", (320, 256))]
)
def test_openwams_own_server_gets_its_own_conventions(name, head_size, tmp_path):
    made, received = RELEASES[name](tmp_path), []
    (connect, step), state = SIMULATORS[made.type], made.native_states[0][0]
    with openwam_server(received) as port, connect(port=port) as adapter:
        for _ in range(2):
            step(adapter, footage(made, 0)[0], state, made.prompts[0])
    sent = received[1]
    assert sent.keys() == {"type", "images", "prompt", "state"}
    assert sent["prompt"] == made.prompts[0]
    assert Image.open(io.BytesIO(base64.b64decode(sent["images"]["head_camera"]))).size == head_size
    if made.type == "vlabench":
        assert sent["state"][9] == state[6]
    else:
        w_last = releases.columns6(Rotation.from_quat([state[3:7]]))[0]
        np.testing.assert_allclose(sent["state"][3:9], w_last, atol=1e-9)


def test_clients_import_only_numpy_pillow_and_websockets():
    script = f"""
import sys
before = set(sys.modules)
import {", ".join(f"openwam.benchmarks.{name}" for name in SIMULATORS)}
files = {{name: getattr(sys.modules[name], "__file__", "") for name in set(sys.modules) - before}}
print(*{{name.split(".")[0] for name, file in files.items() if "site-packages" in str(file)}})
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert set(printed.split()) - {"openwam", "defusedxml"} == {"numpy", "PIL", "websockets"}
