"""Our rows and frames against lerobot's, on datasets that either of us wrote."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import releases
from command_line import openwam as openwam
from recordings import code, record
from videos import SIZE, encode, number_in, picture, plain_decode, psnr

from openwam.convert.encoding import Encoding
from openwam.convert.episode import CopiedVideo, Episode
from openwam.convert.lerobot_writer import write_lerobot
from openwam.dataloader import build_dataset

LeRobotDataset = pytest.importorskip("lerobot.datasets.lerobot_dataset").LeRobotDataset
RGBEncoderConfig = pytest.importorskip("lerobot.configs.video").RGBEncoderConfig

CAMERA, FPS, LENGTHS = "observation.images.top", 30, (25, 41, 6, 30)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """lerobot turns to the Hub for whatever it finds amiss."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets-cache")


def assert_parity(root):
    settings = {
        "num_frames": 9,
        "video_stride": 2,
        "height": SIZE[0],
        "width": SIZE[1],
        "normalize_mode": None,
    }
    ours = build_dataset({"type": "lerobot", "dataset_dir": root, **settings})
    times = {
        CAMERA: [step / FPS for step in range(0, 9, 2)],
        "action": [step / FPS for step in range(8)],
    }
    theirs = LeRobotDataset("test/parity", root, delta_timestamps=times, return_uint8=True)
    assert len(ours) == len(theirs) == sum(LENGTHS)
    for index, sample in enumerate(ours):
        item = theirs[index]
        real = ~item["action_is_pad"]
        assert sample["action_mask"][:, 0].equal(real) and sample["action"][real].equal(
            item["action"][real]
        )
        assert sample["proprio"][0].equal(item["observation.state"])
        assert sample["video_mask"].equal(~item[f"{CAMERA}_is_pad"])
        assert (sample["prompt"], sample["episode_index"], sample["start_frame"]) == (
            item["task"],
            item["episode_index"],
            item["frame_index"],
        )
        assert number_in(sample["video"][0]) == index
        frames = item[CAMERA] * 255 if item[CAMERA].is_floating_point() else item[CAMERA]
        for mine, other in zip(sample["video"], frames.permute(0, 2, 3, 1).numpy(), strict=True):
            assert psnr(mine, other) > 40


def episodes():
    rng, first = np.random.default_rng(0), 0
    for number, length in enumerate(LENGTHS):
        action, state = rng.normal(size=(2, length, 3)).astype(np.float32)
        frames = [picture(first + step) for step in range(length)]
        yield Episode(
            f"task {number % 3}", {"action": action, "observation.state": state}, {CAMERA: frames}
        )
        first += length


@pytest.mark.parametrize(
    ("dtype", "encoder", "file_mb"),
    [
        ("video", {}, None),
        ("video", {}, 0.004),
        ("video", {"vcodec": "h264", "g": 20}, None),
        # lerobot cannot seek in the open GOPs that it writes by default.
        (
            "video",
            {"vcodec": "hevc", "g": 20, "extra_options": {"x265-params": "open-gop=0"}},
            None,
        ),
        ("image", {}, None),
    ],
    ids=str,
)
def test_datasets_that_lerobot_wrote(tmp_path, dtype, encoder, file_mb):
    vector = {"dtype": "float32", "shape": (3,), "names": None}
    camera = {"dtype": dtype, "shape": (*SIZE, 3), "names": ["height", "width", "channel"]}
    writer = LeRobotDataset.create(
        "test/parity",
        FPS,
        {"action": vector, "observation.state": vector, CAMERA: camera},
        root=tmp_path / "data",
        use_videos=dtype == "video",
        rgb_encoder=RGBEncoderConfig(**encoder),
        video_files_size_in_mb=file_mb,
        data_files_size_in_mb=file_mb,
    )
    for episode in episodes():
        for step, frame in enumerate(episode.videos[CAMERA]):
            row = {name: values[step] for name, values in episode.columns.items()}
            writer.add_frame(row | {CAMERA: frame, "task": episode.task})
        writer.save_episode(parallel_encoding=False)
    writer.finalize()
    if file_mb:
        assert len(list(tmp_path.rglob("*.mp4"))) > 1
    assert_parity(tmp_path / "data")


@pytest.mark.parametrize(
    "encoding", [Encoding(), Encoding("hevc", gop=20), Encoding("av1")], ids=str
)
def test_lerobot_reads_what_we_write(tmp_path, encoding):
    write_lerobot(tmp_path / "data", episodes(), FPS, encoding=encoding)
    assert_parity(tmp_path / "data")


