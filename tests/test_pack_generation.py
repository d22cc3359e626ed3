"""Generated instances against the rules worked out cell by cell."""

import json
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from piles import is_stable, obstacles, read_piles, repacks_perfectly, write_piles

from openwam import DatasetError, DatasetWarning
from openwam.pack import PACKDataset, PackFolder, check_folder, create_dataset, create_dataset_gt

SEEDS, AXES = st.integers(0, 2**32 - 1), st.sampled_from([2, 3])
DEFAULTS = {
    "blocks_num": 10,
    "train_size": 4,
    "valid_size": 0,
    "obj_dim": 2,
    "initial_container_width": 7,
    "initial_container_height": 50,
    "arm_size": 1,
    "size_range": [1, 5],
    "seed": 0,
}


def rand(root, **changes):
    return create_dataset(**DEFAULTS | changes, root=root)


def ppsg(root, **changes):
    target = {"target_container_width": 5, "target_container_height": 50, "input_type": "bot"}
    return create_dataset_gt(**DEFAULTS | target | changes, root=root)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.txt")}


def assert_sound(folder, axes, width, height, arm_size=1, size_range=(1, 5)):
    piles = read_piles(folder, axes)
    for sizes, positions in piles:
        assert is_stable(sizes, positions, width)
        assert (positions + sizes)[:, -1].max() <= height
        assert size_range[0] <= sizes.min() <= sizes.max() < size_range[1]
    expected = write_piles(Path(folder, "expected"), piles, width, arm_size)
    for path in expected.iterdir():
        assert np.array_equal(np.loadtxt(path), np.loadtxt(Path(folder, path.name))), path.name
    return piles


def assert_within_reach(sizes, positions, width, arm_size=1):
    for left in range(len(sizes), 0, -1):
        move, small, large = obstacles(sizes[:left], positions[:left], width, arm_size)
        assert not move[:, -1].any()
        assert not (small[..., -1].any(axis=1) & large[..., -1].any(axis=1)).any()


@given(
    seed=SEEDS,
    axes=AXES,
    blocks=st.integers(1, 12),
    width=st.sampled_from([5, 6, 7, 9, 30]),
    height=st.sampled_from([30, 90]),
    arm_size=st.integers(1, 3),
    size_range=st.sampled_from([(1, 2), (1, 4), (1, 5), (2, 5), (1, 6), (1, 8)]),
)
def test_rand_is_stable_and_free_of_overlap(
    tmp_path_factory, seed, axes, blocks, width, height, arm_size, size_range
):
    arm_size, root = arm_size if axes == 2 else 1, tmp_path_factory.mktemp("rand")
    folder, _ = create_dataset(
        blocks, 3, 0, axes, width, height, arm_size, size_range, seed, root=root
    )
    assert_sound(folder, axes, width, height, arm_size, size_range)
    assert check_folder(folder, "reference").faults == []


@settings(max_examples=30)
@given(
    seed=SEEDS,
    axes=AXES,
    blocks=st.integers(5, 8),
    target=st.integers(3, 5),
    width=st.integers(7, 9),
    arm_size=st.integers(1, 2),
)
def test_ppsg_is_stable_within_reach_and_repacks_perfectly(
    tmp_path_factory, seed, axes, blocks, target, width, arm_size
):
    arm_size, root = arm_size if axes == 2 else 1, tmp_path_factory.mktemp("ppsg")
    folder, _ = create_dataset_gt(
        blocks, 2, 0, axes, target, 50, width, 50, "bot", arm_size, [1, 5], seed, root=root
    )
    for sizes, positions in assert_sound(folder, axes, width, 50, arm_size):
        assert_within_reach(sizes, positions, width, arm_size)
        assert repacks_perfectly(sizes, target)


@pytest.mark.parametrize("axes", [2, 3])
def test_ppsg_with_the_trainers_settings(tmp_path, axes):
    folder, _ = ppsg(tmp_path, obj_dim=axes, train_size=6)
    assert all(repacks_perfectly(sizes, 5) for sizes, _ in assert_sound(folder, axes, 7, 50))
    assert np.loadtxt(f"{folder}container.txt").sum(axis=1).tolist() == [5] * 6


