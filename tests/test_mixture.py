"""Mixtures: shares, widths, statistics and one cache."""

import gc
from collections import Counter

import numpy as np
import pytest
import torch
from encoders import LENGTH, save_foreign
from recordings import code, record, shown
from test_frame_cache import RECORD, memory_files, used_bytes
from test_loader import flat
from test_robot_video import config, meta, rig
from test_workers import assert_same

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import MixtureDataset, build_dataloader, build_dataset


@pytest.fixture
def pair(tmp_path):
    """Sources of 60 and 20 samples."""
    return record(tmp_path / "big", (30, 30)), record(tmp_path / "small", {5: 10, 6: 10}, seed=1)


def mix(pair, split=None, big=None, small=None, **settings):
    sources = {"big": pair[0].config(**big or {}), "small": pair[1].config(**small or {})}
    return build_dataset({"type": "mixture", "datasets": sources, **settings}, split)


def windows(samples):
    return Counter((s["_dataset_name"], s["episode_index"], s["start_frame"]) for s in samples)


@pytest.mark.parametrize(
    ("strategy", "weight", "counts"),
    [
        ("proportional", 1, [60, 20]),
        ("uniform", 1, [40, 40]),
        ("Inverse-Size", 1, [20, 60]),
        ("manual", 7, [10, 70]),
        ("manual", 1e-9, [80, 1]),
    ],
)
def test_each_source_gets_its_share(pair, strategy, weight, counts):
    mixture = mix(pair, weight_strategy=strategy, small={"weight": weight})
    assert mixture.dataset_sample_counts() == {"big": counts[0], "small": counts[1]}
    samples = list(mixture)
    assert np.bincount([sample["_dataset_index"] for sample in samples]).tolist() == counts
    for name in mixture.names:
        repeats = [n for window, n in windows(samples).items() if window[0] == name]
        assert max(repeats) - min(repeats) <= 1
    assert all(shown(s)[0] == code(s["episode_index"], s["start_frame"]) for s in samples)


@pytest.mark.parametrize("shuffle", [True, False, "block"])
def test_an_undersampled_source_is_covered_over_the_epochs(pair, shuffle):
    loader = build_dataloader(mix(pair, weight_strategy="inverse_size"), 4, 1, shuffle=shuffle)
    seen = windows(flat(loader) + flat(loader) + flat(loader))
    assert Counter(seen.values()) == {1: 60, 9: 20}


def test_set_epoch_reshuffles_and_repeats_get_their_own_augmentation(pair):
    mixture = mix(pair, weight_strategy="inverse_size", small={"color_jitter": True})
    first = list(mixture)
    pictures = [s["video"][0].tobytes() for s in first if s["_dataset_name"] == "small"]
    assert len(set(pictures)) == 60
    mixture.set_epoch(1)
    assert [s["_dataset_index"] for s in mixture] != [s["_dataset_index"] for s in first]
    mixture.set_epoch(0)
    assert_same(mixture[-1], first[-1])


def test_validation_has_each_sample_once_and_leaves_out_sources_without_any(pair):
    held_out = {"val_fraction": 0.5}
    mixture = mix(pair, "val", held_out, held_out, weight_strategy="uniform")
    assert set(windows(mixture).values()) == {1} and len(mixture) == 22 + 2
    with pytest.warns(DatasetWarning, match="'small' is left out"):
        assert mix(pair, "val", held_out).names == ["big"]


def test_padding_is_masked_and_each_source_keeps_its_statistics(pair, tmp_path):
    wide = record(tmp_path / "wide", [15], widths=(5, 4))
    with pytest.raises(DatasetError, match=r"\{'big': 3, 'small': 5\}"):
        mix((pair[0], wide))
    mixture = mix((pair[0], wide), action_dim_override=7)
    for batch in build_dataloader(mixture, 25, 1, output="uint8"):
        assert batch["action"].shape == (25, 8, 7) and batch["proprio"].shape == (25, 1, 4)
        for row, name in enumerate(batch["_dataset_name"]):
            made = wide if name == "small" else pair[0]
            episode, start = int(batch["episode_index"][row]), batch["start_frame"][row]
            real = made.actions[episode][start : start + 8]
            mask = np.zeros((8, 7), bool)
            mask[: len(real), : real.shape[1]] = True
            assert np.array_equal(batch["action_mask"][row], mask)
            assert not batch["action"][row][~mask].any()
            assert batch["proprio_mask"][row].sum() == made.states[episode].shape[1]
            restored = mixture.denormalize_action(batch["action"][row], name)
            np.testing.assert_allclose(restored[: len(real)], real, atol=1e-5)
    assert list(mixture.normalization_stats) == ["big", "small"]