def test_lerobot_reads_copied_packets_that_lead_and_trail(tmp_path):
    def copied(episode):
        pictures = [picture(4000)] * 3 + episode.videos[CAMERA] + [picture(4001)] * 2
        video = CopiedVideo(lambda path, fps: encode(path, pictures, "h264-bframes", fps), lead=3)
        return replace(episode, videos={CAMERA: video})

    write_lerobot(tmp_path / "data", map(copied, episodes()), FPS)
    assert_parity(tmp_path / "data")


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_lerobots_script_and_ours_convert_our_v21(tmp_path, openwam, codec):
    from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

    write_lerobot(tmp_path / "data", episodes(), FPS, format="v2.1", encoding=Encoding(codec))
    assert openwam("convert", "lerobot", "data", "ours")[0] == 0
    convert_dataset("test/parity", root=tmp_path / "data", push_to_hub=False)
    ours, theirs = (LeRobotDataset("test/parity", tmp_path / name) for name in ("ours", "data"))
    for name in ("ours", "data"):
        assert_parity(tmp_path / name)
    for feature, block in theirs.meta.stats.items():
        for name, values in block.items():
            np.testing.assert_allclose(ours.meta.stats[feature][name], values, atol=1e-9)


def test_lerobot_reads_every_kind_of_column(tmp_path):
    def enriched(episode):
        steps = np.arange(len(episode.columns["action"]))
        extras = {
            "pose": np.eye(4, dtype="f4")[:3] * steps[:, None, None].astype("f4"),
            "reward": steps[:, None] / 2,
            "done": steps == steps[-1],
            "phase": np.array([f"阶段 {step}" for step in steps]),
        }
        return replace(episode, columns=episode.columns | extras, details={"note": episode.task})

    write_lerobot(tmp_path / "data", map(enriched, episodes()), FPS)
    dataset = LeRobotDataset("test/parity", tmp_path / "data")
    item = dataset[24]
    assert item["pose"].tolist() == (24 * np.eye(4)[:3]).tolist()
    assert (item["reward"], item["done"], item["phase"]) == (12, True, "阶段 24")


def test_lerobot_can_edit_what_we_write(tmp_path):
    from lerobot.datasets.dataset_tools import delete_episodes

    write_lerobot(tmp_path / "data", episodes(), FPS)
    dataset = LeRobotDataset("test/parity", tmp_path / "data")
    shorter = delete_episodes(dataset, [0], tmp_path / "shorter", "test/shorter")
    assert len(shorter) == sum(LENGTHS[1:]) and number_in(pixels(shorter[0][CAMERA])) == LENGTHS[0]


def pixels(frame):
    return (frame * 255).round().permute(1, 2, 0).numpy().astype(np.uint8)


def assert_rows_and_frames(root, states, cameras):
    """Camera c shows `code(episode, step, c)`."""
    dataset = LeRobotDataset("test/parity", root)
    places = [(episode, step) for episode, rows in enumerate(states) for step in range(len(rows))]
    assert len(dataset) == len(places)
    for index, (episode, step) in enumerate(places):
        item = dataset[index]
        np.testing.assert_allclose(item["observation.state"], states[episode][step], atol=1e-6)
        shown = [number_in(pixels(item[camera])) for camera in cameras]
        assert shown == [code(episode, step, place) for place in range(len(cameras))]


@pytest.mark.parametrize("benchmark", ["robotwin", "robodojo"])
def test_lerobot_reads_converted_hdf5(tmp_path, openwam, benchmark):
    release = getattr(pytest.importorskip("hdf5_releases"), benchmark)(tmp_path / "data")
    variant = ["--variant", "clean_50"] * (benchmark == "robotwin")
    assert openwam("convert", benchmark, "data", "out", *variant)[0] == 0
    cameras = [f"observation.images.cam_{name}" for name in ("high", "left_wrist", "right_wrist")]
    assert_rows_and_frames(tmp_path / "out", release.states, cameras)


def test_lerobot_reads_converted_vlabench(tmp_path, openwam):
    _, canonical = (releases.vlabench(tmp_path / name, name) for name in ("native", "canonical"))
    assert openwam("convert", "vlabench", "native", "out")[0] == 0
    table = pd.read_parquet(tmp_path / "canonical/data")
    states = [np.stack(rows) for _, rows in table.groupby("episode_index")["observation.state"]]
    assert_rows_and_frames(tmp_path / "out", states, canonical.cameras)


def test_lerobot_reads_converted_pictures(tmp_path, openwam):
    made = record(tmp_path / "data", version="v2.1", codec="png")
    assert openwam("convert", "lerobot", "data", "out")[0] == 0
    assert_rows_and_frames(tmp_path / "out", list(made.states.values()), ["head"])


@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("cr5-real-v21", "observation.images.top"),
        ("gr1-pickplace-v20", "observation.images.ego_view"),
    ],
)
def test_lerobot_reads_converted_real_data_whose_clock_drifts(openwam, real_data, name, camera):
    assert openwam("convert", "lerobot", real_data / name, "out", "--camera", camera)[0] == 0
    dataset = LeRobotDataset("test/parity", Path("out").absolute(), episodes=[4])
    frames = plain_decode(real_data / name / f"videos/chunk-000/{camera}/episode_000004.mp4")
    table = pd.read_parquet(real_data / name / "data/chunk-000/episode_000004.parquet")
    assert len(dataset) == len(frames)
    for step in (0, 1, len(frames) // 2, len(frames) - 1):
        np.testing.assert_allclose(dataset[step]["action"], table["action"][step], 1e-6)
        assert psnr(pixels(dataset[step][camera]), frames[step]) > 50
