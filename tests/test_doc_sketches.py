"""The examples that are fenced as `py`, each with stand-ins for what it leaves to the reader."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import omnisharing_files
import releases
import torch
from recordings import record
from serving import obs, running
from test_docs import PAGES, REPOSITORY, blocks

from openwam.deploy import PolicyServer, load_bundle, save_bundle

FACTORY, TEXTS = blocks(REPOSITORY / "docs/serving.md", "py")
[LIFECYCLE] = blocks(REPOSITORY / "docs/adapters.md", "py")
[EPISODE] = blocks(REPOSITORY / "docs/omnisharing.md", "py")
SIMULATOR = """
import types
import numpy as np
from openwam.benchmarks import robocasa365, robodojo, robotwin, vlabench

picture, commands = np.zeros((64, 64, 3), np.uint8), []
seen = {
    "agentview_image": picture,
    "robot0_eye_in_hand_image": picture,
    "robot0_eef_pos": np.zeros(3),
    "robot0_eef_quat": np.array([0.0, 0, 0, 1]),
    "robot0_gripper_qpos": np.array([0.02, -0.02]),
}
env = types.SimpleNamespace(
    reset=lambda: None,
    set_init_state=lambda state: seen,
    step=lambda command: (commands.append(command) or seen, 0, False, {}),
)
initial_states, task = [None], types.SimpleNamespace(language="open the drawer")
"""


def test_none_is_left_out():
    found = [code for page in PAGES for code in blocks(page, "py")]
    assert sorted(found) == sorted([FACTORY, TEXTS, LIFECYCLE, EPISODE])


def test_the_factory(recording, tmp_path):
    class MyModel:
        load = staticmethod(
            lambda path: SimpleNamespace(cuda=lambda: SimpleNamespace(eval=MyModel))
        )

        def sample_actions(self, observation):
            return torch.full((8, 3), float(torch.is_grad_enabled()))

    exec(FACTORY, names := {"MyModel": MyModel, "torch": torch})
    save_bundle(recording.build(normalize_mode=None), tmp_path)
    with PolicyServer(names["load"], tmp_path, is_factory=True) as server:
        assert server.predict(obs())["action"] == [0, 0, 0]
    assert torch.is_grad_enabled()


def test_the_text_cache_of_a_bundle(tmp_path):
    made, prompt = record(tmp_path, [3], version="v2.1"), "pick up the cup"
    (tmp_path / "meta/tasks.jsonl").write_text(f'{{"task_index": 0, "task": "{prompt}"}}')
    texts = {"text_embedding_cache_dir": REPOSITORY / "tests/data/text-v1", "context_len": 4}
    dataset = made.build(**texts)
    bundle = load_bundle(save_bundle(dataset, tmp_path))
    exec(TEXTS, names := {"bundle": bundle, "observation": {"prompt": prompt}})
    assert names["context"].equal(dataset[0]["context"]) and names["context_mask"].sum() == 3


def test_an_evaluation_from_a_simulators_environment(tmp_path):
    """CLIENT_PYTHON may name an older Python, set up as docs/adapters.md says."""
    save_bundle(releases.libero(tmp_path / "data").build(normalize_mode=None), tmp_path)
    forward_and_open = torch.tensor([0.5, 0, 0, 1, 0, 0, 0, 1, 0, 1]).expand(8, -1)
    with running(lambda _: forward_and_open, tmp_path) as server:
        example = LIFECYCLE.replace("8848", str(server.port))
        script = f"{SIMULATOR}{example}print(len(commands), *np.round(commands[-1], 3) + 0)"
        python = os.environ.get("CLIENT_PYTHON", sys.executable)
        done = subprocess.run(
            [python, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
    assert done.stdout == "600 0.5 0.0 0.0 0.0 0.0 0.0 -1.0\n", done.stderr


def test_reading_an_omnisharing_episode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = omnisharing_files.write_episode(
        Path(), name="episode_1203_213135_115_110092_glove.hdf5"
    )
    exec(EPISODE, names := {})
    assert (names["thumb"].shape, names["wrist"].shape) == ((24,), (24, 7))
    expected = written.stamps("RGB_Camera0")
    assert omnisharing_files.stamps_in(names["pictures"]) == [expected[0], expected[8]]
