"""Reading PACK folders, their tensors, and stepping through them."""

import pickle
import random
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from piles import EXAMPLE, write_example, write_piles
from torch.utils.data import ConcatDataset, DataLoader, Subset

from openwam import DatasetError
from openwam.dataloader import PACKDataset, build_dataloader, build_dataset
from openwam.errors import DataError
from openwam.pack import PackFolder, initial_mask, text, update_dynamic, update_mask
from openwam.pack.settings import InputType, PackSettings

TOWER = [(2, 3, 1), (1, 2, 4), (2, 2, 2)], [(0, 0, 0), (2, 0, 0), (0, 1, 1)]
ROW = [(1, 1, 2), (2, 1, 3), (1, 3, 1)], [(0, 0, 0), (1, 0, 0), (3, 0, 0)]


@pytest.fixture
def example(tmp_path):
    return write_example(tmp_path / "example")


def assert_same(found, expected):
    torch.testing.assert_close(list(found), list(expected), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["blocks.txt", "block.txt"])
def test_the_documents_example(example, name):
    (example / "blocks.txt").rename(example / name)
    dataset = PACKDataset(example, 3, 2, 0, "bot", "diff", True, 4)
    static, dynamic, decoder_static, decoder_dynamic = dataset[0]
    assert static.tolist() == [[0, 1, 2, 0, 1, 2], [3, 1, 1, 2, 1, 2], [2, 1, 2, 3, 1, 1]]
    assert dynamic.tolist() == [
        *([0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 1, 0, 0, 1, 0]),
        *([0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0]),
        *([0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0], [0, 0, 0, 1, 0, 1]),
    ]
    assert (decoder_static.tolist(), decoder_dynamic.tolist()) == ([[0]] * 2, [[0]] * 3)
    assert dataset.instances.sizes[1].tolist() == [[1, 2], [2, 3], [1, 2]]
    assert dataset.instances.positions[1].tolist() == [[0, 0], [1, 0], [3, 0]]


def test_both_layouts_give_the_same_dataset(tmp_path):
    layouts = ["reference", "document"]
    folders = [write_piles(tmp_path / name, [TOWER, ROW], 4, layout=name) for name in layouts]
    assert [PackFolder(folder).layout for folder in folders] == layouts
    one, other = map(PACKDataset, folders)
    assert_same(one[:], other[:])
    assert_same(PACKDataset(folders[0], mix_data_file=folders[1])[:], one[[0, 0]])
    assert one.fingerprint == other.fingerprint
    with pytest.raises(DatasetError, match=r"blocks.txt, line 2 fits only the document"):
        PACKDataset(folders[1], layout="reference")


@pytest.mark.parametrize("layout", ["reference", "document"])
def test_positions_tell_the_layout_where_sizes_cannot(tmp_path, layout):
    squares = [(2, 2)] * 3, [(0, 0), (2, 0), (0, 2)]
    folder = PackFolder(write_piles(tmp_path, [squares], 5, layout=layout))
    assert folder.layout == layout
    assert np.argwhere(folder.instances.precedences()[0, 0]).tolist() == [[2, 0]]


