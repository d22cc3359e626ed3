"""Episode metadata and data files, as they come in the wild."""

import json
import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from recordings import EPISODES, at, code, edit_table, record, shown

from openwam import DatasetError, DatasetWarning


def assert_rows(made, dataset, episodes=None):
    for episode in episodes or made.lengths:
        length = made.lengths[episode]
        for start in (0, length - 1):
            sample, expected = at(dataset, episode, start), made.actions[episode][start : start + 8]
            np.testing.assert_array_equal(sample["action"][: len(expected)], expected)
            np.testing.assert_array_equal(sample["proprio"][0], made.states[episode][start])
            assert sample["prompt"] == f"task {episode % 2}"


def raw(made, **settings):
    return made.build(normalize_mode=None, **settings)


@pytest.mark.parametrize("version", ["v3.0", "v2.1", "v2.0"])
def test_each_version(tmp_path, version):
    made = record(tmp_path, version=version, per_file=2)
    assert_rows(made, raw(made))


@pytest.mark.parametrize("group_rows", [1, 5, 1000])
def test_row_groups_need_not_match_episodes(recording, group_rows):
    pq.write_table(
        pq.read_table(recording.data_file()), recording.data_file(), row_group_size=group_rows
    )
    assert_rows(recording, raw(recording))
    assert_rows(recording, raw(recording, episodes=[2]), episodes=[2])


@pytest.mark.parametrize("pointers", [[0, 0, 0], [1, 1, 0], [7, 7, 7]])
def test_stale_file_pointers(tmp_path, pointers):
    made = record(tmp_path, per_file=2)
    made.set_episodes({"data/file_index": pointers})
    assert_rows(made, raw(made))


def test_scrambled_global_indices(recording):
    recording.set_episodes({"dataset_from_index": [0, 20, 14], "dataset_to_index": [3, 2, 1]})
    assert_rows(recording, raw(recording))


def test_scrambled_lengths_are_an_error_for_those_episodes_alone(recording):
    recording.set_episodes({"length": [20, 12, 7]})
    with pytest.raises(
        DatasetError, match=r"episode 0: the metadata gives it 20 rows, but .* holds 12"
    ):
        raw(recording)
    assert_rows(recording, raw(recording, episodes=[2]), episodes=[2])


@pytest.mark.parametrize("rows", [15, 25])
def test_a_wrong_length_in_v2(tmp_path, rows):
    made = record(tmp_path, version="v2.1")
    edit_table(made.data_file(1), lambda frame: pd.concat([frame, frame])[:rows])
    with pytest.raises(DatasetError, match=rf"episode 1: .* 20 rows, but .* holds {rows}"):
        at(raw(made), 1)


def test_a_v2_file_that_holds_another_episode(tmp_path):
    made = record(tmp_path, (9, 9), version="v2.1")
    shutil.copy(made.data_file(0), made.data_file(1))
    with pytest.raises(DatasetError, match=r"episode 1: .*'episode_index' holds 0"):
        at(raw(made), 1)


def test_interleaved_episodes(recording):
    edit_table(recording.data_file(), lambda frame: frame.sort_values("frame_index"))
    with pytest.raises(DatasetError, match="episode 0: its rows start twice"):
        raw(recording)


def test_rows_out_of_order(recording):
    edit_table(recording.data_file(), lambda frame: frame.iloc[[1, 0, *range(2, 39)]])
    with pytest.raises(DatasetError, match="not in the order of 'frame_index'"):
        raw(recording)[0]


def test_an_episode_that_is_in_no_file(recording):
    edit_table(recording.data_file(), lambda frame: frame[frame["episode_index"] != 1])
    with pytest.raises(DatasetError, match="episode 1: its rows are neither in"):
        raw(recording)


def test_episode_metadata_in_several_files_with_wrong_self_pointers(recording):
    frame = pd.read_parquet(recording.root / EPISODES).assign(**{"meta/episodes/file_index": 9})
    (recording.root / "meta/episodes/chunk-004").mkdir()
    frame[2:].to_parquet(recording.root / EPISODES)
    frame[:2].to_parquet(recording.root / "meta/episodes/chunk-004/file-002.parquet")
    (recording.root / "meta/episodes/chunk-004/._file-002.parquet").write_bytes(b"macOS")
    assert_rows(recording, raw(recording))


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_gaps_and_subsets_go_by_number(tmp_path, version):
    made = record(tmp_path, {7: 9, 2: 11, 1003: 10}, version=version)
    dataset = raw(made, episodes=[1003, 2])
    assert len(dataset) == 21
    assert_rows(made, dataset, episodes=[2, 1003])
    assert shown(at(dataset, 1003))[0] == code(1003, 0)
    with pytest.raises(
        DatasetError, match=r"`episodes` names 1, which .* lacks\. It has: 2, 7, 1003"
    ):
        raw(made, episodes=[1])