@pytest.mark.parametrize(
    "changes",
    [
        {"obj_dim": 3, "blocks_num": 24},
        {"size_range": [2, 5], "blocks_num": 6},
        {"size_range": [3, 5], "target_container_width": 7, "initial_container_width": 9},
        {"initial_container_height": 12},
    ],
)
def test_ppsg_ends_where_plain_retrying_would_not(tmp_path, changes):
    given = DEFAULTS | {"target_container_width": 5} | changes
    axes, width = given["obj_dim"], given["initial_container_width"]
    height, floor = given["initial_container_height"], given["target_container_width"] ** (axes - 1)
    folder, _ = ppsg(tmp_path, **changes)
    for sizes, positions in assert_sound(folder, axes, width, height, 1, given["size_range"]):
        assert_within_reach(sizes, positions, width)
        assert sizes.prod(axis=1).sum() % floor == 0


def test_the_target_height_caps_the_packing(tmp_path):
    folder, _ = ppsg(tmp_path, target_container_height=9, train_size=40)
    assert max(sizes.prod(axis=1).sum() for sizes, _ in read_piles(folder, 2)) == 5 * 9


def test_simple_needs_no_free_sides(tmp_path):
    narrow = {"initial_container_width": 4, "target_container_width": 4}
    folder, _ = ppsg(tmp_path, input_type="simple", train_size=20, **narrow)
    assert any((sizes[:, 0] == 4).any() for sizes, _ in assert_sound(folder, 2, 4, 50))


@pytest.mark.parametrize("create", [rand, ppsg])
def test_a_width_of_zero_draws_one_for_each_instance(tmp_path, create):
    folder, _ = create(tmp_path, initial_container_width=0, train_size=200)
    assert check_folder(folder).faults == []
    extents = {(sizes + positions)[:, 0].max() for sizes, positions in read_piles(folder, 2)}
    assert max(extents) == 10 and min(extents) <= 5


@pytest.mark.parametrize(("create", "kind", "count"), [(rand, "rand", 5000), (ppsg, "gt", 400)])
def test_the_files_depend_on_the_seed_alone(tmp_path, create, kind, count):
    runs = [
        create(tmp_path / str(run), train_size=count, valid_size=70, workers=workers, seed=seed)
        for run, (workers, seed) in enumerate([(1, 0), (3, 0), (3, 1)])
    ]
    assert runs[0] == (
        f"{tmp_path}/0/{kind}_2d/pack-train-10-{count}-7-1-5/",
        f"{tmp_path}/0/{kind}_2d/pack-valid-10-70-7-1-5/",
    )
    one, same, other = (list(map(contents, folders)) for folders in runs)
    assert len(one[0]) == 6 and one == same and one[0]["pos.txt"] != other[0]["pos.txt"]
    lines = [line for split in one for line in split["blocks.txt"].splitlines()[::2]]
    assert len(set(lines)) == count + 70


def test_a_ppsg_seed_means_the_same_in_every_release(tmp_path):
    folder, _ = ppsg(tmp_path, train_size=1, obj_dim=3)
    assert (
        contents(folder)["pos.txt"]
        == b"0 0 0 0 4 5 4 5 5 0 0 1 2 3 0 0 1 0 4 1 0 0 0 0 0 0 0 1 0 4\n"
    )


@pytest.mark.parametrize("axes", [2, 3])
def test_the_documents_layout_on_request(tmp_path, axes):
    layouts = ["reference", "document"]
    folders = [rand(tmp_path / name, obj_dim=axes, layout=name)[0] for name in layouts]
    expected = write_piles(tmp_path / "expected", read_piles(folders[0], axes), 7, 1, "document")
    assert contents(expected).items() <= contents(folders[1]).items()
    assert [PackFolder(folder).layout for folder in folders] == layouts
    assert len({PACKDataset(folder, input_type="mul").fingerprint for folder in folders}) == 1


