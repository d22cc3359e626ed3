"""Every release of every benchmark, against values worked out with SciPy."""

from functools import partial

import hdf5_releases
import numpy as np
import pytest
import releases
from recordings import code, shown
from releases import TILES

RELEASES = {
    "libero-openwam": releases.libero,
    "libero-lerobot": partial(releases.libero, release="lerobot"),
    "libero-easywam": partial(releases.libero, release="easywam"),
    "robocasa365-openwam": releases.robocasa365,
    "robocasa365-native": partial(releases.robocasa365, release="native"),
    "vlabench-native": releases.vlabench,
    "vlabench-canonical": partial(releases.vlabench, release="canonical"),
    "robotwin-hdf5": hdf5_releases.robotwin,
    "robotwin-lerobot": releases.two_arm_joints,
    "robodojo-sim": hdf5_releases.robodojo,
    "robodojo-real": partial(hdf5_releases.robodojo, variant="real"),
    "robodojo-lerobot": partial(releases.two_arm_joints, benchmark="robodojo"),
}
LAST_STEP_HAS_AN_ACTION = ("libero", "vlabench")


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", RELEASES)
def test_every_window(name, tmp_path):
    made = RELEASES[name](tmp_path / "data")
    dataset, unused = made.build(normalize_mode=None), made.type not in LAST_STEP_HAS_AN_ACTION
    starts = [(e, t) for e, rows in enumerate(made.states) for t in range(len(rows) - unused)]
    assert len(dataset) == len(starts)
    for index, (episode, start) in enumerate(starts):
        sample, length = dataset[index], len(made.states[episode])
        actions = made.actions[episode][: length - unused][start : start + 8]
        assert (sample["episode_index"], sample["start_frame"]) == (episode, start)
        assert sample["prompt"] == made.prompts[episode]
        assert sample["action_mask"].all(1).tolist() == [k < len(actions) for k in range(8)]
        close(sample["action"][: len(actions)], actions)
        close(sample["proprio"][0], made.states[episode][start])
        steps = [min(start + offset, length - 1) for offset in range(0, 9, 2)]
        for place in range(len(made.cameras)):
            assert shown(sample, TILES[place]) == [code(episode, step, place) for step in steps]