def test_a_layout_that_cannot_be_told_is_asked_for(tmp_path):
    squares = [(2, 2)] * 2, [(0, 0), (0, 2)]
    folder = write_piles(tmp_path / "pack-train-2-1--1-2-3", [squares], 4)
    with pytest.raises(DatasetError, match="Set `layout`"):
        PACKDataset(folder)
    moves = [PACKDataset(folder, layout=name)[0][1][:2, :2] for name in ("reference", "document")]
    assert [move.tolist() for move in moves] == [[[0, 0], [1, 0]], [[0, 1], [0, 0]]]
    single = write_piles(tmp_path / "single", [([(2, 1)], [(0, 0)])], 4)
    assert PACKDataset(single)[0][0].tolist() == [[0, 0], [2, 1], [1, 2]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pos": {1: "0 0 1 0 3"}}, "pos.txt, line 3 has 5 values, but line 2 has 6"),
        ({"pos": ["0 0 1 0"] * 2}, "pos.txt, line 2 has 4 values, but 3 blocks in 2D need 6"),
        ({"dep_move": ["0 0 0 0"] * 2}, "dep_move.txt, line 2 has 4 values.* need 9"),
        ({"pos": {1: "0 0 1 O 3 0"}}, "pos.txt has 'O' on line 3"),
        ({"pos": {1: "0 0 1.5 0 3 0"}}, "pos.txt has '1.5' on line 3"),
        ({"pos": {0: "0 0 nan 0 3 0"}}, "pos.txt has 'nan' on line 2"),
        ({"pos": {0: "0 0 65539 0 3 1"}}, "pos.txt has '65539' on line 2"),
        ({"pos": {0: "0,0,3,0,3,1"}}, "line 2.*spaces between"),
        ({"pos": {0: "0 " * 2**21}}, "pos.txt, line 2 is over the limit"),
        ({"pos": []}, "pos.txt has no numbers"),
        ({"blocks": {2: "0 2 2 3 1 2"}}, "blocks.txt has '0' on line 4"),
        ({"blocks": {3: "2 1 3 2 2 2"}}, "blocks.txt, line 5 is not rotation 1 .* on line 4"),
        ({"dep_small": {3: "1 1 0 0 0 2 0 0 0"}}, "dep_small.txt has '2' on line 5"),
        ({"dep_large": {3: ""}}, "dep_large.txt, line 4 is the last of 3 rows.* need 4"),
        ({"pos": EXAMPLE["pos.txt"] * 2}, "pos.txt, line 5 is the last of 4 rows.* need 2"),
        ({"dep_move": {0: "0 0 0 0 0 1 0 0 0"}}, "dep_move.txt, line 2.*Transpose"),
    ],
)
def test_damage_is_reported_with_file_and_line(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        PACKDataset(write_example(tmp_path, **changes))


TABLES = st.tuples(st.integers(1, 5), st.sampled_from([1, 9, 300])).flatmap(
    lambda shape: st.lists(
        st.lists(st.integers(0, shape[1]), min_size=shape[0], max_size=shape[0]), min_size=1
    )
)


@given(
    table=TABLES,
    number=st.sampled_from(["%d", "%d.0", "%.18e"]),
    gap=st.sampled_from([" ", " ", "\t", "  "]),
    end=st.sampled_from(["\n", "\n", "\r\n", "\r", " \n", "\n\n", " # é\n"]),
    start=st.sampled_from(["", "\ufeff"]),
    last_end=st.booleans(),
)
def test_a_table_however_it_is_typed(tmp_path_factory, table, number, gap, end, start, last_end):
    path = tmp_path_factory.getbasetemp() / "table.txt"
    lines = [gap.join(number % value for value in row) for row in table]
    path.write_bytes((start + end.join(lines) + end * last_end).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_CHUNK", 24)
        assert text.read_table(str(path), 0, 300, np.copy)[0].tolist() == table


@given(place=st.integers(0, 35), character=st.sampled_from("x/:,2 \0é"))
def test_no_changed_character_passes_for_a_precedence(tmp_path_factory, place, character):
    clean = "0.0 1.0 0.0\n" * 3
    path = tmp_path_factory.getbasetemp() / "damaged.txt"
    path.write_text(clean[:place] + character + clean[place + 1 :], encoding="utf-8")
    try:
        table, _ = text.read_table(str(path), 0, 1, np.copy)
    except DataError as error:
        assert f"line {place // 12 + 1}" in str(error)
    else:
        assert character == " " and np.array_equal(table, np.loadtxt(path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input_type": "bots"}, "Did you mean 'bot'"),
        ({"heightmap_type": "dif"}, "Did you mean 'diff'"),
        ({"input_type": "mul"}, "container.txt is missing"),
        ({"blocks_num": 10}, "`blocks_num` is 10, but .* has 3"),
        ({"num_samples": 1}, "`num_samples` is 1, but .* has 2"),
        ({"unit": 0}, "`unit`"),
        ({"height": 3}, "Unknown key 'height'"),
        ({"dataset_dir": None}, "`dataset_dir` must be"),
        ({"dataset_dir": "absent"}, "not a folder"),
        ({"split": "val"}, "no validation split"),
        ({"split": "test"}, "Unknown split"),
    ],
)
def test_a_bad_setting(example, settings, message):
    with pytest.raises(DatasetError, match=message):
        build_dataset({"type": "pack", "dataset_dir": example} | settings)


def test_a_split_never_gets_the_other_ones_instances(tmp_path):
    train = write_piles(tmp_path / "pack-train-3-2-4-1-5", [TOWER, ROW], 4)

    def length(folder, split, **settings):
        return len(build_dataset({"type": "pack", "dataset_dir": folder} | settings, split))

    with pytest.raises(DatasetError, match="no pack-valid"):
        length(train, "val")
    valid = write_piles(tmp_path / "pack-valid-3-1-4-1-5", [ROW], 4)
    assert [length(folder, "train") for folder in (tmp_path, train)] == [2, 2]
    assert [length(folder, "val") for folder in (tmp_path, train, valid)] == [1, 1, 1]
    assert length(train, "valid", mix_data_file=train) == 1
    with pytest.raises(DatasetError, match="holds validation data"):
        length(valid, None)
    write_piles(tmp_path / "pack-valid-3-3-5-1-5", [ROW] * 3, 5)
    assert length(train, "val") == 1
    with pytest.raises(DatasetError, match="several valid folders"):
        length(tmp_path, "val")
    with pytest.raises(DatasetError, match="Give one of its folders: pack-train"):
        PACKDataset(tmp_path)
    with pytest.raises(DatasetError, match="same size"):
        PACKDataset(train, mix_data_file=valid)


def test_links_out_of_the_folder_need_permission(example, tmp_path):
    (example / "pos.txt").rename(tmp_path / "pos.txt")
    (example / "pos.txt").symlink_to(tmp_path / "pos.txt")
    with pytest.raises(DatasetError, match="outside the dataset"):
        PACKDataset(example)
    assert len(PACKDataset(example, follow_links=True)) == 2


def test_loading_leaves_the_global_generators_alone(example):
    def states():
        return (
            random.getstate(),
            pickle.dumps(np.random.get_state()),
            torch.get_rng_state().tolist(),
        )

    before = states()
    PACKDataset(example, 3, 2, 12345)[0]
    assert states() == before


def test_a_unit_is_applied_exactly(tmp_path):
    folder = write_piles(tmp_path, [([(25, 26)], [(0, 0)])], 30)
    static, *_, heights = PACKDataset(folder, unit=0.28, container_width=25)[0]
    assert static[1:, 0].tolist() == [7, 8] and heights.shape == (6, 1)


@pytest.mark.parametrize("allow_rot", [True, False])
@pytest.mark.parametrize("input_type", get_args(InputType))
def test_unpacking_with_each_input_type(tmp_path, input_type, allow_rot):
    folder = write_piles(tmp_path, [TOWER], 4)
    (folder / "container.txt").write_text("0 1 1")
    static, dynamic, *_ = PACKDataset(folder, input_type=input_type, allow_rot=allow_rot)[:]
    whole = PACKDataset(folder, input_type=input_type)
    columns = 18 if allow_rot else 3
    assert_same([static, dynamic], [whole.static[..., :columns], whole.dynamic[..., :columns]])

    settings, before = (input_type, allow_rot), dynamic.clone()
    assert initial_mask(dynamic, static, *settings)[0, :3].tolist() == [0, 1, 1]
    top, ones = torch.tensor([columns - 1]), torch.ones(1, columns)
    after = update_dynamic(dynamic, static, top, *settings)
    selectable, remaining = update_mask(ones, after, static, top, *settings)
    assert selectable[0, :3].tolist() == [1, 1, 0]
    assert remaining[0].tolist() == [1, 1, 0] * (columns // 3)
    assert torch.equal(dynamic, before) and ones.all()
    with pytest.raises(DatasetError, match="does not fit"):
        update_dynamic(dynamic, static, top, input_type, not allow_rot)


@pytest.mark.parametrize("workers", [0, 1])
def test_every_way_to_a_batch_agrees(example, workers):
    dataset = pickle.loads(pickle.dumps(PACKDataset(example)))
    expected = [torch.stack(pair) for pair in zip(dataset[-1], dataset[0], strict=True)]
    assert_same(dataset.collate([dataset[1], dataset[0]]), expected)
    for source in (ConcatDataset([dataset]), Subset(dataset, [0, 1]), dataset):
        (batch,) = DataLoader(source, 2, sampler=[1, 0], num_workers=workers)
        assert_same(batch, expected)
    assert type(batch) is list and batch[2].requires_grad


def write_numbered(folder, count):
    """Instance i has a first block of height i + 1."""
    piles = [([(1, 1 + i), (2, 3), (1, 2)], [(0, 0), (1, 0), (3, 0)]) for i in range(count)]
    return write_piles(folder, piles, 4)


def numbers(batches):
    return [int(height) - 1 for static, *_ in batches for height in static[:, 2, 0]]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"on_error": "skip"}])