def test_totals_and_splits_of_a_larger_dataset(recording):
    recording.set_info(total_episodes=500, total_frames=10**6, splits={"train": "0:500"})
    assert len(recording.build()) == 39


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_a_partial_download_is_listed_at_start_up_and_skipped_only_on_request(tmp_path, version):
    made = record(tmp_path, version=version, per_file=1)
    made.data_file(0).unlink()
    made.video_file(2).unlink()
    with pytest.raises(FileNotFoundError) as error:
        made.build()
    for path in (made.data_file(0), made.video_file(2)):
        assert str(path.relative_to(tmp_path)) in str(error.value)
    with pytest.warns(DatasetWarning, match="2 of 3 episodes"):
        dataset = made.build(skip_missing_episodes=True)
    assert len(dataset) == 20
    np.testing.assert_array_equal(dataset.normalization_stats["max"], made.actions[1].max(axis=0))


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda data: data[:-100], "footer"),
        (lambda _: b"version https://git-lfs.github.com/", "git lfs pull"),
    ],
)
def test_an_unreadable_data_file(tmp_path, version, content, cause):
    made = record(tmp_path, version=version, per_file=1)
    made.data_file(1).write_bytes(content(made.data_file(1).read_bytes()))
    with pytest.raises(DatasetError, match=rf"001\.parquet .*{cause}"):
        made.build()
    assert len(made.build(episodes=[0, 2])) == 19


@pytest.mark.parametrize("column", ["task", "__index_level_0__"])
def test_tasks_join_on_their_index_and_labels_are_no_prompts(recording, column):
    tasks = pa.table({"task_index": [5, 1, 0], column: ["valid", " task 1\n", "task 0"]})
    pq.write_table(tasks, recording.root / "meta/tasks.parquet")
    recording.set_episodes({"tasks": [["valid", "other"]] * 3})
    recording.set_cell("task_index", 3, 1)
    dataset = raw(recording)
    assert_rows(recording, dataset)
    assert [dataset[start]["prompt"] for start in (2, 3)] == ["task 0", "task 1"]


def test_unknown_and_blank_tasks(recording):
    pq.write_table(
        pa.table({"task_index": [0], "task": [" "]}), recording.root / "meta/tasks.parquet"
    )
    dataset = recording.build()
    with pytest.raises(ValueError, match=r"episode 0: .* is blank"):
        at(dataset, 0)
    with pytest.raises(KeyError, match=r"episode 1: .* has no task_index 1"):
        at(dataset, 1)


def test_float64_variable_lists_and_no_bookkeeping_columns(recording):
    def change(frame):
        frame["action"] = [cell.astype(np.float64) for cell in frame["action"]]
        return frame.drop(columns=["frame_index", "timestamp", "index", "task_index"])

    edit_table(recording.data_file(), change)
    assert_rows(recording, raw(recording))


def test_named_columns_are_joined_in_order_whatever_their_storage(recording):
    extra = {
        "grip": [[n / 2] for n in range(39)],
        "done": np.arange(39) == 1,
        "pose": [[[n, 1], [2, 3]] for n in range(39)],
    }
    edit_table(recording.data_file(), lambda frame: frame.assign(**extra))
    for name, shape in {"grip": [1], "done": [1], "pose": [2, 2]}.items():
        recording.declare(name, dtype="float32", shape=shape)
    sample = raw(recording, action_keys=["grip", "action", "done"], state_keys="pose")[1]
    assert sample["action"][0].tolist() == [0.5, *recording.actions[0][1], 1]
    assert sample["proprio"].tolist() == [[1, 1, 2, 3]]


@pytest.mark.parametrize(
    ("cell", "found"),
    [([1.0, 2.0], "2 values where 3 belong"), (None, "a null"), ([1.0, None, 2.0], "a null")],
)
def test_a_bad_cell_is_named_and_spoils_only_its_episode(recording, cell, found):
    recording.set_cell("action", 15, cell)
    with pytest.raises(DatasetError, match=f"episode 1: .*'action' holds {found} at step 3"):
        recording.build()
    assert_rows(recording, raw(recording, episodes=[0, 2]), episodes=[0, 2])


def test_a_width_that_disagrees_with_the_declared_one(recording):
    recording.declare("action", dtype="float32", shape=[7])
    with pytest.raises(DatasetError, match=r"'action' has shape \[3\] .* but \[7\]"):
        recording.build()


def test_a_missing_column_lists_those_that_exist(recording):
    with pytest.raises(
        DatasetError, match=r"Did you mean 'action'\? Valid: action, observation\.state"
    ):
        recording.build(action_keys=["actions"])


class _Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickles_and_language_columns_are_left_alone(recording):
    trap = pickle.dumps(_Trap(recording.root / "sprung"))
    language = [[{"role": "user", "content": "hello"}]] * 39
    edit_table(
        recording.data_file(),
        lambda frame: frame.assign(blob=[trap] * 39, language_events=language),
    )
    recording.declare("blob", dtype="binary", shape=[1])
    assert_rows(recording, raw(recording))
    with pytest.raises(DatasetError, match="no numeric column 'blob'"):
        recording.build(action_keys=["blob"])
    assert not (recording.root / "sprung").exists()


