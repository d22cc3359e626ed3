"""Rotations, end-effector vectors and unify maps."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from scipy.spatial.transform import Rotation

from openwam.dataloader.utils import eef
from openwam.dataloader.utils.normalization import (
    ROT6D_DIMS_EEF20,
    apply_normalization,
    invert_normalization,
    pin_rot6d_identity,
)
from openwam.dataloader.utils.rotations import convert_rotation
from openwam.dataloader.utils.unify_action import (
    UNIFY_DIM,
    map_to_unify,
    parse_unify_spec,
    unmap_from_unify,
)

angles = st.tuples(
    *[st.one_of(st.floats(-np.pi, np.pi), st.sampled_from([0, np.pi / 2, -np.pi / 2, np.pi]))] * 3
)


def rot6d(rotation):
    matrix = rotation.as_matrix()
    return np.concatenate([matrix[..., 0], matrix[..., 1]], axis=-1)


SCIPY = {
    "axis_angle": (Rotation.as_rotvec, Rotation.from_rotvec),
    "quaternion": (
        lambda r: r.as_quat(scalar_first=True),
        lambda q: Rotation.from_quat(q, scalar_first=True),
    ),
    "rotation_6d": (
        rot6d,
        lambda v: Rotation.from_matrix(np.column_stack([v[:3], v[3:], np.cross(v[:3], v[3:])])),
    ),
    "euler_xyz": (lambda r: r.as_euler("XYZ"), lambda e: Rotation.from_euler("XYZ", e)),
    "euler_zyx": (lambda r: r.as_euler("ZYX"), lambda e: Rotation.from_euler("ZYX", e)),
}


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("target", SCIPY)
@given(source=st.sampled_from(list(SCIPY)), euler=angles, axes=st.sampled_from(["XYZ", "ZYX"]))
@example(source="quaternion", euler=(0.3, np.pi / 2, 0.7), axes="XYZ")
@example(source="quaternion", euler=(0.3, -np.pi / 2, 0.7), axes="ZYX")
def test_every_conversion_is_the_same_rotation(target, source, euler, axes):
    rotation = Rotation.from_euler(axes, euler)
    converted = convert_rotation(SCIPY[source][0](rotation), source, target)
    assert (SCIPY[target][1](converted) * rotation.inv()).magnitude() < 1e-6


@pytest.mark.parametrize("target", SCIPY)
def test_batches_give_scipys_canonical_values(target):
    rotations = Rotation.random(60, random_state=0)
    rotations = Rotation.from_quat(rotations.as_quat(canonical=True))
    converted = convert_rotation(rot6d(rotations).reshape(3, 20, 6), "rotation_6d", target)
    np.testing.assert_allclose(converted.reshape(60, -1), SCIPY[target][0](rotations), atol=1e-9)


def test_rot6d_from_a_model_is_orthonormalized():
    np.testing.assert_allclose(
        convert_rotation([0, 3.0, 0, -2, 5, 0], "rotation_6d", "axis_angle"), [0, 0, np.pi / 2]
    )


@given(left=angles, right=angles)
def test_end_effector_helpers(left, right):
    first, second = (Rotation.from_euler("xyz", euler) for euler in (left, right))
    np.testing.assert_allclose(eef.quat_xyzw_to_rot6d(first.as_quat()), rot6d(first), atol=1e-9)
    np.testing.assert_allclose(
        eef.quat_wxyz_to_rot6d(first.as_quat(scalar_first=True)), rot6d(first), atol=1e-9
    )
    found = eef.eef14_to_eef20([[1.0, 2, 3, *left, 4, 5, 6, *right]], [[0.25, 0.75]])
    np.testing.assert_allclose(
        found, [[1, 2, 3, *rot6d(first), 0.25, 4, 5, 6, *rot6d(second), 0.75]], atol=1e-9
    )


def test_a_single_arm_takes_the_left_half():
    found = eef.single_arm_20d(np.full((1, 10), 3.0), {"min": [0] * 10, "max": [4] * 10}, "min-max")
    assert found.tolist() == [[0.5] * 10 + [0] * 10]
    assert eef.LEFT_ARM_DIM_MASK.tolist() == [True] * 10 + [False] * 10


@pytest.mark.parametrize("mode", ["min-max", "quantile", "z-score"])
@given(values=st.lists(st.floats(-1, 1), min_size=20, max_size=20))
def test_normalization_inverts_and_leaves_pinned_dimensions_alone(mode, values):
    stats = {
        k: np.full(20, v)
        for k, v in {"min": -9, "q01": -2, "mean": 1, "std": 3, "q99": 4, "max": 5}.items()
    }
    pin_rot6d_identity(stats, ROT6D_DIMS_EEF20)
    scaled, pinned = apply_normalization(values, stats, mode), np.r_[3:9, 13:19]
    np.testing.assert_allclose(scaled[pinned], np.array(values)[pinned], atol=1e-12)
    np.testing.assert_allclose(invert_normalization(scaled, stats, mode), values, atol=1e-12)


def test_the_inverse_is_not_clipped_and_unknown_modes_are_errors():
    stats = {"min": [0], "max": [10]}
    assert apply_normalization([30.0], stats, "min-max") == [1]
    assert np.isnan(apply_normalization([np.inf], stats, "min-max"))
    assert invert_normalization([3.0], stats, "min-max") == [20]
    assert apply_normalization([30.0], None, "none") == [30]
    with pytest.raises(ValueError, match="Did you mean 'min-max'"):
        apply_normalization([0.0], stats, "minmax")


@pytest.mark.parametrize(
    ("spec", "slots"),
    [
        (["0-2", 31, "7"], [0, 1, 2, 31, 7]),
        ([" 78 - 79 "], [78, 79]),
        ([[2, 31], ["0-1", "4-5"]], [4, 5, 31]),
        ([[[0, "1-2"], ["8-9", 3]]], [8, 9, 3]),
    ],
)
def test_both_forms_of_unify_map(spec, slots):
    for form in (spec, OmegaConf.create(spec)):
        parsed = parse_unify_spec(form)
        assert (parsed.tolist(), parsed.dtype) == (slots, np.int64)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ([], "is a list"),
        ("0-9", "is a list"),
        (["a"], "neither"),
        ([-1], "neither"),
        ([True], "neither"),
        ([1.5], "neither"),
        (["5-3"], "backwards"),
        (["0-999999999"], "out of the range"),
        ([80], "out of the range"),
        (["0-3", 2], "slot 2 more than once"),
        ([[0, 1], 2], "mixes"),
        ([[0, 1, 2]], r"\[source, destination\]"),
        ([["0-2", "0-1"]], "3 dimensions to 2 slots"),
        ([[0, 1], [0, 2]], "dimension 0 twice"),
        ([[0, 1], [2, 2]], "skips dimension 1"),
    ],
)
def test_bad_unify_maps(spec, message):
    with pytest.raises(ValueError, match=message):
        parse_unify_spec(spec)


@given(slots=st.lists(st.integers(0, UNIFY_DIM - 1), min_size=1, unique=True))
def test_scatter_then_gather(slots):
    raw = np.arange(1, 2 * len(slots) + 1, dtype=np.float16).reshape(2, -1)
    index = parse_unify_spec([list(pair) for pair in enumerate(slots)][::-1])
    unified, mask = map_to_unify(raw, index)
    assert unified.dtype == raw.dtype
    assert np.flatnonzero(mask).tolist() == np.flatnonzero(unified[0]).tolist() == sorted(slots)
    assert [unified[1, slot] for slot in slots] == raw[1].tolist()
    np.testing.assert_array_equal(unmap_from_unify(unified, index), raw)
    with pytest.raises(ValueError, match="slots"):
        map_to_unify(raw[:, 1:], index)


def test_the_maths_and_the_command_line_import_no_torch():
    modules = [
        "cli",
        "dataloader.utils.eef",
        "dataloader.utils.unify_action",
        "dataloader.transforms.builder",
        "dataloader.transforms.multiview",
    ]
    program = (
        "".join(f"import openwam.{name}\n" for name in modules)
        + "import sys; print({'torch', 'av'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