def test_build_dataloader_gives_each_instance_once_and_resumes(tmp_path, options):
    write_numbered(tmp_path / "pack-train-3-11-4-1-12", 11)
    dataset = build_dataset({"type": "pack", "dataset_dir": tmp_path})
    loader = build_dataloader(dataset, 4, **options)
    batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    order = numbers(batches)
    assert sorted(order) == list(range(11)) != order
    assert_same(map(torch.cat, zip(*batches, strict=True)), dataset[order])
    assert [tensor.requires_grad for tensor in batches[0]] == [False, False, True, True]

    resumed = build_dataloader(dataset, 3)
    resumed.load_state_dict(states[0])
    assert numbers(resumed) == order[4:]
    other = PACKDataset(next(tmp_path.iterdir()), no_precedence=True)
    with pytest.raises(DatasetError, match="dataset"):
        build_dataloader(other, 4).load_state_dict(states[0])


def test_a_subset_is_batched_alike_and_other_forms_are_refused(tmp_path):
    write_numbered(tmp_path / "pack-train-3-4-4-1-5", 4)
    config = {"type": "pack", "dataset_dir": tmp_path}
    dataset = build_dataset(config)
    assert numbers(build_dataloader(Subset(dataset, [3, 1]), 2, shuffle=False)) == [3, 1]
    with pytest.raises(DatasetError, match="makes its own batches"):
        build_dataloader(dataset, output="uint8")
    with pytest.raises(DatasetError, match="samples that are dicts"):
        build_dataset({"type": "mixture", "datasets": [config]})