def test_datasets_of_ones_own_are_padded_and_left_unchanged():
    narrow = [{"action": torch.ones(2, 2), "action_mask": torch.tensor([True, False])}]
    mixture = MixtureDataset([narrow, [{"action": torch.ones(2, 3)}], [], narrow], [1, 1, 1, 0])
    (padded,) = (sample for sample in mixture if sample["_dataset_name"] == "dataset_0")
    assert padded["action_mask"].tolist() == [[True, True, False], [False] * 3]
    assert mixture.weights == [0.5, 0.5] and list(narrow[0]) == ["action", "action_mask"]


def test_a_list_is_named_by_type(pair):
    sources = [pair[0].config(), pair[0].config(enabled=False), pair[1].config()]
    mixture = build_dataset({"type": "mixture", "datasets": sources})
    assert mixture.names == ["lerobot", "lerobot_2"] and len(mixture.get_dataset("lerobot_2")) == 20


def test_one_budget_goes_first_to_the_source_that_is_read_most(pair, drawn):
    gc.collect()
    before = memory_files()
    mixture = mix(pair, weight_strategy="uniform", frame_cache_gb=22 * RECORD / 1e9)
    list(mixture.get_dataset("small")), list(mixture)
    assert len(memory_files().keys() - before) == 1
    assert used_bytes(mixture.datasets[0]) <= 22 * RECORD + 8192
    so_far = drawn()
    list(mixture.get_dataset("small"))
    assert drawn() == so_far


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"small": {"height": 32}}, "agree on `height`, but it is 64 in 'big', 32 in 'small'"),
        ({"height": 32}, "32 on the mixture, but 64 in 'big'"),
        ({"small": {"weight": 2}}, "`weight_strategy: manual`"),
        ({"small": {"weight": -1}}, "`weight`"),
        ({"small": {"heigth": 3}}, "Source 'small': Unknown key 'heigth'"),
        ({"small": {"enabled": False}, "big": {"enabled": False}}, "No source"),
        ({"small": {"frame_cache_gb": 1}, "big": {"frame_cache_gb": 2}}, "Set it once"),
        ({"action_dim_override": 2}, "never cut"),
        ({"weight_strategy": "even"}, "uniform"),
    ],
)
def test_a_bad_mixture_says_what_to_do(pair, settings, message):
    with pytest.raises(DatasetError, match=message):
        mix(pair, **settings)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"producer": "fastwam"}, "context_mask=all.*context_mask=tokens"),
        ({}, {"dtype": torch.float32}, "bfloat16.*float32"),
        ({"text_encoder": "hub:a"}, {"text_encoder": "hub:b"}, "hub:a.*hub:b"),
    ],
)
def test_sources_must_agree_on_their_text_embeddings(pair, tmp_path, first, second, message):
    keys = {}
    for name, saved in {"big": first, "small": second}.items():
        for task in ("task 0", "task 1"):
            save_foreign(tmp_path / f"text-{name}", task, **saved)
        keys[name] = {"text_embedding_cache_dir": tmp_path / f"text-{name}"}
    with pytest.raises(DatasetError, match=message):
        mix(pair, context_len=LENGTH, **keys)
    big, small = (
        m.build(context_len=LENGTH, **k) for m, k in zip(pair, keys.values(), strict=True)
    )
    with pytest.raises(DatasetError, match=message):
        build_dataloader(big + small)
    if "producer" in second:
        mixture = mix(pair, context_len=LENGTH, context_mask="all", **keys)
        assert all(sample["context_mask"].all() for sample in mixture)


def test_tensor_sources(tmp_path):
    made = {"narrow": rig(tmp_path / "narrow"), "wide": rig(tmp_path / "wide", widths=(4, 4))}
    sources = {
        "narrow": config(made["narrow"]),
        "wide": config(made["wide"], shape_meta=meta(width=4)),
    }
    settings = {"type": "mixture", "datasets": sources, "action_dim_override": None}
    mixture = build_dataset(settings)
    for sample in mixture:
        name = sample["_dataset_name"]
        recorded = made[name].actions[sample["episode_index"]][sample["start_frame"]]
        restored = mixture.denormalize_action(sample["action"], name)
        np.testing.assert_allclose(restored[0], recorded, atol=1e-5)
        assert mixture.denormalize_action(sample["action"][0], name).equal(restored[0])
    least = mixture.normalization_stats["wide"]["action"]["default"]["global_min"]
    np.testing.assert_allclose(least, np.concatenate([*made["wide"].actions.values()]).min(axis=0))

    for other, message in [
        (config(rig(tmp_path / "long"), num_frames=17), "agree on `num_frames`"),
        (config(made["narrow"], video_size=[16, 24]), "agree on `video_size`"),
        (made["narrow"].config(target_camera="observation.images.top"), "cannot be mixed"),
    ]:
        with pytest.raises(DatasetError, match=message):
            build_dataset(settings | {"datasets": sources | {"wide": other}})
