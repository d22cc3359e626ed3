"""Our rows and frames against lerobot's, on datasets that lerobot wrote."""

import numpy as np
import pytest
from videos import SIZE, number_in, picture, psnr

from openwam.convert.lerobot_writer import Episode, write_lerobot
from openwam.dataloader import build_dataset

LeRobotDataset = pytest.importorskip("lerobot.datasets.lerobot_dataset").LeRobotDataset
RGBEncoderConfig = pytest.importorskip("lerobot.configs.video").RGBEncoderConfig

CAMERA, FPS, LENGTHS = "observation.images.top", 30, (25, 41, 6, 30)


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


def test_lerobot_reads_what_we_write(tmp_path):
    write_lerobot(tmp_path / "data", episodes(), FPS)
    assert_parity(tmp_path / "data")
