"""Statistics: their values, their files, and when they may be used."""

import json
import multiprocessing
import os
import pickle
import threading
import time
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from recordings import at, edit_table, record

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import build_dataset
from openwam.dataloader.bases import lerobot_statistics
from openwam.stats.npy import read_npy_dict
from openwam.stats.summary import summarize


def numpy_statistics(rows):
    rows = np.asarray(rows, np.float64)
    q01, q99 = np.quantile(rows, [0.01, 0.99], axis=0)
    return {
        "mean": rows.mean(0),
        "std": rows.std(0),
        "min": rows.min(0),
        "max": rows.max(0),
        "q01": q01,
        "q99": q99,
    }


def assert_equal_to_numpy(block, rows, atol=1e-9):
    expected = numpy_statistics(rows)
    assert block.keys() == expected.keys()
    for field, values in expected.items():
        assert block[field].dtype == np.float64
        np.testing.assert_allclose(block[field], values, rtol=1e-12, atol=atol, err_msg=field)


def summary_of(rows, tasks):
    chunks = [np.array_split(part, 3) for part in np.array_split(rows, tasks)]
    jobs = [lambda parts=parts: ({"x": part} for part in parts) for parts in chunks]
    return summarize(jobs, len(rows), {"x": rows.shape[1]})["x"]


def load(path):
    return np.load(path, allow_pickle=True).item()


@given(
    rows=arrays.arrays(
        np.float32,
        st.tuples(st.integers(1, 400), st.integers(1, 3)),
        elements=st.floats(-1e3, 1e3, width=32),
    ),
    tasks=st.integers(1, 20),
)
def test_any_table_in_any_pieces_equals_numpy(rows, tasks):
    assert_equal_to_numpy(summary_of(rows, tasks), rows)


def test_sorted_tied_and_far_off_columns_equal_numpy():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=50_001)
    rows = np.column_stack(
        [np.sort(noise), -np.sort(noise), noise > 2.3, 1e9 + noise, rng.standard_cauchy(50_001)]
    )
    assert_equal_to_numpy(summary_of(rows, 37), rows, atol=1e-7)


def test_at_most_four_workers_and_eight_pending_tasks(monkeypatch):
    monkeypatch.setattr("openwam.stats.summary.cores", lambda: 64)
    threads, finished, backlog = set(), [], []

    def task():
        threads.add(threading.get_ident())
        time.sleep(0.005)
        finished.append(1)
        yield {"x": np.ones((1, 1))}

    def tasks():
        for submitted in range(1, 41):
            backlog.append(submitted - len(finished))
            yield task

    summarize(tasks(), 40, {"x": 1})
    assert len(threads) <= 4 and max(backlog) <= 8


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_the_file_has_openwams_structure_and_training_rows_only(tmp_path, version, monkeypatch):
    monkeypatch.setattr(lerobot_statistics, "_TASK_ROWS", 20)
    made = record(tmp_path, [15] * 6, version=version, per_file=2)
    (tmp_path / "meta/stats.json").write_text(json.dumps({"action": {"q01": [0, 0, 0]}}))
    val = made.build("val", val_fraction=0.34, action_mode="eef")
    training = set(range(6)) - {sample["episode_index"] for sample in val}
    assert len(training) == 4
    assert val.normalization_stats_path == str(tmp_path / "meta/normalization_stats.npy")
    document = load(val.normalization_stats_path)
    assert_equal_to_numpy(document["eef"], np.concatenate([made.actions[e] for e in training]))
    assert_equal_to_numpy(document["eef_state"], np.concatenate([made.states[e] for e in training]))


@pytest.mark.parametrize(
    ("mode", "formula"),
    [
        ("min-max", lambda x, s: 2 * (x - s["min"]) / (s["max"] - s["min"]) - 1),
        ("quantile", lambda x, s: np.clip(2 * (x - s["q01"]) / (s["q99"] - s["q01"]) - 1, -1, 1)),
        ("z-score", lambda x, s: (x - s["mean"]) / s["std"]),
    ],
)
def test_samples_follow_each_modes_formula(recording, mode, formula):
    samples = list(recording.build(normalize_mode=mode))
    for key, by_episode in (("action", recording.actions), ("proprio", recording.states)):
        rows = np.concatenate(list(by_episode.values()))
        found = [sample[key][0] for sample in samples]
        np.testing.assert_allclose(found, formula(rows, numpy_statistics(rows)), atol=1e-6)


