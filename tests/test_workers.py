"""Samples through a plain DataLoader, threads and pickles."""

import copy
import multiprocessing
import os
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from recordings import code, record, shown
from torch.utils.data import DataLoader, Dataset

from openwam.dataloader import slots
from openwam.errors import FrameError
from openwam.video import decoder

linux_only = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")


def assert_same(found, expected):
    assert list(found) == list(expected)
    for key, value in expected.items():
        assert torch.equal(found[key], value) if torch.is_tensor(value) else found[key] == value, (
            key
        )


def samples(dataset, **options):
    loader = DataLoader(
        dataset, **{"batch_size": 3, "num_workers": 2, "collate_fn": list} | options
    )
    return (sample for batch in loader for sample in batch)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_workers_equal_the_main_process_in_every_epoch(tmp_path, method):
    made = record(tmp_path / "a", codec="av1")
    other = record(tmp_path / "b", [9], codec="h264-bframes", version="v2.1")
    dataset = made.build(dataset_dir=[made.root, other.root], color_jitter=True)
    first_frames = [
        dataset[0]["video"][0],
        dataset[-1]["video"][0],
    ]  # Decoders exist before the fork.
    loader = DataLoader(
        dataset,
        4,
        num_workers=2,
        collate_fn=list,
        persistent_workers=True,
        multiprocessing_context=method,
        timeout=60,
    )
    for epoch in range(2):
        dataset.set_epoch(epoch)
        received = [sample for batch in loader for sample in batch]
        for found, expected in zip(received, dataset, strict=True):
            assert type(found) is dict
            assert_same(found, expected)
        assert (received[0]["video"][0] == first_frames[0]) == (epoch == 0)


@pytest.mark.parametrize("limit", [slots.MAX_SLOTS, 2])
def test_images_that_are_kept_are_never_overwritten(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(slots, "MAX_SLOTS", limit)
    kept = {}
    for step, sample in enumerate(samples(record(tmp_path, [200]).build())):
        assert shown(sample)[0] == step
        if step % 7 == 0:
            kept[step] = sample["video"][0]
    assert shown({"video": kept.values()}) == list(kept)


def count_slots(batch):
    return batch, len(slots._pool.slots)


@linux_only
def test_slots_are_used_again(tmp_path):
    loader = DataLoader(record(tmp_path, [300]).build(), 2, num_workers=1, collate_fn=count_slots)
    assert 0 < max(count for _, count in loader) < 30


class Editing(Dataset):
    """Changes its samples inside the worker, and hands out the same ones again."""

    def __init__(self, dataset):
        self.dataset, self.kept = dataset, {}

    def __len__(self):
        return 60

    def __getitem__(self, index):
        if index % 20 not in self.kept:
            sample = self.kept[index % 20] = self.dataset[12 + index % 20]
            sample["video"][1].paste(sample["video"][0])
            sample["reversed"] = sample["video"][:1:-1]
        return self.kept[index % 20]


def test_changes_made_in_a_worker_arrive(recording):
    editing = Editing(recording.build())
    for index, found in enumerate(samples(editing, num_workers=1)):
        assert_same(found, Editing(editing.dataset)[index])
        assert shown(found)[:2] == [code(1, index % 20)] * 2


def test_unbatched_loading(recording):
    dataset = recording.build()
    for found, expected in zip(
        DataLoader(dataset, batch_size=None, num_workers=1), dataset, strict=True
    ):
        assert_same(found, expected)


def test_a_workers_error_keeps_its_type_and_message(tmp_path):
    with pytest.raises(FrameError, match="episode 1, camera 'head'") as caught:
        list(samples(record(tmp_path, frames={1: 5}).build()))
    traceback.clear_frames(caught.tb)  # Left to the garbage collector, torch waits 5 s a worker.


def test_stopping_early_does_not_hang(tmp_path):
    dataset = record(tmp_path, [60], codec="hevc-open-gop").build()
    assert [next(samples(dataset, timeout=60))["start_frame"] for _ in range(3)] == [0] * 3


def test_threads_and_copies(tmp_path):
    dataset = record(tmp_path, codec="av1").build()
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(dataset.__getitem__, range(39)), dataset, strict=True):
            assert_same(found, expected)
    for clone in (copy.deepcopy(dataset), pickle.loads(pickle.dumps(dataset))):
        assert_same(pickle.loads(pickle.dumps(clone[20])), dataset[20])


@linux_only
def test_no_video_opens_at_start_up_and_none_stays_open(tmp_path, monkeypatch):
    made, indexed, read_index = record(tmp_path, [2] * 60, version="v2.1"), [], decoder.read_index
    monkeypatch.setattr(
        decoder, "read_index", lambda file: indexed.append(file.name) or read_index(file)
    )
    dataset = made.build()
    assert not indexed
    before = len(os.listdir("/proc/self/fd"))
    assert len([sample["start_frame"] for sample in dataset]) == 120
    assert len(os.listdir("/proc/self/fd")) <= before
    assert len(indexed) == 60


@linux_only
def test_samples_that_are_kept_hold_no_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(slots, "MAX_SLOTS", 40)
    dataset, before = record(tmp_path, [200]).build(), len(os.listdir("/proc/self/fd"))
    kept = list(samples(dataset))
    assert len(kept) == 200 and len(os.listdir("/proc/self/fd")) < before + 20


def look_later(sample, go):
    assert go.wait(60) and shown(sample)[0] == 0


def test_a_forked_child_keeps_the_pixels_that_it_was_given(tmp_path):
    stream, context = samples(record(tmp_path, [100]).build()), multiprocessing.get_context("fork")
    go = context.Event()
    child = context.Process(target=look_later, args=(next(stream), go))
    child.start()
    assert sum(1 for _ in stream) == 99
    go.set()
    child.join(60)
    assert child.exitcode == 0
