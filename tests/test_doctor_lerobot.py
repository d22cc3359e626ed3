"""Each fault of a LeRobot dataset, planted or real, is named with its episode and file."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from diagnosis import alarms, findings, said
from recordings import EPISODES, code, edit_table, record
from videos import SIZE, encode, picture

from openwam import DatasetError
from openwam.doctor import examine, pictures

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


@pytest.fixture
def v2(tmp_path):
    return record(tmp_path / "data", version="v2.1")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"version": "v2.1"},
        {"codec": "png"},
        {"per_file": 2, "codec": "h264-open-gop", "joined": True},
        {"fps": 30000 / 1001, "cameras": ("a", "b")},
    ],
)
def test_sound_data_raises_no_alarm(tmp_path, options):
    assert alarms(record(tmp_path / "data", **options).root, deep=True) == {}


def test_every_bad_episode_is_found_where_a_reader_stops_at_the_first(tmp_path):
    made = record(tmp_path / "data", [10] * 9)
    made.set_cell("action", 3, None)
    made.set_cell("observation.state", 25, np.float32([0, np.inf]))
    made.set_cell("action", 47, np.float32([np.inf, 0, 0]))
    made.set_cell("action", 61, np.float32([1, 2]))
    made.set_cell("task_index", 75, 9)
    made.set_cell("frame_index", 85, 2)
    found = findings(made.root)
    assert alarms(made.root) == {"damaged-rows": [0, 6, 8], "bad-values": [2, 4], "prompt": [7]}
    assert "'observation.state' holds NaN or infinity at step 5" in said(found, "bad-values")
    assert "2 values where 3 belong at step 1" in said(found, "damaged-rows")
    assert {f.file for f in found if f.level == "error"} == {"data/chunk-000/file-000.parquet"}
    assert alarms(made.config(), workers=2) == alarms(made.root)


@pytest.mark.parametrize(
    ("content", "check", "cause"),
    [(None, "missing", "missing"), (LFS, "damaged", "Git LFS"), (b"", "damaged", "empty")],
)
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_files_that_did_not_arrive(tmp_path, version, content, check, cause):
    made = record(tmp_path / "data", version=version, per_file=1)
    for path in (made.data_file(0), made.video_file(2)):
        path.unlink() if content is None else path.write_bytes(content)
    expected = {f"{check}-rows": [0], f"{check}-video": [2]}
    assert alarms(made.root) == alarms(made.config()) == expected
    found = findings(made.root)
    for kind, path in zip(expected, (made.data_file(0), made.video_file(2)), strict=True):
        assert cause in said(found, kind) and path.name in said(found, kind)


def test_a_parquet_file_without_its_footer(v2):
    os.truncate(v2.data_file(1), 900)
    assert alarms(v2.root) == {"damaged-rows": [1]}
    assert "footer" in said(findings(v2.root), "damaged-rows")


def test_a_video_cut_short_is_found_without_decoding(v2):
    frames = [picture(code(1, step)) for step in range(20)]
    path = encode(v2.video_file(1), frames, muxer={"movflags": "faststart"})
    os.truncate(path, path.stat().st_size - 300)
    assert alarms(v2.root) == {"damaged-video": [1]}


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_videos_shorter_and_longer_than_their_rows(tmp_path, version):
    made = record(tmp_path / "data", version=version, frames={0: 15, 1: 18})
    assert alarms(made.root) == {"surplus-frames": [0], "damaged-video": [1]}
    assert "20 rows" in (text := said(findings(made.root), "damaged-video")) and "18 frames" in text


def test_offsets_after_a_bad_merge(recording):
    times = {"videos/head/from_timestamp": [0, 1.2, 9], "videos/head/to_timestamp": [1.2, 3.2, 9.7]}
    recording.set_episodes(times)
    assert alarms(recording.root)["damaged-video"] == [2]
    assert "the file ends at 3.900 s" in said(findings(recording.root), "damaged-video")


def test_offsets_that_have_drifted_from_the_frames(recording):
    recording.set_episodes({"videos/head/from_timestamp": [0, 1.2, 3.203]})
    assert alarms(recording.root) == {"frame-times": [2]}


def test_rates_that_disagree(v2):
    v2.set_info(fps=12.5)
    v2.declare("head", dtype="video", shape=[*SIZE, 3], info={"video.fps": 10})
    found = findings(v2.root)
    assert said(found, "frame-rate").count("runs at 10 fps") == 3
    assert "`video.fps` 10" in said(found, "frame-rate")
    assert "at 10 rows a second where `fps` is 12.5" in said(found, "timestamps")


def test_a_stream_that_is_not_as_declared(recording):
    recording.declare("head", dtype="video", shape=[480, 640, 3], info={"video.codec": "av1"})
    text = said(findings(recording.root), "stream")
    assert "declared as av1, but is h264" in text and "frames are [64, 96]" in text
    recording.declare("head", dtype="video", shape=[3, *SIZE], info={"video.codec": "libx264"})
    assert alarms(recording.root) == {}


def test_depth_cameras(v2):
    frames = [picture(step) for step in range(12)]
    encode(v2.video_file(0), frames, "hevc-open-gop", pix_fmt="gray12le")
    assert alarms(v2.root) == {"undeclared-depth": []}
    v2.declare("head", dtype="video", video_info={"video.is_depth_map": True})
    assert alarms(v2.root) == {} and "'head'" in said(findings(v2.root), "depth-camera")


def test_a_scrambled_episode_table(tmp_path):
    made = record(tmp_path / "data", (5, 6, 7, 8), per_file=2, codec="png")
    made.set_episodes(
        {
            "data/file_index": [0, 0, 0, 1],
            "dataset_to_index": [5, 3, 18, 26],
            "length": [5, 6, 7, 9],
        }
    )
    assert alarms(made.root) == {"stale-pointer": [2], "row-range": [1], "damaged-rows": [3]}


def test_metadata_of_a_larger_dataset(tmp_path):
    made = record(tmp_path / "data", {0: 5, 4: 6, 9: 7})
    made.set_info(total_episodes=50, total_frames=18, total_tasks=7, splits={"train": "3:50"})
    table = pd.read_parquet(made.root / EPISODES)
    table[:1].to_parquet(made.root / EPISODES)
    table[1:].to_parquet((made.root / EPISODES).with_name("file-001.parquet"))
    pd.DataFrame({"task_index": [1, 0]}, ["task 1", "task 0"]).to_parquet(
        made.root / "meta/tasks.parquet"
    )
    made.declare("language_events", dtype="language")
    found = findings(made.root)
    assert alarms(made.root) == {"totals": [], "splits": [0]}
    assert [key in said(found, "totals") for key in ("episodes`", "frames`", "tasks`")] == [1, 0, 1]
    for words in ("gaps", "in 2 files", "order of their numbers", "language_events"):
        assert words in said(found, "layout")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda made: (made.root / "meta/info.json").write_text("{"), "not valid JSON"),
        (lambda made: edit_table(made.root / EPISODES, lambda table: table[:0]), "no episodes"),
        (lambda made: shutil.rmtree(made.root / "meta/episodes"), "has neither"),
        (lambda made: (made.root / "meta/tasks.parquet").unlink(), "hold the prompts"),
        (lambda made: made.set_info(splits={"train": "all"}), "first:end"),
        (lambda made: made.set_info(video_path=None), "video_path"),
        (lambda made: made.set_info(video_path="../{video_key}.mp4"), "outside the dataset"),
    ],
)
def test_metadata_that_cannot_be_used(recording, damage, words):
    damage(recording)
    for target in (recording.root, recording.config()):
        report = examine(target, workers=0)
        assert any(words in finding.problem for finding in report.lasting_errors())


def test_a_bad_column_hides_nothing_and_matters_only_if_used(recording):
    recording.declare("effort", dtype="float32", shape=[2])
    recording.declare("observation.state", dtype="float32", shape=[5])
    recording.set_cell("action", 13, np.float32([np.inf, 0, 0]))
    assert alarms(recording.root) == {"column": [], "bad-values": [1]}
    assert alarms(recording.config(state_keys=[])) == {"bad-values": [1]}


def test_a_config_is_judged_by_what_it_reads(tmp_path):
    made = record(tmp_path / "data", version="v2.1", cameras=("head", "wrist"))
    made.video_file(1, "wrist").unlink()
    both = made.config(multiview=True, camera_layout=["head", "wrist", None])
    assert alarms(made.config(target_camera="head")) == alarms(both, "episodes=[0,2]") == {}
    assert alarms(both, "val_fraction=0.3") == {"missing-video": [1]}
    for key in ("black_fill_failed_cameras", "skip_missing_episodes"):
        assert [f.level for f in findings(both | {key: True}) if f.episodes] == ["warning"]
    with pytest.raises(DatasetError, match="no camera 'top'"):
        findings(made.config(target_camera="top"))


def test_each_root_of_a_folder_is_examined(tmp_path):
    roots = [record(tmp_path / "all" / name) for name in "abc"]
    roots[0].set_cell("action", 0, np.float32([np.inf, 0, 0]))
    roots[2].data_file().unlink()
    for target in (tmp_path / "all", roots[0].config(dataset_dir=str(tmp_path / "all"))):
        report = examine(target, workers=0)
        assert len(report.examined) == 3
        assert report.exclusions() == {str(roots[0].root): [0]}
        assert [f.folder for f in report.lasting_errors()] == [str(roots[2].root)]


def test_constant_dimensions_are_named(recording):
    edit_table(
        recording.data_file(),
        lambda rows: rows.assign(action=[np.float32([a, 7, 1e-8 * c]) for a, _, c in rows.action]),
    )
    recording.declare("action", dtype="float32", shape=[3], names={"motors": ["x", "y", "z"]})
    assert alarms(recording.config()) == {"constant-dimensions": []}
    assert "1 (y), 2 (z)." in said(findings(recording.root), "constant-dimensions")


def numpy_statistics(rows):
    moments = {name: getattr(rows, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
    return moments | {f"q{q:02}": np.percentile(rows, q, axis=0).tolist() for q in (1, 99)}


@pytest.mark.parametrize(
    ("field", "check"),
    [*((field, "stored-statistics") for field in ("min", "max", "mean", "std")),
     ("q99", "stored-quantiles")],
)  # fmt: skip
def test_stored_statistics_against_the_rows(recording, field, check):
    stored = numpy_statistics(np.concatenate(list(recording.actions.values())))
    path = recording.root / "meta/stats.json"
    path.write_text(json.dumps({"action": stored}))
    assert not [f for f in findings(recording.root) if f.check.startswith("stored")]
    assert alarms(recording.root, "episodes=[2]") == {}
    true, stored[field][1] = stored[field][1], stored[field][1] + 1
    path.write_text(json.dumps({"action": stored}))
    expected = f"{field} of dimension 1 is {true + 1:.5g} where the rows give {true:.5g}"
    assert expected in said(findings(recording.root), check)


def test_a_deviation_lost_to_cancellation(recording):
    rows = np.concatenate(list(recording.actions.values())) / 10 + 1000
    edit_table(recording.data_file(), lambda table: table.assign(action=list(rows)))
    stored = numpy_statistics(rows.astype(float)) | {"std": [0, 0, 0]}
    (recording.root / "meta/stats.json").write_text(json.dumps({"action": stored}))
    assert "std of dimension 0 is 0 " in said(findings(recording.root), "stored-statistics")


def test_statistics_by_episode(v2):
    def write(actions):
        lines = (
            json.dumps({"episode_index": episode, "stats": {"action": numpy_statistics(rows)}})
            for episode, rows in actions.items()
        )
        (v2.root / "meta/episodes_stats.jsonl").write_text("\n".join(lines))

    write(v2.actions)
    assert alarms(v2.root) == {}
    write(v2.actions | {1: v2.actions[1] * 2})
    assert alarms(v2.root) == {"stored-statistics": []} and alarms(v2.root, "episodes=[0,2]") == {}


@pytest.mark.parametrize("text", ["{", "[]", '{"action": 3}', '{"action": {"min": [[1], 2]}}'])
def test_malformed_statistics_are_only_a_warning(recording, text):
    (recording.root / "meta/stats.json").write_text(text)
    assert alarms(recording.root) == {"stored-statistics": []}


@pytest.mark.parametrize("codec", ["h264-bframes", "av1"])
def test_deep_finds_black_and_frozen_cameras(tmp_path, codec):
    made = record(tmp_path / "data", [40] * 6, version="v2.1")
    live, black = [picture(step) for step in range(40)], np.zeros((*SIZE, 3), np.uint8)
    stalled = live[:10] + live[10:11] * 25 + live[35:]
    clips = [[black] * 40, live[:1] * 40, [black] * 3 + live[3:], stalled, stalled]
    for episode, clip in enumerate(clips):
        encode(made.video_file(episode), clip, codec)

    def rest(rows):
        for column in ("action", "observation.state"):
            rows[column] = [rows[column][10 if 10 <= step < 35 else step] for step in range(40)]

    edit_table(made.data_file(4), rest)
    assert alarms(made.root) == {}
    expected = {
        "black-camera": [0],
        "frozen-camera": [1],
        "black-frames": [2],
        "frozen-frames": [3],
    }
    assert alarms(made.root, deep=True, workers=2) == expected
    assert "steps 10 to 34" in said(findings(made.root, deep=True), "frozen-frames")


def test_deep_finds_damage_inside_a_video_or_picture(v2, tmp_path):
    data = bytearray(v2.video_file(1).read_bytes())
    middle = len(data) // 2
    data[middle : middle + 300] = bytes(300)
    v2.video_file(1).write_bytes(data)
    stills = record(tmp_path / "stills", codec="png")
    stills.set_cell("head", 15, {"bytes": b"not a picture", "path": "x.png"})
    for made in (v2, stills):
        assert alarms(made.root, deep=True) == {"damaged-video": [1]}


def test_an_episode_that_crashes_its_worker_is_singled_out(v2, monkeypatch):
    watch = pictures.CameraCheck._watch

    def crashing(self, notebook, episode):
        return os._exit(1) if episode == 1 else watch(self, notebook, episode)

    monkeypatch.setattr(pictures.CameraCheck, "_watch", crashing)
    assert alarms(v2.root, deep=True, workers=2) == {"damaged-video": [1]}


DRIFT = {"timestamps": ["up to 4.9 frames", "start at 0.05"], "statistics-files": ["no quantiles"]}
WRONG_QUANTILES = {
    "stored-quantiles": ["'action', q01 of dimension 0 is 76.548 where the rows give 46"]
}
REAL_FAULTS = {
    "gr1-pickplace-v20": {
        "missing-camera": ["observation.images.egoview"],
        "timestamps": ["start at 0.05 s"],
        "splits": ["0:100"],
        "totals": ["`total_videos` is 2", "`total_chunks` is 0"],
        "constant-dimensions": ["25 of the 44 dimensions of 'action'"],
        "task-labels": ["'valid'"],
        "slow-seeking": ["h264 with B-frames"],
        "layout": ["absent: frame_index", "float64", "variable-length", "a float", "video_info"],
    },
    "cr5-real-v21": DRIFT | {"statistics-files": ["stats.json None it is absent", "no quantiles"]},
    "cr5-real-v30": DRIFT,
    "franka-3cam-v21": {
        "missing-video": [
            f"video.base_view{n}/episode_00000{e}.mp4" for n in ("", "_2") for e in (0, 1, 3)
        ],
        "no-usual-column": ["'action'", "'observation.state'", "action.joints"],
        "binary-column": ["annotation.", "pickles"],
        "layout": ["shape [1]", "task_data", "float64"],
    },
    "pusht-image-v30": WRONG_QUANTILES | {"layout": ["stored as pictures"]},
    "pusht-novideo-v30": {"missing-camera": ["file-000.mp4"], "layout": ["video_info"]},
}


@pytest.mark.parametrize("name", REAL_FAULTS)
def test_the_known_faults_of_real_datasets_and_no_others(real_data, tmp_path, name):
    found = findings(shutil.copytree(real_data / name, tmp_path / name))
    for check, phrases in REAL_FAULTS[name].items():
        assert [phrase for phrase in phrases if phrase not in said(found, check)] == []
    assert {f.check for f in found if f.level != "note"} <= set(REAL_FAULTS[name])