@pytest.mark.parametrize(("mode", "level"), [("min-max", -1), ("quantile", -1), ("z-score", 0)])
def test_constant_dimensions_are_finite_invertible_and_reported(recording, mode, level):
    rows = np.column_stack(
        [np.full(39, 1234.5678), 0.1 + np.arange(39) % 2 * 1e-9, np.arange(39.0) % 3]
    )
    edit_table(recording.data_file(), lambda frame: frame.assign(action=list(rows)))
    with pytest.warns(DatasetWarning, match=r"action dimensions are constant .*: 0, 1\."):
        dataset = recording.build(normalize_mode=mode)
    action = dataset[0]["action"]
    assert (action[:, 0] == level).all() and action.abs().max() < 2
    np.testing.assert_allclose(dataset.denormalize_action(action), rows[:8], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("mode", ["min-max", None])
def test_non_finite_data_names_episode_and_column(recording, value, mode):
    table, states = (
        pq.read_table(recording.data_file()),
        np.concatenate(list(recording.states.values())),
    )
    states[15, 1] = value
    column = pa.FixedSizeListArray.from_arrays(states.ravel(), 2)
    pq.write_table(table.set_column(1, "observation.state", column), recording.data_file())
    with pytest.raises(DatasetError, match=r"episode 1: column 'observation\.state' .* at step 3"):
        at(recording.build(normalize_mode=mode), 1)
    assert not list(recording.root.rglob("*.npy"))


def test_a_second_build_computes_nothing(recording, monkeypatch):
    path = recording.build().normalization_stats_path
    monkeypatch.delattr(lerobot_statistics, "summarize")
    assert recording.build(normalize_mode="z-score", height=32).normalization_stats_path == path


@pytest.mark.parametrize("change", ["episodes", "columns", "values"])
def test_statistics_of_other_rows_are_neither_used_nor_overwritten(recording, change):
    first = Path(recording.build().normalization_stats_path)
    before, settings = first.read_bytes(), {}
    rows = np.concatenate(list(recording.actions.values()))
    if change == "episodes":
        settings, rows = {"episodes": [1]}, recording.actions[1]
    elif change == "columns":
        settings, rows = (
            {"action_keys": ["observation.state"]},
            np.concatenate(list(recording.states.values())),
        )
    else:
        rows[0] = 99
        recording.set_cell("action", 0, rows[0])
    with pytest.warns(DatasetWarning, match="not computed for this config"):
        dataset = recording.build(**settings)
    assert_equal_to_numpy(load(dataset.normalization_stats_path)["joint"], rows)
    assert_equal_to_numpy(dataset.normalization_stats, rows)
    assert first.read_bytes() == before


@pytest.mark.parametrize("content", [None, b"not even a statistics file"])
def test_someone_elses_file_is_left_alone(recording, content):
    theirs = recording.root / "meta/normalization_stats.npy"
    np.save(theirs, {"joint": numpy_statistics(np.eye(3))})
    theirs.write_bytes(before := content or theirs.read_bytes())
    with pytest.warns(DatasetWarning, match="normalization_stats_path"):
        dataset = recording.build()
    assert theirs.read_bytes() == before
    assert_equal_to_numpy(
        dataset.normalization_stats, np.concatenate(list(recording.actions.values()))
    )


def test_a_read_only_dataset_keeps_its_statistics_in_the_user_cache(recording, user_cache):
    (recording.root / "meta").chmod(0o555)
    before = sorted(recording.root.rglob("*"))
    assert Path(recording.build().normalization_stats_path).is_relative_to(user_cache)
    assert sorted(recording.root.rglob("*")) == before
    (recording.root / "meta").chmod(0o755)


def test_a_failed_write_leaves_no_file(recording, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(DatasetError, match="No space left"):
        recording.build()
    assert not list(recording.root.rglob("*.npy*"))


def _rank(config, barrier, log):
    def slow_summarize(*arguments):
        with log.open("a") as file:
            file.write("computed\n")
        time.sleep(0.3)
        return summarize(*arguments)

    lerobot_statistics.summarize = slow_summarize
    barrier.wait()
    assert build_dataset(config).normalization_stats_path.endswith("meta/normalization_stats.npy")


def test_ranks_that_start_together_compute_once(recording, tmp_path):
    context = multiprocessing.get_context("fork")
    arguments = (recording.config(), context.Barrier(6), tmp_path / "log")
    ranks = [context.Process(target=_rank, args=arguments) for _ in range(6)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(60)
    assert [rank.exitcode for rank in ranks] == [0] * 6
    assert (tmp_path / "log").read_text() == "computed\n"


@pytest.mark.parametrize("form", ["blocks", "shared", "flat", "json"])
def test_a_given_file_is_used_as_it_is(tmp_path, form):
    made = record(tmp_path / "data", widths=(2, 2))
    wide, narrow = ({"min": [-n, -n], "max": np.float32([n, n]).tolist()} for n in (100, 50))
    document = {
        "blocks": {"joint": wide, "joint_state": narrow, "note": "x"},
        "shared": {"joint": wide},
    }.get(form, wide)
    path = tmp_path / ("given.json" if form == "json" else "given.npy")
    path.write_text(json.dumps(document)) if form == "json" else np.save(path, document)
    sample = made.build(normalization_stats_path=str(path))[0]
    np.testing.assert_allclose(sample["action"], made.actions[0][:8] / 100, atol=1e-7)
    np.testing.assert_allclose(
        sample["proprio"][0], made.states[0][0] / (50 if form == "blocks" else 100), atol=1e-7
    )
    assert not list(made.root.rglob("*.npy"))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (None, "does not exist"),
        ({"eef": {}}, "no block 'joint'"),
        ({"joint": {"mean": [0] * 3}}, "needs the fields min, max"),
        ({"min": [0], "max": [1]}, "3 wide"),
        ({"min": [0] * 3, "max": [np.nan] * 3}, "not finite"),
        ({"min": [1] * 3, "max": [0] * 3}, "exceeds"),
        ({"openwam_data": {"format_version": 2}}, "Upgrade"),
    ],
)
def test_a_given_file_that_does_not_fit(recording, tmp_path, document, message):
    if document:
        np.save(tmp_path / "given.npy", document)
    with pytest.raises(DatasetError, match=message):
        recording.build(normalization_stats_path=tmp_path / "given.npy")


def test_our_own_file_given_for_other_rows_is_never_used_silently(tmp_path):
    made = record(tmp_path, widths=(2, 2))
    path = made.build().normalization_stats_path
    with pytest.warns(DatasetWarning, match="other episodes"):
        made.build(normalization_stats_path=path, episodes=[0])
    with pytest.raises(DatasetError, match="describes the action"):
        made.build(normalization_stats_path=path, action_keys=["observation.state"])


@pytest.mark.filterwarnings("ignore:.*have changed, or been copied")
def test_a_file_of_format_version_1_still_opens(tmp_path):
    made = record(tmp_path)
    dataset = made.build(normalization_stats_path=Path(__file__).parent / "data/statistics-v1.npy")
    assert_equal_to_numpy(dataset.normalization_stats, np.concatenate(list(made.actions.values())))


def write_pickle(path, payload):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|O", "fortran_order": False, "shape": ()}
        )
        file.write(payload)
    return path


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_the_unpickler_reads_what_numpy_does(tmp_path, protocol):
    document = {
        "a": OrderedDict(
            b=np.arange(6, dtype=">f4").reshape(2, 3).T, c=np.float32(1.5), d=np.array(["x", "yz"])
        ),
        7: [None, True, (1, 2.5), "é", np.array([True]), np.array(3), np.str_("eef")],
    }
    path = write_pickle(tmp_path / "s.npy", pickle.dumps(np.array(document, object), protocol))
    np.testing.assert_equal(read_npy_dict(path), load(path))