def test_ranks_share_all_of_a_validation_split(tmp_path):
    write_numbered(tmp_path / "pack-valid-3-4-4-1-5", 4)
    dataset = build_dataset({"type": "pack", "dataset_dir": tmp_path}, "val")
    shares = [list(build_dataloader(dataset, rank=rank, world_size=3)) for rank in range(3)]
    assert [len(batches) for batches in shares] == [2, 2, 2]
    assert sorted(number for batches in shares for number in numbers(batches)) == [0, 1, 2, 3]


def test_a_subclass_keeps_its_own_samples(example):
    class Doubled(PACKDataset):
        def __getitem__(self, index):
            return tuple(2 * tensor for tensor in super().__getitem__(index))

    (batch,) = DataLoader(Doubled(example), 2, collate_fn=Doubled.collate)
    assert torch.equal(batch[0], 2 * PACKDataset(example).static)


def test_the_fingerprint_follows_content_and_order_but_not_the_path(tmp_path):
    folder = write_piles(tmp_path / "a", [TOWER, ROW], 4)
    same = PACKDataset(shutil.copytree(folder, tmp_path / "b")).fingerprint
    others = [
        PACKDataset(write_piles(tmp_path / "c", [ROW, TOWER], 4)),
        PACKDataset(write_piles(tmp_path / "d", [TOWER, ROW], 5)),
        PACKDataset(folder, input_type="simple"),
    ]
    assert PACKDataset(folder).fingerprint == same
    assert len({same, *(dataset.fingerprint for dataset in others)}) == 4


def test_every_key_is_documented():
    page = (Path(__file__).parents[1] / "docs/pack.md").read_text("utf-8")
    assert [key for key in PackSettings.model_fields if f"`{key}`" not in page] == []
