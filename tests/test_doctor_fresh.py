"""A dataset that lerobot has just written raises no alarm."""

import numpy as np
import pytest
from diagnosis import alarms
from videos import SIZE, picture

LeRobotDataset = pytest.importorskip("lerobot.datasets.lerobot_dataset").LeRobotDataset


@pytest.mark.parametrize("camera", ["video", "image"])
def test_a_recording_that_was_resumed_once(tmp_path, monkeypatch, camera):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    shapes = {"action": (6,), "observation.state": (6,), "next.reward": (1,), "grid": (2, 3)}
    features = {name: {"dtype": "float32", "shape": s, "names": None} for name, s in shapes.items()}
    axes = ["height", "width", "channel"]
    features["observation.images.top"] = {"dtype": camera, "shape": (*SIZE, 3), "names": axes}
    root, rng = tmp_path / "data", np.random.default_rng(0)
    dataset = LeRobotDataset.create("test/fresh", 30, features, root, use_videos=camera == "video")
    for episode, length in enumerate((25, 41, 6, 30)):
        if episode == 3:
            dataset.finalize()
            dataset = LeRobotDataset.resume("test/fresh", root=root)
        for step in range(length):
            row = {name: rng.normal(90, 20, s).astype(np.float32) for name, s in shapes.items()}
            row |= {"observation.images.top": picture(step), "task": f"task {step // 20}"}
            dataset.add_frame(row | {"next.reward": np.zeros(1, np.float32)})
        dataset.save_episode()
    dataset.finalize()
    config = {"type": "lerobot", "dataset_dir": str(root)}
    assert alarms(root, deep=True) == alarms(config) == {}