def test_an_interrupted_run_leaves_nothing_and_can_be_repeated(tmp_path, monkeypatch):
    generate = import_module("openwam.pack.generate")
    file_texts, calls = generate.file_texts, iter(range(99))

    def fail_in_the_validation_split(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return file_texts(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(generate, "file_texts", fail_in_the_validation_split)
        rand(tmp_path, valid_size=2000, workers=1)
    left = [path.name for path in (tmp_path / "rand_2d").iterdir() if path.is_dir()]
    assert left == ["pack-train-10-4-7-1-5"]
    resumed, fresh = (rand(root, valid_size=2000)[1] for root in (tmp_path, tmp_path / "fresh"))
    assert contents(resumed) == contents(fresh)


def test_a_killed_run_leaves_no_dataset_and_the_next_clears_up(tmp_path):
    command = [sys.executable, "-m", "openwam", "pack", "generate", "rand", "--train", "1000000"]
    with subprocess.Popen([*command, "--root", tmp_path], stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not any(p.stat().st_size for p in tmp_path.rglob("pos.txt")):
            time.sleep(0.02)
        run.kill()
    assert list(tmp_path.rglob("pos.txt"))
    with pytest.raises(DatasetError, match="no pack-train"):
        PACKDataset.from_config({"dataset_dir": tmp_path / "rand_2d"})
    folder, _ = rand(tmp_path)
    assert list(tmp_path.rglob("pos.txt")) == [Path(folder, "pos.txt")]


def test_a_folder_is_kept_only_if_it_is_what_was_asked_for(tmp_path):
    folder = Path(rand(tmp_path, seed=None, valid_size=2)[0])
    before, seed = contents(folder), json.loads((folder / "generated.json").read_text())
    seed = seed["settings"]["seed"]
    assert contents(rand(tmp_path / "again", seed=seed)[0]) == before
    rand(tmp_path, seed=None, valid_size=2)
    for key, value in {"seed": seed ^ 1, "arm_size": 2, "layout": "document"}.items():
        with pytest.raises(DatasetError, match=f"generated with `{key}`"):
            rand(tmp_path, **{"seed": seed, key: value})
    with pytest.raises(DatasetError, match="`train_size` 4, not 6"):  # They would overlap.
        rand(tmp_path, seed=seed, train_size=6, valid_size=2)
    (folder / "generated.json").unlink()
    with pytest.warns(DatasetWarning, match="Another program"):
        rand(tmp_path)
    assert contents(folder) == before
    (folder / "pos.txt").unlink()
    with pytest.raises(DatasetError, match=r"lacks pos.txt"):
        rand(tmp_path)


def test_version_1_of_the_record(tmp_path):
    record = Path(rand(tmp_path)[0], "generated.json")
    text = """{"version": 1, "settings": {"blocks_num": 10, "train_size": 4, "obj_dim": 2,
        "initial_container_width": 7, "initial_container_height": 50, "arm_size": 1,
        "size_range": [1, 5], "seed": 9, "layout": "reference"}}"""
    record.write_text(text)
    assert Path(rand(tmp_path, seed=9)[0]) == record.parent
    record.write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(DatasetError, match="later release"):
        rand(tmp_path, seed=9)


@pytest.mark.parametrize(
    ("create", "changes", "message"),
    [
        (rand, {"size_range": [3, 3]}, "exclusive"),
        (rand, {"size_range": [8, 10]}, "No block"),
        (rand, {"obj_dim": 4}, "`obj_dim`"),
        (rand, {"obj_dim": 3, "arm_size": 2}, "one column"),
        (rand, {"initial_container_width": -1}, "loaded but not generated"),
        (rand, {"blocks_num": 10**6}, "`blocks_num`"),
        (rand, {"workers": 0}, "`workers`"),
        (rand, {"initial_container_height": 1}, "hardly ever pile up"),
        (ppsg, {"blocks_num": 1}, "hardly ever cuts"),
        (ppsg, {"size_range": [2, 3]}, "hardly ever cuts"),
        (ppsg, {"input_type": "bots"}, "Did you mean 'bot'"),
    ],
)
def test_what_cannot_be_generated_is_refused(tmp_path, create, changes, message):
    with pytest.raises(DatasetError, match=message):
        create(tmp_path, **changes)
    assert not list(tmp_path.rglob("*.txt"))


def test_without_numba_only_generating_fails(tmp_path, monkeypatch):
    folder, _ = rand(tmp_path)
    monkeypatch.setitem(sys.modules, "numba", None)
    for module in ("batches", "ppsg", "compiled"):
        monkeypatch.delitem(sys.modules, f"openwam.pack.{module}")
    assert rand(tmp_path)[0] == folder
    with pytest.raises(DatasetError, match=r'pip install "\.\[pack\]"'):
        rand(tmp_path, train_size=5)
