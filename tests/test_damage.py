"""Damaged files: each gives a clear error, or the samples of a sound one."""

import faulthandler
import json
import os
from pathlib import Path

import h5py
import numpy as np
import omnisharing_files
import pyarrow.parquet as pq
import pytest
from conversions import FPS, made_up, windows
from diagnosis import alarms
from hdf5_releases import robodojo, robotwin
from piles import write_example
from recordings import record

from openwam import DatasetError
from openwam.convert.lerobot_writer import write_lerobot
from openwam.dataloader import build_dataset

pytestmark = pytest.mark.filterwarnings("ignore::openwam.DatasetWarning")


@pytest.fixture(autouse=True)
def no_hang():
    """A loop inside a C library would outlast any Python timeout."""
    faulthandler.dump_traceback_later(600, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def samples(config):
    dataset = build_dataset(config)
    if config["type"] == "pack":
        return [part.tolist() for part in dataset[:]]
    keys = ("video", "action", "proprio", "prompt")
    return [[np.asarray(sample[key]).tobytes() for key in keys] for sample in dataset]


def omnisharing(root):
    omnisharing_files.write_episode(root, rows=3, cameras={"RGBD_0": omnisharing_files.Cam()})
    return {"type": "omnisharing", "dataset_dir": str(root), "height": 64, "width": 96}


DATASETS = {
    "v3.0": lambda root: record(root, [2, 2], codec="h264-bframes").config(),
    "v2.1": lambda root: record(root, [3], version="v2.1").config(),
    "robotwin": lambda root: robotwin(root, lengths=[3]).config(),
    "robodojo": lambda root: robodojo(root, storage="ragged", lengths=[3]).config(),
    "omnisharing": omnisharing,
    "pack": lambda root: {"type": "pack", "dataset_dir": str(write_example(root))},
}


@pytest.mark.parametrize("kind", DATASETS)
def test_each_file_cut_short(kind, tmp_path):
    config, rng = DATASETS[kind](tmp_path / "data"), np.random.default_rng(0)
    expected, refused = samples(config), 0
    for path in sorted(filter(Path.is_file, tmp_path.rglob("*"))):
        data, status = path.read_bytes(), path.stat()
        for size in rng.integers(0, len(data), 3) if data else ():
            path.write_bytes(data[:size])
            try:
                assert samples(config) == expected, f"{path}, {size}"
            except DatasetError:
                refused += 1
        path.write_bytes(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert refused


@pytest.mark.parametrize("kind", ["robodojo", "omnisharing"])
@pytest.mark.parametrize("first_object", [bytes(16), b"\1" + bytes(7) + b"\xf0" + b"\xff" * 7])
def test_a_damaged_hdf5_heap_is_no_endless_loop(kind, first_object, tmp_path):
    config = DATASETS[kind](tmp_path)
    (path,) = tmp_path.rglob("*.hdf5")
    data = bytearray(path.read_bytes())
    start = data.index(b"GCOL") + 16
    data[start : start + 16] = first_object
    path.write_bytes(data)
    with pytest.raises(DatasetError, match=f"{path.name}.*heap is damaged at byte {start}"):
        samples(config)


def test_text_in_a_file_with_short_lengths_is_read(tmp_path):
    made = robodojo(tmp_path, lengths=[3])
    (path,) = tmp_path.rglob("*.hdf5")
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_sizes(4, 4)
    with (
        h5py.File(path.rename(tmp_path / "old")) as old,
        h5py.File(h5py.h5f.create(bytes(path), fcpl=creation)) as new,
    ):
        for name in ("state", "vision"):
            old[name].visititems(
                lambda _, node: (
                    new.update({node.name: node[()]}) if hasattr(node, "dtype") else None
                )
            )
        new["instruction"] = old["instruction"][()]
    assert made.build()[0]["prompt"] == made.prompts[0]


def test_altered_statistics_are_computed_again(recording):
    dataset = recording.build()
    path, highest = Path(dataset.normalization_stats_path), dataset.normalization_stats["max"]
    path.write_bytes(path.read_bytes().replace(highest.tobytes(), (highest + 1).tobytes()))
    np.testing.assert_array_equal(recording.build().normalization_stats["max"], highest)
    given = recording.build(normalization_stats_path=str(path))
    np.testing.assert_array_equal(given.normalization_stats["max"], highest + 1)


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_an_episode_with_rows_is_not_taken_for_empty(tmp_path, version):
    made = record(tmp_path, version=version, per_file=1)
    if version == "v3.0":
        made.set_episodes({"length": [12, 0, 7], "data/file_index": 0})
    else:
        path = tmp_path / "meta/episodes.jsonl"
        path.write_text(path.read_text().replace('"length": 20', '"length": 0'))
    shape_meta = {
        "images": [{"key": "head", "raw_shape": [3, 64, 96], "shape": [3, 64, 96]}],
        "action": [{"key": "default", "raw_shape": 3, "shape": 3}],
        "state": [{"key": "default", "raw_shape": 2, "shape": 2}],
    }
    tensors = {"type": "robot_video", "dataset_dir": tmp_path, "shape_meta": shape_meta}
    for config in (made.config(), tensors):
        with pytest.raises(DatasetError, match=r"episode 1: .* 0 rows, but .* holds 20"):
            build_dataset(config)
    assert alarms(tmp_path)["damaged-rows"] == alarms(made.config())["damaged-rows"] == [1]
    assert len(made.build(episodes=[0, 2])) == 19
    pq.write_table(pq.read_table(made.data_file(1))[:0], made.data_file(1))
    assert len(made.build()) == 19 and alarms(tmp_path)["empty-episode"] == [1]


def test_a_changed_value_in_converted_data_is_noticed(tmp_path):
    episode = made_up(0)
    write_lerobot(tmp_path / "data", [episode], FPS)
    (path,) = tmp_path.glob("data/data/*/*.parquet")
    value = episode.columns["action"][3, 1].tobytes()
    path.write_bytes(path.read_bytes().replace(value, np.float32(7).tobytes()))
    with pytest.raises(DatasetError, match="checksum"):
        windows(tmp_path / "data")


def test_parquet_checksums_are_verified(recording):
    path, value = recording.data_file(), recording.actions[0][3, 1].tobytes()
    pq.write_table(pq.read_table(path), path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(value, np.float32(7).tobytes()))
    with pytest.raises(DatasetError, match="checksum"):
        recording.build()


@pytest.mark.parametrize(
    ("file", "text"), [("info.json", "data/chunk"), ("episodes.jsonl", "task 1")]
)
def test_half_a_character_in_json(tmp_path, file, text):
    made = record(tmp_path, version="v2.1")
    path = tmp_path / "meta" / file
    path.write_text(path.read_text().replace(text, "\\uD800"))
    with pytest.raises(DatasetError, match=rf"{file} .*line {1 + ('l' in path.suffix)}: \\ud800"):
        made.build()


@pytest.mark.parametrize("template", ["", "."])
def test_a_data_path_that_names_no_file(recording, template):
    recording.set_info(data_path=template)
    with pytest.raises(DatasetError, match="lacks files for 3 of 3 episodes"):
        recording.build()


def test_an_escaped_pair_in_json_is_one_character(tmp_path):
    made = record(tmp_path, [3], version="v2.1")
    (tmp_path / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "Wave 👋"}))
    assert made.build()[0]["prompt"] == "Wave 👋"


def test_a_folder_that_cannot_be_listed(tmp_path):
    made = robotwin(tmp_path, lengths=[3])
    (folder,) = tmp_path.rglob("instructions")
    folder.rename(tmp_path / ".old")
    folder.symlink_to(folder.name)
    with pytest.raises(DatasetError, match="instructions cannot be listed"):
        made.build()
