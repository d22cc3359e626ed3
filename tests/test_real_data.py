"""Other people's recordings, against pandas and a plain sequential decode."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from test_workers import assert_same
from videos import plain_decode, psnr

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import build_dataset

pytestmark = pytest.mark.filterwarnings("ignore:.*(drift|constant):openwam.DatasetWarning")
FRANKA = {"action_keys": ["action.joints", "action.gripper_close"], "state_keys": ["state.joints"]}
FRANKA_CAMERAS = ["video.base_view", "video.ego_view", "video.base_view_2"]


@pytest.fixture
def build(real_data, tmp_path):
    def build(name, **settings):
        # Links keep any write away from the originals, whatever their permissions.
        root = tmp_path / name
        if not root.exists():
            (root / "meta").mkdir(parents=True)
            for path in [*(real_data / name).iterdir(), *(real_data / name / "meta").iterdir()]:
                if path.name != "meta":
                    (root / path.relative_to(real_data / name)).symlink_to(path)
        return build_dataset(
            {"type": "lerobot", "dataset_dir": root, "follow_links": True, **settings}
        )

    return build


def check(dataset, root, tiles, action_keys=("action",), state_keys=("observation.state",)):
    """Compare every sample, which `window_stride` thins, with the files."""
    table = pd.concat(map(pd.read_parquet, sorted(root.glob("data/*/*.parquet"))))
    table = table[table["episode_index"].isin(dataset._eps_df["episode_index"])]
    actions, states = (
        np.column_stack([np.stack(table[key]) for key in keys]).astype(float)
        for keys in (action_keys, state_keys)
    )
    actions, states = (
        2 * (v - v.min(0)) / np.maximum(np.ptp(v, axis=0), 1e-6) - 1 for v in (actions, states)
    )
    if (root / "meta/tasks.jsonl").exists():
        tasks = pd.read_json(root / "meta/tasks.jsonl", lines=True).set_index("task_index")["task"]
    else:
        tasks = {
            n: text
            for text, n in pd.read_parquet(root / "meta/tasks.parquet")["task_index"].items()
        }
    current = None
    for sample in dataset:
        episode, start = sample["episode_index"], sample["start_frame"]
        rows = np.flatnonzero(table["episode_index"] == episode)
        if episode != current:
            current, frames = (
                episode,
                {camera: frames_of(root, table.iloc[rows], camera) for camera in tiles},
            )
        real = rows[start : start + 32]
        np.testing.assert_allclose(sample["action"][: len(real)], actions[real], atol=1e-6)
        np.testing.assert_allclose(sample["proprio"][0], states[real[0]], atol=1e-6)
        assert sample["prompt"] == tasks[table["task_index"].iloc[real[0]]].strip()
        for offset, frame in zip(range(0, 33, 4), sample["video"], strict=True):
            for camera, box in tiles.items():
                tile, source = frame.crop(box), frames[camera][min(start + offset, len(rows) - 1)]
                assert psnr(tile, Image.fromarray(source).resize(tile.size, Image.BILINEAR)) > 40


def frames_of(root, rows, camera):
    if camera in rows:
        return [np.asarray(Image.open(io.BytesIO(cell["bytes"]))) for cell in rows[camera]]
    return plain_decode(
        root / f"videos/chunk-000/{camera}/episode_{rows['episode_index'].iloc[0]:06d}.mp4"
    )


def test_cr5(build, real_data):
    with pytest.warns(DatasetWarning, match="timestamps drift"):
        check(
            build("cr5-real-v21", window_stride=23),
            real_data / "cr5-real-v21",
            {"observation.images.top": None},
        )


def test_cr5_is_the_same_in_both_versions(build):
    old, new = (build(name, num_frames=9) for name in ("cr5-real-v21", "cr5-real-v30"))
    assert len(old) == len(new) == 530
    for first, second in zip(old, new, strict=True):
        assert_same(first, second)


def test_gr1(build, real_data):
    name, camera = "gr1-pickplace-v20", "observation.images.ego_view"
    with pytest.warns(DatasetWarning, match="action dimensions are constant"):
        check(build(name, target_camera=camera, window_stride=81), real_data / name, {camera: None})
    with pytest.raises(FileNotFoundError, match=r"egoview/episode_000000\.mp4"):
        build(name, target_camera="observation.images.egoview")


def test_franka_with_its_complete_camera(build, real_data):
    dataset = build("franka-3cam-v21", target_camera="video.ego_view", window_stride=131, **FRANKA)
    check(dataset, real_data / "franka-3cam-v21", {"video.ego_view": None}, **FRANKA)


def test_franka_with_its_complete_episode(build, real_data):
    layout = {"multiview": True, "camera_layout": FRANKA_CAMERAS}
    with pytest.raises(DatasetError, match=r"no numeric column 'action'.*action\.joints"):
        build("franka-3cam-v21", **layout)
    with pytest.raises(FileNotFoundError, match=r"'video\.base_view' of episodes 0, 1, 3"):
        build("franka-3cam-v21", **layout, **FRANKA)
    boxes = [(0, 0, 320, 256), (0, 256, 160, 384), (160, 256, 320, 384)]
    dataset = build("franka-3cam-v21", episodes=[2], window_stride=67, **layout, **FRANKA)
    check(
        dataset,
        real_data / "franka-3cam-v21",
        dict(zip(FRANKA_CAMERAS, boxes, strict=True)),
        **FRANKA,
    )


def test_pusht_pictures_and_true_quantiles(build, real_data):
    dataset = build("pusht-image-v30", window_stride=19)
    check(dataset, real_data / "pusht-image-v30", {"observation.image": None})
    np.testing.assert_allclose(dataset.normalization_stats["q01"], [46.0, 64.5], atol=0.1)


def test_pusht_without_its_video(build):
    with pytest.raises(FileNotFoundError, match=r"observation\.image/chunk-000/file-000\.mp4"):
        build("pusht-novideo-v30")