def test_a_home_made_layout_is_followed_by_its_templates(tmp_path):
    made = record(tmp_path, version="v2.1")
    (tmp_path / "data/chunk-000").rename(tmp_path / "tables")
    made.set_info(codebase_version="v3.0", data_path="tables/episode_{episode_index:06d}.parquet")
    assert_rows(made, raw(made))
    made.set_info(video_path="videos/{video_key}/file-{file_index:03d}.mp4")
    with pytest.raises(DatasetError, match="has no 'videos/head/file_index'"):
        made.build()


def test_a_recording_with_no_episodes(recording):
    edit_table(recording.root / EPISODES, lambda frame: frame[:0])
    with pytest.raises(DatasetError, match="lists no episodes"):
        recording.build()
    shutil.rmtree(recording.root / "meta/episodes")
    with pytest.raises(DatasetError, match="has neither meta/episodes"):
        recording.build()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"episode_index": [0, 1, 1]}, "more than once: 1"),
        ({"length": [12, -20, 7]}, "episode 1: 'length' is -20"),
        ({"length": [12, 20.5, 7]}, "not a whole number"),
        ({"length": [12, 2**40, 7]}, "over the limit"),
        ({"videos/head/from_timestamp": [0, -5, 3.2]}, "episode 1: 'videos/head/from_timestamp'"),
    ],
)
def test_impossible_episode_records(recording, columns, message):
    recording.set_episodes(columns)
    with pytest.raises(DatasetError, match=message):
        recording.build()


@pytest.mark.parametrize(
    "fields", [{"fps": 0}, {"fps": "fast"}, {"codebase_version": "v1.6"}, {"features": []}]
)
def test_impossible_info(recording, fields):
    recording.set_info(**fields)
    with pytest.raises(DatasetError, match=rf"info\.json .*\({next(iter(fields))}: "):
        recording.build()


def test_metadata_saved_on_windows(tmp_path):
    made = record(tmp_path, version="v2.1")
    for path in (tmp_path / "meta").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n \r\n"))
    assert_rows(made, raw(made))


def test_broken_json_lines_name_the_line(tmp_path):
    made = record(tmp_path, version="v2.1")
    with (tmp_path / "meta/episodes.jsonl").open("a") as file:
        file.write('{"episode_index": 3, "len')
    with pytest.raises(DatasetError, match=r"episodes\.jsonl is not valid JSON \(line 4"):
        made.build()


@pytest.mark.parametrize(
    "template",
    [
        "../{file_index}.parquet",
        "/tmp/{file_index}.parquet",
        "{file_index.__class__}",
        "{file_index:999999999d}",
        "{0}",
        "{",
    ],
)
def test_templates_cannot_leave_the_dataset_or_run_away(recording, template):
    recording.set_info(data_path=template)
    with pytest.raises(DatasetError, match=r"outside the dataset|data_path is"):
        recording.build()


@pytest.mark.parametrize("name", ["videos", "meta", "data/chunk-000/file-000.parquet"])
def test_links_out_of_the_dataset_are_followed_only_on_request(recording, tmp_path, name):
    (recording.root / name).rename(tmp_path / "elsewhere")
    (recording.root / name).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(DatasetError, match="follow_links"):
        recording.build()
    recording.assert_frames(recording.build(follow_links=True), episodes=[2])


def test_a_snapshot_in_the_hugging_face_cache(tmp_path):
    made = record(tmp_path / "hub/datasets--org--name/snapshots/abc123")
    blobs = tmp_path / "hub/datasets--org--name/blobs"
    blobs.mkdir()
    for number, path in enumerate([path for path in made.root.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(blobs / str(number)))
    made.assert_frames(made.build(), episodes=[2])


def test_the_exclusion_list(recording):
    (recording.root / "meta/excluded_episodes.json").write_text(
        json.dumps({"episode_indices": [1]})
    )
    assert {sample["episode_index"] for sample in recording.build()} == {0, 2}


def test_rewritten_data_is_never_served_from_an_earlier_build(recording):
    earlier = raw(recording)
    recording.set_cell("action", 0, np.float32([7, 8, 9]))
    assert raw(recording)[0]["action"][0].tolist() == [7, 8, 9]
    with pytest.raises(DatasetError, match="has changed since the dataset was built"):
        earlier[0]


def test_rows_out_of_order_without_a_frame_index(recording):
    edit_table(recording.data_file(), lambda frame: frame.drop(columns="frame_index")[::-1])
    with pytest.raises(DatasetError, match="not in the order of 'timestamp'"):
        raw(recording)[0]


def test_a_camera_that_the_episode_table_lacks_for_one_episode(recording):
    recording.set_episodes({"videos/head/file_index": [0, None, 0]})
    with pytest.raises(FileNotFoundError, match="episodes 1: the episode table gives no video"):
        recording.build()
    recording.assert_frames(recording.build(episodes=[0, 2]), episodes=[0, 2])


def test_a_repeated_frame_index(recording):
    recording.set_cell("frame_index", 4, 3)
    with pytest.raises(DatasetError, match="not in the order of 'frame_index'"):
        raw(recording)[0]
