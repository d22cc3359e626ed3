"""`build_dataloader`: order, resume, output, failures."""

import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from recordings import code, record, shown
from test_frame_cache import RECORD
from test_workers import assert_same
from torch.utils.data import Dataset, StackDataset, Subset
from videos import number_in

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import build_dataloader, slots
from openwam.errors import FrameError


def starts(batch):
    return [code(sample["episode_index"], sample["start_frame"]) for sample in batch]


def every_start(made):
    return [code(e, step) for e, length in made.lengths.items() for step in range(length)]


def ranks(dataset, count, state=None, **options):
    loaders = [
        build_dataloader(dataset, rank=rank, world_size=count, **options) for rank in range(count)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def steps(loaders):
    """Each step's samples over all ranks, which must have equally many batches."""
    for batches in zip(*loaders, strict=True):
        yield [start for batch in batches for start in starts(batch)]


def flat(parts):
    return [item for part in parts for item in part]


@pytest.mark.parametrize("shuffle", [True, False, "block"])
@pytest.mark.parametrize("before", [1, 2, 3])
def test_resume_at_every_step_on_any_number_of_ranks(tmp_path, shuffle, before):
    made = record(tmp_path, (12, 20, 9))
    dataset, options = made.build(height=4, width=6), {"batch_size": 3, "shuffle": shuffle}
    loaders = ranks(dataset, before, **options)
    states, whole = [loaders[0].state_dict()], []
    for step in steps(loaders):
        whole.append(step)
        states.append(loaders[0].state_dict())
        assert loaders[-1].state_dict() == states[-1]
    assert sorted(flat(whole)) == every_start(made) and len(whole) == len(loaders[0])
    next_epoch = list(steps(loaders))
    for (done, state), after in itertools.product(enumerate(states), [1, 2, 3]):
        resumed = ranks(dataset, after, state, **options)
        rest, expected = list(steps(resumed)), flat(whole[done:])
        if len(expected) < after and shuffle:
            assert not rest  # Too few to give each rank one.
        elif shuffle == "block":
            assert sorted(flat(rest)) == sorted(expected)
        else:
            assert flat(rest) == expected
        if after == before:
            assert rest == whole[done:] and list(steps(resumed)) == next_epoch


@pytest.mark.parametrize("shuffle", [True, "block"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_change_neither_order_nor_augmentation_in_any_epoch(recording, shuffle, method):
    dataset = recording.build(color_jitter=True)
    alone = build_dataloader(dataset, 4, shuffle=shuffle)
    epochs = [flat(alone), flat(alone)]
    assert starts(epochs[0]) != starts(epochs[1])
    firsts = [next(s for s in epoch if starts([s]) == [0])["video"][0] for epoch in epochs]
    assert firsts[0] != firsts[1]

    stopped = build_dataloader(dataset, 4, 3, shuffle=shuffle)
    found = flat(itertools.islice(stopped, 3))
    workers = 2 if method == "fork" else 1
    resumed = build_dataloader(dataset, 4, workers, shuffle=shuffle, multiprocessing_context=method)
    resumed.load_state_dict(stopped.state_dict())
    for sample, expected in zip(found + flat(resumed) + flat(resumed), flat(epochs), strict=True):
        assert type(sample) is dict and sample["first_frame_image"][0] is sample["video"][0]
        assert_same(sample, expected)


def test_the_order_depends_on_seed_and_epoch_alone():
    def order(seed, epoch, batch_size=5):
        loader = build_dataloader(range(50), batch_size, seed=seed)
        loader.set_epoch(epoch)
        return flat(loader)

    generator = torch.get_rng_state()
    assert order(1, 0) == order(1, 0, batch_size=7)
    assert len({tuple(order(*key)) for key in [(0, 0), (0, 1), (1, 0), (1, 1)]}) == 4
    assert torch.equal(generator, torch.get_rng_state())


def test_set_epoch_keeps_a_loaded_position_and_a_new_pass_is_a_new_epoch():
    loader = build_dataloader(range(20), 5)
    first, passed = flat(loader), iter(loader)
    head, state = next(passed), loader.state_dict()
    assert len(flat(loader)) == 20 and loader.epoch == 3
    with pytest.raises(RuntimeError, match="pass is over"):
        next(passed)
    loader.load_state_dict(state)
    loader.set_epoch(1)
    assert sorted(head + flat(loader)) == list(range(20))
    loader.set_epoch(0)
    assert flat(loader) == first


def test_an_iterator_that_is_never_used_loses_nothing():
    loader, resumed = (build_dataloader(range(20), 5) for _ in range(2))
    head = next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    iter(resumed)
    assert sorted(head + flat(resumed)) == list(range(20)) and resumed.epoch == 1


@pytest.mark.parametrize("shuffle", ["True", "block"])
def test_a_state_of_version_1_resumes_as_it_did(tmp_path, shuffle):
    saved = json.loads((Path(__file__).parent / "data/loader-state-v1.json").read_text())[shuffle]
    loader = build_dataloader(record(tmp_path).build(), 2, seed=5, shuffle=shuffle)
    loader.load_state_dict(saved["state"])
    assert starts(flat(loader)) == saved["rest"]


def test_state_follows_moved_data_and_a_new_resolution(recording, tmp_path):
    loader = build_dataloader(recording.build(), 4)
    passed = iter(loader)
    next(passed)
    state, second = loader.state_dict(), starts(next(passed))
    moved = recording.root.rename(tmp_path / "moved")
    loader = build_dataloader(recording.build(dataset_dir=moved, height=8), 4)
    loader.load_state_dict(state)
    assert starts(next(iter(loader))) == second


def test_foreign_state_is_refused(recording, tmp_path):
    dataset = recording.build()
    loader = build_dataloader(dataset)
    state = loader.state_dict()
    others = [
        record(tmp_path / "same-shape", seed=1).build(),
        recording.build(num_frames=5),
        recording.build(window_stride=2),
        Subset(dataset, range(38, -1, -1)),
    ]
    cases = [(build_dataloader(other).state_dict(), "another dataset") for other in others]
    cases += [
        (state | {"seed": 1}, "seed=1"),
        (state | {"shuffle": False}, "shuffle=False"),
        (state | {"version": 2}, "upgrade"),
        (state | {"position": 40}, "damaged"),
        (state | {"shuffle": "block", "position": 3}, "damaged"),
        ({key: state[key] for key in state.keys() - {"position"}}, "lacks position"),
        (None, "not a loader state"),
    ]
    for foreign, message in cases:
        with pytest.raises(DatasetError, match=message):
            loader.load_state_dict(foreign)


@pytest.mark.parametrize("output", ["samples", "uint8"])
def test_validation_sees_each_sample_once_even_if_a_rank_gets_none(tmp_path, output):
    dataset = record(tmp_path, (12, 12)).build("val", val_fraction=0.5)
    batches = flat(zip(*ranks(dataset, 3, output=output), strict=True))
    if output == "uint8":
        assert batches[-1]["video"].shape == (0, 5, 64, 96, 3) and batches[-1]["prompt"] == []
        seen = [batch["start_frame"].tolist() for batch in batches]
    else:
        seen = [[sample["start_frame"] for sample in batch] for batch in batches]
    assert sorted(flat(seen)) == [0, 1, 2, 3] and list(map(len, seen)) == [1, 1, 1, 1, 0, 0]


def test_the_launchers_variables_give_the_rank(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert list(build_dataloader(range(8), 2, shuffle=False)) == [[2, 3], [6, 7]]


class Mirrored(Dataset):
    """A user's wrapper, which expects images."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        sample = self.dataset[index]
        sample["video"] = [frame.transpose(0) for frame in sample["video"]]
        return sample | {"context": torch.full((300, 300), index, dtype=torch.bfloat16).T}


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, Mirrored])
@pytest.mark.parametrize(("workers", "limit"), [(0, 0), (2, 2), (2, slots.MAX_SLOTS)])
def test_stacked_output_equals_the_samples(recording, monkeypatch, wrap, workers, limit):
    monkeypatch.setattr(slots, "MAX_SLOTS", limit)
    dataset = wrap(recording.build(color_jitter=True))
    kept = [
        {key: value[1:] if torch.is_tensor(value) else value for key, value in batch.items()}
        for batch in build_dataloader(dataset, 2, workers, output="uint8", prefetch_factor=None)
    ]
    lists = build_dataloader(dataset, 2, workers)
    for batch, samples in zip(kept, lists, strict=True):
        assert list(batch) == list(samples[0]) and batch["video"].dtype == torch.uint8
        assert batch["prompt"] == [s["prompt"] for s in samples] and batch["vace_video"] is None
        for row, sample in enumerate(samples[1:]):
            for key in batch.keys() - {"prompt", "vace_video"}:
                value = sample[key]
                expected = torch.as_tensor(np.stack(value) if isinstance(value, list) else value)
                assert batch[key].dtype == expected.dtype and torch.equal(batch[key][row], expected)


def test_batches_take_no_room_in_dev_shm(recording):
    for batch in build_dataloader(Mirrored(recording.build()), 8, 1, output="uint8"):
        assert not any(value.is_shared() for value in batch.values() if torch.is_tensor(value))


@pytest.mark.parametrize(("count", "workers"), [(1, 0), (1, 2), (2, 0)])
def test_blocks_share_frames_within_their_pool(tmp_path, drawn, count, workers):
    made = record(tmp_path, [700] * 3, codec="h264-bframes")
    dataset, pool = made.build(frame_cache_gb=0), 4 * 82 * RECORD
    options = {"batch_size": 2, "num_workers": workers, "block_pool_gb": pool / 1e9}
    loaders, seen = ranks(dataset, count, shuffle="block", **options), []
    for batch in flat(zip(*loaders, strict=True)):
        seen.append(starts(batch))
        assert [shown(sample)[0] for sample in batch] == seen[-1]
    assert sorted(flat(seen)) == every_start(made)
    assert drawn() < 2100 * 2 and loaders[0].stats()["cache_hit_rate"] > 0.9
    assert pool / 2 < loaders[0]._rings._store.file.used_bytes <= pool

    # Follow each window to its successor, a fixed number of batches later, to find the runs.
    index = {start: number for number, start in enumerate(every_start(made))}
    order, lanes, run_of = [index[start] for start in flat(seen)], 4 * count, {}
    for position, window in enumerate(order):
        follows = position >= lanes and order[position - lanes] == (window - 1) % 2100
        run_of[window] = run_of[order[position - lanes]] if follows else position
    assert len(set(run_of.values())) < 2100 / 60
    assert all(len({run_of[index[start]] for start in batch}) == len(batch) for batch in seen)


def test_blocks_stay_shared_after_resuming_on_other_ranks(tmp_path, drawn):
    made = record(tmp_path, [900] * 2)
    dataset = made.build(frame_cache_gb=0, height=4, width=6)
    loaders = ranks(dataset, 2, batch_size=2, shuffle="block")
    head = flat(itertools.islice(steps(loaders), 10))
    loaders = ranks(dataset, 3, loaders[0].state_dict(), batch_size=3, shuffle="block")
    assert sorted(head + flat(steps(loaders))) == every_start(made) and drawn() < 1800 * 1.5


def test_reading_in_order_shares_frames_that_the_cache_cannot_hold(tmp_path, drawn):
    made = record(tmp_path, [150] * 2, codec="h264-bframes")
    samples = flat(build_dataloader(made.build(frame_cache_gb=1e-6), 4, shuffle=False))
    assert [shown(sample)[0] for sample in samples] == every_start(made) and drawn() == 300


def test_a_bad_sample_raises_by_default_and_is_not_passed_over(tmp_path):
    loader = build_dataloader(record(tmp_path, frames={1: 5}).build(), 4, 1, shuffle=False)
    for _ in range(2):
        with pytest.raises(FrameError, match="episode 1, camera 'head'"):
            list(loader)
        assert loader.state_dict()["position"] == 12


@pytest.mark.parametrize("output", ["samples", "uint8"])
def test_skipping_is_reported_and_repeatable(tmp_path, output):
    dataset, runs = record(tmp_path, frames={2: 5}).build(), []
    for workers in (0, 2):
        loader = build_dataloader(dataset, 4, workers, on_error="skip", output=output)
        with pytest.warns(DatasetWarning, match="episode 2, camera 'head'") as reports:
            batches = list(loader)
        if output == "uint8":
            batches = [
                [{key: batch[key][row] for key in ("episode_index", "start_frame", "video")}]
                for batch in batches
                for row in range(len(batch["video"]))
            ]
        samples = flat(batches)
        runs.append(([number_in(sample["video"][0]) for sample in samples], loader.skipped))
        assert runs[-1][0] == starts(samples) and len(samples) == 39
        assert {skip.index for skip in loader.skipped} == set(range(32, 39))
        assert sum(report.category is DatasetWarning for report in reports) == len(loader.skipped)
    assert runs[0] == runs[1]


@pytest.mark.parametrize("frames", [{2: 5}, {0: 1, 1: 1, 2: 1}])
def test_too_many_failures_end_the_run(tmp_path, frames):
    dataset = record(tmp_path, frames=frames).build()
    loader = build_dataloader(dataset, 2, on_error="skip", max_skipped=3)
    with pytest.warns(DatasetWarning), pytest.raises(DatasetError, match="max_skipped=3"):
        list(loader)


def test_an_epoch_that_is_repeated_has_its_whole_allowance_again(tmp_path):
    dataset = record(tmp_path, frames={2: 5}).build()
    loader = build_dataloader(dataset, 4, on_error="skip", max_skipped=12)
    with pytest.warns(DatasetWarning):
        for _ in range(3):
            loader.set_epoch(0)
            assert len(flat(loader)) == 39
    assert len(loader.skipped) > 12


def test_samples_that_hold_two_clips_keep_both(recording):
    first, second = (Subset(recording.build(), [index]) for index in (0, 15))
    (batch,) = build_dataloader(StackDataset(a=first, b=second), output="uint8")
    assert [shown(batch[key][0])[0] for key in "ab"] == [code(0, 0), code(1, 3)]


def test_a_dead_worker_is_an_error_and_the_next_pass_goes_on(tmp_path):
    made, others = record(tmp_path, [200]), set(multiprocessing.active_children())
    loader, seen = build_dataloader(made.build(), 2, 2), []
    passed = iter(loader)
    seen += starts(next(passed))
    worker = next(child for child in multiprocessing.active_children() if child not in others)
    with pytest.raises(RuntimeError, match=r"DataLoader worker .*(killed|exited)"):
        os.kill(worker.pid, signal.SIGKILL)
        worker.join()
        for batch in passed:
            seen += starts(batch)
    loader.load_state_dict(loader.state_dict())
    assert sorted(seen + starts(flat(loader))) == every_start(made)


def test_stats(recording):
    loader = build_dataloader(recording.build(), 4, 1)
    assert set(loader.stats().values()) == {0}
    list(loader)
    needed = sum(len(set(shown(sample))) for sample in recording.build(frame_cache_gb=0))
    assert loader.stats()["cache_hit_rate"] == pytest.approx(1 - 39 / needed)
    list(loader)
    stats = loader.stats()
    assert stats["cache_hit_rate"] == 1 and 0 < stats["wait_share"] <= 1
    assert stats["samples_per_second"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"shuffle": "blocks"}, "block"),
        ({"output": "unit8"}, "Did you mean 'uint8'"),
        ({"rank": 1}, "both"),
        ({"rank": 2, "world_size": 2}, "less than"),
        ({"sampler": [0]}, "Remove `sampler`"),
        ({"batch_size": 40, "drop_last": True}, "no batch"),
        ({"batch_size": 8, "shuffle": "block", "block_pool_gb": 0.01}, "block_pool_gb=0.02"),
        ({"output": "uint8", "collate_fn": list}, "only one"),
    ],
)
def test_a_bad_argument_says_what_to_do(recording, options, message):
    with pytest.raises(DatasetError, match=message):
        build_dataloader(recording.build(), **options)


@pytest.mark.parametrize(
    "loader",
    ["build_dataloader(dataset, 8, 2)", "DataLoader(dataset, 8, num_workers=2, collate_fn=list)"],
)
def test_workers_end_with_a_killed_trainer_although_their_pipe_is_full(tmp_path, loader):
    config = record(tmp_path, [200]).config(unify_action=True, num_frames=129, video_stride=64)
    script = (
        "import sys; from torch.utils.data import DataLoader\n"
        "from openwam.dataloader import build_dataloader, build_dataset\n"
        f"dataset = build_dataset({config!r}); batches = iter({loader})\n"
        "next(batches), next(batches); print('running', flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as trainer:
        try:
            assert trainer.stdout.readline() == b"running\n"
            trainer.kill()
            # The output closes once the last worker has gone.
            assert trainer.communicate(timeout=30)[0] == b""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(trainer.pid, signal.SIGKILL)
