"""Every window shows the right frames, or says why it cannot."""

import numpy as np
import pytest
from recordings import EPISODES, at, code, edit_table, png, record, shown
from videos import CODECS, encode, join, picture, shift

from openwam import DatasetError, DatasetWarning
from openwam.errors import FrameError

FROM, TO = "videos/head/from_timestamp", "videos/head/to_timestamp"


def pictures(lengths):
    return [picture(code(e, step)) for e, length in lengths.items() for step in range(length)]


@pytest.mark.parametrize("codec", [*CODECS, "png"])
@pytest.mark.parametrize("layout", [{}, {"joined": True}, {"version": "v2.1"}], ids=str)
def test_every_frame_of_every_window(tmp_path, codec, layout):
    made = record(tmp_path, (23, 31, 4), codec=codec, **layout)
    made.assert_frames(made.build())


@pytest.mark.parametrize(
    ("codec", "fps"),
    [("h264-open-gop", 10000 / 1001), ("hevc-open-gop", 3), ("av1", 3), ("mpeg4-bframes", 3)],
)
def test_deep_in_a_file_over_twenty_minutes_long(tmp_path, codec, fps):
    made = record(tmp_path, [int(41 * fps)] * 30 + [23, 17], codec=codec, fps=fps)
    assert sum(made.lengths.values()) / fps > 20 * 60
    made.assert_frames(made.build(), episodes=[30, 31])


@pytest.mark.parametrize("drift", [0.2, -0.2])
def test_summed_offsets_that_drift_by_many_frames(tmp_path, drift):
    made = record(tmp_path, [6] * 30, frames={4: 9})
    frames = np.array([9 if e == 4 else 6 for e in range(30)])
    ends = np.cumsum(frames + drift) / 10
    made.set_episodes({FROM: np.append(0, ends[:-1]), TO: ends})
    made.assert_frames(made.build())


def test_frame_times_off_the_ideal_grid(recording):
    jitter = np.random.default_rng(0).integers(-2, 3, 39) * (np.arange(39) % 38 > 0)
    encode(
        recording.video_file(),
        pictures(recording.lengths),
        fps=100,
        steps=10 * np.arange(39) + jitter,
    )
    recording.assert_frames(recording.build())


def test_a_stream_that_starts_late(recording):
    clip = encode(recording.root / "clip.mp4", pictures(recording.lengths), "h264-bframes")
    shift(recording.video_file(), clip, 0.2)
    recording.assert_frames(recording.build())


@pytest.mark.parametrize("clock", [lambda t: t * 1.3, lambda t: t + 0.1], ids=["drifting", "late"])
def test_wall_clock_timestamps_are_reported_and_do_not_pick_the_frames(recording, clock):
    edit_table(recording.data_file(), lambda rows: rows.assign(timestamp=clock(rows["timestamp"])))
    with pytest.warns(DatasetWarning, match="timestamps drift up to") as reports:
        recording.assert_frames(recording.build())
    assert len(reports) == 1


def test_a_fractional_rate_is_not_truncated(tmp_path):
    made = record(tmp_path, (40, 45, 50), fps=29.97)
    dataset = made.build()
    assert dataset.fps == 29.97
    made.assert_frames(dataset)


@pytest.mark.parametrize("stream_fps", [8, 11, 25])
def test_a_stream_at_another_rate_is_reported_and_counted(recording, stream_fps):
    encode(recording.video_file(), pictures(recording.lengths), fps=stream_fps)
    with pytest.warns(DatasetWarning, match=f"runs at {stream_fps} fps, but .* says 10"):
        recording.assert_frames(recording.build())


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_a_short_video_names_episode_camera_file_and_both_counts(tmp_path, version):
    made = record(tmp_path, version=version, frames={1: 17})
    dataset = made.build(dataset_id="kitchen")
    message = r"kitchen, episode 1, camera 'head': the episode has 20 rows, but .*\.mp4 holds 17"
    with pytest.raises(FrameError, match=message):
        at(dataset, 1)
    made.assert_frames(dataset, episodes=[0, 2])


def test_frames_dropped_in_the_middle_are_not_papered_over(recording):
    kept = [step for step in range(39) if step != 20]
    all_pictures = pictures(recording.lengths)
    encode(recording.video_file(), [all_pictures[step] for step in kept], steps=kept)
    dataset = recording.build()
    with pytest.warns(DatasetWarning), pytest.raises(FrameError, match=r"20 rows, but .* holds 19"):
        at(dataset, 1)
    recording.assert_frames(dataset, episodes=[0, 2])


