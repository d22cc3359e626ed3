"""Against the files and tensors that TAP-Net's own code made."""

import numpy as np
import pytest
import torch
from piles import KINDS, read_piles, reference_folder, repacks_perfectly

from openwam.pack import (
    PACKDataset,
    check_folder,
    create_dataset,
    initial_mask,
    update_dynamic,
    update_mask,
)

PARTS = ["static", "dynamic", "decoder_static", "decoder_dynamic"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_tensors_of_every_case(kind):
    folder = reference_folder(kind)
    expected = np.load(folder.parent / "tensors.npz")
    variants = {
        "": {},
        "norot": {"allow_rot": False},
        "full": {"heightmap_type": "full"},
        "unit0.5": {"unit": 0.5},
        "noprec": {"no_precedence": True},
        "mix": {"mix_data_file": f"{reference_folder('rand' + kind[-3:])}/"},
    }
    cases = {key.rpartition(".")[0] for key in expected} - {"trace"}
    assert len(cases) >= 16
    for case in cases:
        input_type, _, variant = case.partition("+")
        dataset = PACKDataset(f"{folder}/", 10, 24, 12345, input_type, **variants[variant])
        samples = list(dataset)
        for index, part in enumerate(PARTS):
            wanted = torch.from_numpy(expected[f"{case}.{part}"])
            for found in (torch.stack([one[index] for one in samples]), getattr(dataset, part)):
                torch.testing.assert_close(found, wanted, rtol=0, atol=0, msg=f"{case}.{part}")
                assert found.requires_grad == part.startswith("decoder")


@pytest.mark.parametrize("kind", KINDS)
def test_the_mask_trace(kind):
    folder = reference_folder(kind)
    trace = np.load(folder.parent / "tensors.npz")
    static, dynamic, *_ = PACKDataset(folder)[:]
    first = initial_mask(dynamic, static, "bot", True)
    assert np.array_equal(first, trace["trace.initial_selectable"])
    remaining = torch.ones_like(first)
    for step, chosen in enumerate(torch.from_numpy(trace["trace.chosen"])):
        dynamic = update_dynamic(dynamic, static, chosen, "bot", True)
        selectable, remaining = update_mask(remaining, dynamic, static, chosen, "bot", True)
        assert np.array_equal(dynamic, trace["trace.dynamic"][step])
        assert np.array_equal(selectable, trace["trace.selectable"][step])
        assert np.array_equal(remaining, trace["trace.remaining"][step])


@pytest.mark.parametrize("kind", KINDS)
def test_the_precedences_follow_from_the_positions(kind):
    assert check_folder(reference_folder(kind), height=50, arm_size=1).faults == []


@pytest.mark.parametrize("axes", [2, 3])
def test_a_seed_gives_the_same_rand_files(axes, tmp_path):
    expected = reference_folder(f"rand_{axes}d")
    folders = create_dataset(10, 17, 7, axes, 7, 50, 1, [1, 5], 12345, root=tmp_path)
    for path in expected.iterdir():
        train, valid = ((tmp_path / folder / path.name).read_bytes() for folder in folders)
        assert train + valid == path.read_bytes(), path.name


def test_the_search_for_a_perfect_packing_tells_ppsg_from_rand():
    ppsg, rand = (read_piles(reference_folder(kind), 2) for kind in ("gt_2d", "rand_2d"))
    assert all(repacks_perfectly(sizes, 5) for sizes, _ in ppsg)
    whole_rows = [sizes for sizes, _ in rand if sizes.prod(axis=1).sum() % 5 == 0]
    assert not all(repacks_perfectly(sizes, 5) for sizes in whole_rows)
