"""Files that release 0.2.0 wrote. Those of the other formats are opened beside their own tests."""

import shutil
from pathlib import Path

import numpy as np
from conversions import made_up, windows
from diagnosis import alarms
from recordings import code, shown
from test_robot_video import build, rig

DATA = Path(__file__).parent / "data"


def test_dataset_stats_of_version_1(tmp_path):
    made = rig(tmp_path)
    dataset = build(made, pretrained_norm_stats=DATA / "dataset-stats-v1.json")
    rows = np.concatenate(list(made.actions.values()))
    expected = 2 * (rows[:8] - rows.min(0)) / np.ptp(rows, axis=0) - 1
    np.testing.assert_allclose(dataset[0]["action"], expected, atol=1e-6)


def test_converted_data_of_version_1(tmp_path):
    root = shutil.copytree(DATA / "converted-v1", tmp_path / "data")
    dataset = windows(root, normalize_mode=None)
    assert len(dataset) == 9 + 12 and alarms(root) == {}
    sample = dataset[9]
    assert (sample["prompt"], shown(sample)) == ("任务 1", [code(1, t) for t in range(0, 9, 2)])
    np.testing.assert_array_equal(sample["action"], made_up(1).columns["action"][:8])