@pytest.mark.parametrize("first_clip", [10, 5, 4, 15])
def test_offsets_added_up_from_lengths_never_borrow_from_a_neighbour(recording, first_clip):
    clips = [
        encode(recording.root / f"{episode}.mp4", pictures({episode: frames}), "h264-one-gop")
        for episode, frames in (recording.lengths | {0: first_clip}).items()
    ]
    join(recording.video_file(), clips)
    dataset = recording.build()
    for episode in range(3):
        with pytest.raises(FrameError, match=f"episode {episode}"):
            at(dataset, episode)


@pytest.mark.parametrize("version", ["v3.0", "v2.0"])
def test_the_tail_of_a_discarded_take_is_passed_over(tmp_path, version):
    made = record(tmp_path, version=version, frames={0: 19, 2: 8})
    made.assert_frames(made.build())


@pytest.mark.filterwarnings("ignore::openwam.DatasetWarning")
def test_surplus_frames_that_are_no_tail_are_an_error(tmp_path):
    made = record(tmp_path, version="v2.1")
    encode(made.video_file(0), pictures({0: 36}), fps=30)
    with pytest.raises(FrameError, match="holds 36 frames for it, whose times do not match"):
        made.build()[0]


def test_offsets_past_the_end_of_the_file_are_not_clamped(recording):
    recording.set_episodes({FROM: [0, 1.2, 50], TO: [1.2, 3.2, 50.7]})
    dataset = recording.build()
    with pytest.raises(FrameError, match=r"start at 50\.000 s, but the file ends at 3\.900 s"):
        at(dataset, 2)
    recording.assert_frames(dataset, episodes=[0, 1])


def test_a_pointer_to_the_wrong_file_is_caught_by_the_overlap(tmp_path):
    made = record(tmp_path, (12, 20, 7), per_file=2)
    made.set_episodes({"videos/head/file_index": [0, 0, 0]})
    for episode in (0, 2):
        with pytest.raises(FrameError, match="episodes 0 and 2 both claim"):
            at(made.build(), episode)


def test_the_stream_is_trusted_over_the_declared_codec(tmp_path):
    made = record(tmp_path, codec="mpeg4-bframes")
    made.declare("head", dtype="video", shape=[480, 640, 3], info={"video.codec": "av1"})
    made.assert_frames(made.build())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            "Git LFS pointer",
        ),
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "interrupted"),
    ],
)
def test_an_unreadable_video_names_its_likely_cause(recording, content, cause):
    recording.video_file().write_bytes(content(recording.video_file().read_bytes()))
    with pytest.raises(FrameError, match=rf"episode 0, camera 'head': .*file-000\.mp4 .*{cause}"):
        recording.build()[0]


def test_a_damaged_picture_in_parquet_is_an_error_and_does_not_disturb_statistics(tmp_path):
    made = record(tmp_path, codec="png")
    made.set_cell("head", 14, {"bytes": png(picture(0))[:60], "path": None})
    dataset = made.build()
    with pytest.raises(FrameError, match=r"episode 1, camera 'head': in .*\.parquet, .* step 2"):
        at(dataset, 1)
    made.assert_frames(dataset, episodes=[0, 2])


def test_a_picture_stored_by_path_is_read_only_from_inside_the_dataset(tmp_path):
    made = record(tmp_path / "data", codec="png")
    for path in (made.root / "own.png", tmp_path / "other.png"):
        path.write_bytes(png(picture(777)))
    made.set_cell("head", 0, {"bytes": None, "path": "own.png"})
    made.set_cell("head", 1, {"bytes": None, "path": "../other.png"})
    dataset = made.build()
    assert shown(dataset[0])[0] == 777
    with pytest.raises(DatasetError, match="outside the dataset"):
        dataset[1]


@pytest.mark.filterwarnings("ignore::openwam.DatasetWarning")
def test_a_tail_on_the_last_episode_does_not_hide_frames_lost_earlier(tmp_path):
    made = record(tmp_path, frames={2: 9})
    encode(made.video_file(), pictures({0: 10, 1: 20, 2: 9}))
    with pytest.raises(FrameError, match="none of its offsets can be trusted"):
        at(made.build(), 1)


def test_frames_that_no_episode_claims_are_reported(tmp_path):
    made = record(tmp_path, codec="h264-one-gop", joined=True)
    edit_table(tmp_path / EPISODES, lambda frame: frame[:2])
    with pytest.warns(
        DatasetWarning, match="has 39 frames, but its episodes claim only the first 32"
    ):
        made.assert_frames(made.build(), episodes=[0, 1])
