"""The clients' conversions, against SciPy."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from releases import columns6, join
from scipy.spatial.transform import Rotation

from openwam.benchmarks.utils import action_conversion as convert

close = partial(np.testing.assert_allclose, atol=1e-8)
rotations = st.integers(0, 2**32).map(lambda seed: Rotation.random(3, np.random.default_rng(seed)))
XYZ, ONES = np.arange(9).reshape(3, 3) / 10, np.ones(3)


@given(rotations)
def test_rotations(rotation):
    rot6d, quaternion = columns6(rotation), rotation.as_quat(canonical=True)
    close(convert.quat_xyzw_to_rot6d(-quaternion), rot6d)
    close(convert.rot6d_to_quat_xyzw(2 * rot6d), quaternion)
    close(convert.quat_xyzw_to_axis_angle(-quaternion), rotation.as_rotvec())
    close(convert.rot6d_to_axis_angle(rot6d[0].tolist()), rotation.as_rotvec()[0])
    close(convert.rot6d_to_euler_xyz(rot6d), rotation.as_euler("xyz"))


@pytest.mark.parametrize("order", ["wxyz", "xyzw"])
@given(rotations, rotations)
def test_robotwin(order, left, right):
    poses = [
        join(XYZ, r.as_quat(canonical=True, scalar_first=order == "wxyz")) for r in (left, right)
    ]
    state = convert.robotwin_endpose_to_eef20d(*poses, ONES, 0 * ONES[:, None], order)
    close(state, join(XYZ, columns6(left), ONES, XYZ, columns6(right), 0 * ONES))
    close(convert.eef20d_to_ee16d(state, order), join(poses[0], ONES, poses[1], 0 * ONES))


@given(rotations)
def test_libero_and_robocasa(rotation):
    fingers, arm = [[0, 0], [0.02, -0.02], [0.06, -0.06]], join(XYZ, columns6(rotation))
    close(convert.libero_obs_to_eef10(XYZ, rotation.as_quat(), fingers), join(arm, [-1, 0, 1]))
    state = convert.robocasa_state_to_eef10(XYZ, rotation.as_quat(), fingers)
    close(state, join(arm, [-1, -0.2, 1]))
    command = join(XYZ, rotation.as_rotvec(), -2 * ONES)
    close(convert.native_eef10_to_libero7d(join(arm, 2 * ONES), clip=False), command)
    close(convert.native_eef10_to_libero7d(join(arm, 2 * ONES)), command.clip(-1, 1))


def test_grippers_and_switches():
    close(convert.libero_gripper_qpos_to_cmd([0, 0.06, 0.09]), [-1, 0.5, 1])
    close(convert.rc365_gripper_width_to_cmd(0.075), 0.5)
    close(convert.libero_open_scale_to_gripper_cmd([-2, 0.25]), [1, -0.25])
    action = [*[0.4] * 11, 0.5]
    close(convert.binarize_robocasa_action12(action), [*[0.4] * 6, -1, *[0.4] * 4, 1])


@given(rotations)
def test_a_pose_as_a_step_of_robocasas_controller(now):
    goal = Rotation.from_rotvec([0.1, -0.2, 0.9]) * now
    action = join(XYZ + np.array([0.01, 0, -0.1]), columns6(goal), ONES)
    step = partial(
        convert.eef10_to_robocasa12d, action, XYZ, columns6(now), pos_scale=0.05, rot_scale=0.5
    )
    close(step(), [[0.2, 0, -1, 0.2, -0.4, 1, -1, 0, 0, 0, 0, -1]] * 3)
    unclipped = step(clip=False, base_motion=[1, 2, 3, 4], control_mode=1)
    close(unclipped, [[0.2, 0, -2, 0.2, -0.4, 1.8, -1, 1, 2, 3, 4, 1]] * 3)


@given(rotations)
def test_vlabench(rotation):
    base, closed = np.array([0, -0.4, 0.78]), np.array([0, 0.5, 1])
    observed = join(XYZ + base, rotation.as_quat(scalar_first=True), closed)
    state = convert.vlabench_obs_to_eef10(observed, base)
    close(state, join(XYZ, columns6(rotation), 1 - closed))
    close(convert.vlabench_obs_to_eef10(observed, base, opposite_grippers=True)[:, 9], closed)
    expected = join(XYZ + base, rotation.as_euler("xyz"), [[0.04, 0.04], [0.04, 0.04], [0, 0]])
    close(join(*convert.eef10_to_vlabench_ee(state, base)), expected)