class _Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_the_unpickler_admits_nothing_else(tmp_path):
    loop, bomb = [], []
    loop.append(loop)
    for _ in range(12):
        bomb = [bomb] * 10
    values = [
        _Calls(os.mkdir, (str(tmp_path / "sprung"),)),
        _Calls(np.load, (str(tmp_path),)),
        _Calls(np.ndarray, ((1,), "O", b"\1" * 8)),
        {(1, 2): 3},
        _Calls(OrderedDict, ([((1, 2), 3)],)),
        {1, 2},
        loop,
        bomb,
    ]
    for value in values:
        with pytest.raises(DatasetError, match="arrays and plain containers"):
            read_npy_dict(write_pickle(tmp_path / "s.npy", pickle.dumps({"joint": value}, 4)))
    assert not (tmp_path / "sprung").exists()


@given(changes=st.dictionaries(st.integers(0, 900), st.integers(0, 255), min_size=1, max_size=4))
def test_a_damaged_file_is_a_dict_or_a_clear_error(tmp_path_factory, changes):
    data = bytearray((Path(__file__).parent / "data/statistics-v1.npy").read_bytes())
    for position, value in changes.items():
        data[position] = value
    path = tmp_path_factory.mktemp("damaged") / "s.npy"
    path.write_bytes(data)
    try:
        assert isinstance(read_npy_dict(path), dict)
    except DatasetError as error:
        assert str(path) in str(error)


def test_a_given_file_older_than_the_data_is_reported(recording):
    path = recording.build().normalization_stats_path
    recording.set_cell("action", 0, np.float32([99, 99, 99]))
    with pytest.warns(DatasetWarning, match="have changed"):
        recording.build(normalization_stats_path=path)
