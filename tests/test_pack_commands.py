"""`openwam pack`, and the rules that `check` applies."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from piles import is_stable_on, obstacles, write_example, write_piles
from test_commands import openwam  # noqa: F401

from openwam.pack import check_folder
from openwam.pack.faults import _balances_on
from openwam.pack.precedence import precedences


@pytest.fixture
def pack(openwam):  # noqa: F811
    return lambda *arguments: openwam("pack", *arguments)


@pytest.mark.parametrize(("kind", "parent"), [("rand", "rand_3d"), ("PPSG", "gt_3d")])
def test_generate_check_and_show(pack, kind, parent):
    status, output = pack("generate", kind, "--dim", 3, "--train", 5, "--valid", 2)
    folders = [f"data/{parent}/pack-train-10-5-7-1-5/", f"data/{parent}/pack-valid-10-2-7-1-5/"]
    assert (status, output.split()) == (0, folders)
    status, output = pack("check", folders[0])
    assert status == 0 and "5 instances of 10 blocks in 3D, reference layout, width 7" in output
    status, output = pack("show", folders[1], 1)
    assert status == 0 and output.count("Block") == 10
    assert np.asarray(Image.open("pack-1.png")).std() > 10


def test_show_puts_blocks_where_they_lie(pack, tmp_path):
    status, output = pack("show", write_example(tmp_path / "example"), "--output", "a/b.png")
    assert status == 0 and "Block 1: 1x1 at (3, 0); above: 2; -x: 0; +x: wall" in output
    pile = np.asarray(Image.open("a/b.png"))[:640, :640].reshape(-1, 3)
    colors, areas = np.unique(pile[np.ptp(pile, axis=1) > 100], axis=0, return_counts=True)
    largest = np.argsort(-areas)[:3]
    assert areas[largest] / areas[largest[2]] == pytest.approx([6, 2, 1], rel=0.05)
    wide, tall, small = (
        np.argwhere((pile == color).all(axis=1).reshape(640, 640)).mean(axis=0)
        for color in colors[largest]
    )
    assert wide[1] < small[1] and tall[0] < small[0]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, ["--width", 3], "pos.txt, line 2: in instance 0, block 1 sticks out"),
        ({}, ["--height", 2], "pos.txt, line 3: in instance 1, block 1 sticks out"),
        ({"pos": {0: "-1 0 3 0 3 1"}}, [], "pos.txt, line 2: in instance 0, block 0 sticks out"),
        ({"pos": {1: "0 0 1 0 2 0"}}, [], "pos.txt, line 3: in instance 1, blocks 1 and 2 overlap"),
        ({"pos": {0: "0 0 3 0 3 2"}}, [], "pos.txt, line 2: in instance 0, block 2 lacks stable"),
        ({"pos": {1: "0 0 0 2 3 0"}}, [], "pos.txt, line 3: in instance 1, block 1 lacks stable"),
        ({"dep_move": {0: "0 " * 9}}, [], "dep_move.txt, line 2: by the positions of instance 0"),
        (
            {"dep_small": {3: "0 1 0 0 0 1 0 0 0"}},
            [],
            "line 5: by the positions of instance 1, the",
        ),
        (
            {"dep_large": {2: "0 1 " + "0 " * 7}},
            [],
            "block 0 does not obstruct block 1 in rotation",
        ),
        ({}, ["--arm-size", 2], "dep_small.txt, line 5"),
    ],
)
def test_check_names_each_kind_of_fault(pack, tmp_path, changes, options, message):
    assert pack("check", write_example(tmp_path / "sound"))[0] == 0
    status, output = pack("check", write_example(tmp_path / "faulty", **changes), *options)
    assert status.startswith("Error: Faults in") and message in output


def test_check_counts_lines_through_a_large_folder(tmp_path):
    row = [(1, 2)] * 100, [(x, 0) for x in range(100)]
    folder = write_piles(tmp_path, [row] * 15, 101, arm_size=3)
    lines = (folder / "dep_large.txt").read_text().splitlines()
    lines[29] = "1" + lines[29][1:]
    (folder / "dep_large.txt").write_text("\n".join(lines))
    report = check_folder(folder)
    assert report.fault_count == 1 and "dep_large.txt, line 30: " in report.faults[0]
    assert report.summary.endswith("arm size 3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "random"], "Did you mean 'rand'"),
        (["generate", "rand", "--target-width", 4], "only for ppsg"),
        (["check", "absent"], "not a folder"),
        (["check", "."], "blocks.txt is missing"),
        (["show", "example", 2], "instances 0 to 1"),
        (["show", "example", "--output", "example/pos.txt"], "must end in .png"),
    ],
)
def test_a_mistake_is_one_line(pack, tmp_path, arguments, message):
    write_example(tmp_path / "example")
    status, _ = pack(*arguments)
    assert status.startswith("Error: ") and message in status and "\n" not in status


def test_checking_imports_neither_torch_nor_numba(tmp_path):
    code = (
        "import sys, openwam.cli, openwam.pack as pack; pack.check_folder(sys.argv[1]);"
        "print({'torch', 'numba'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, write_example(tmp_path)]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (6,), (1, 4), (4, 1), (3, 3), (2, 4), (4, 3)])
def test_stability_on_every_pattern_of_support(shape):
    for bits in product([False, True], repeat=np.prod(shape)):
        supported = np.reshape(bits, shape)
        if supported.mean() <= 0.5:
            contacts = tuple((*cell, *(cell + 1)) for cell in np.argwhere(supported))
            assert _balances_on(shape, contacts) == is_stable_on(supported), supported


@given(seed=st.integers(0, 999), axes=st.sampled_from([2, 3]), width=st.sampled_from([5, 20]))
def test_precedences_of_floating_blocks_in_any_order(seed, axes, width):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, width * 3 // 4, (6, axes))
    low = rng.integers(0, width - sizes + 1)
    low[:, -1] = rng.permutation(6) * width
    move, small, large = obstacles(sizes, low, width)
    found = precedences(low[None], (low + sizes)[None], np.array([width]), 1)[0]
    assert np.array_equal(found, [move, *small, *large])
