"""What a policy client needs of a benchmark: states from the simulator, and commands back to it."""

import subprocess
import sys

import hdf5_releases
import numpy as np
import pytest
import releases
from scipy.spatial.transform import Rotation

from openwam.conventions import libero, robocasa365, robodojo, robotwin, vlabench


@pytest.mark.parametrize(
    ("convention", "release"),
    [
        (libero, releases.libero),
        (robocasa365, releases.robocasa365),
        (vlabench, releases.vlabench),
    ],
)
def test_an_action_becomes_the_recorded_command(convention, release, tmp_path):
    made = release(tmp_path, lengths=[20])
    command = convention.to_command(made.actions[0])
    np.testing.assert_allclose(command, made.native_actions[0], atol=1e-9)


@pytest.mark.parametrize(
    ("convention", "argument", "release"),
    [
        (robotwin, "wxyz", hdf5_releases.robotwin),
        (robodojo, "sim", hdf5_releases.robodojo),
        (robodojo, "real", lambda root, lengths: hdf5_releases.robodojo(root, variant="real")),
    ],
)
def test_two_arms_go_back_to_their_recorded_poses(convention, argument, release, tmp_path):
    made = release(tmp_path, lengths=[20])
    found = convention.to_command(made.states[0], argument).reshape(-1, 8)
    recorded = made.native_states[0].reshape(-1, 8)
    np.testing.assert_allclose(found[:, [0, 1, 2, 7]], recorded[:, [0, 1, 2, 7]], atol=1e-9)
    ours, theirs = (Rotation.from_quat(v[:, 3:7], scalar_first=True) for v in (found, recorded))
    assert ours.approx_equal(theirs, atol=1e-7).all()


def test_conventions_need_only_numpy():
    script = (
        "import sys\n"
        "from openwam.conventions import libero, robocasa365, robodojo, robotwin, vlabench\n"
        "print({'torch', 'av', 'pydantic', 'omegaconf', 'PIL', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
