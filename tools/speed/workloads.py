"""The benchmark's datasets, written by lerobot from real footage."""

import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

FPS = 30
EPISODE_LENGTH = 250
JOINTS = 14
NUM_FRAMES = 33
VIDEO_STRIDE = 4


@dataclass(frozen=True)
class Workload:
    """A dataset to write, and the canvas that every loader must fill from it."""

    name: str
    episodes: int
    source_size: tuple[int, int]
    canvas_size: tuple[int, int]
    tiles: tuple[tuple[int, int, int, int], ...]  # (top, left, height, width) for each camera.
    layout: str
    encoder: dict

    @property
    def cameras(self) -> list[str]:
        return [f"observation.images.cam{number}" for number in range(len(self.tiles))]


_L_TILES = ((0, 0, 256, 320), (256, 0, 128, 160), (256, 160, 128, 160))
_PAIR_TILES = ((0, 0, 224, 224), (0, 224, 224, 224))
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("A", 12, (480, 640), (384, 320), _L_TILES, "l-shape", {}),
        Workload(
            "B", 8, (480, 640), (384, 320), _L_TILES, "l-shape",
            {"vcodec": "h264", "crf": 23, "g": 60},
        ),
        Workload("C", 12, (256, 256), (224, 448), _PAIR_TILES, "horizontal", {}),
    )
}  # fmt: skip


def ensure_written(workload: Workload, footage: Path, folder: Path) -> tuple[Path, Path]:
    """The workload's LeRobot and Lance folders, written unless they exist."""
    from lerobot_lancedb.convert import convert

    root, lance_root = folder / workload.name, folder / f"{workload.name}-lance"
    for target, write in (
        (root, lambda path: _record(workload, footage, path)),
        (lance_root, lambda path: convert(path, root=root)),
    ):
        if not target.exists():
            partial = target.with_name(f"{target.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            write(partial)
            partial.rename(target)
    return root, lance_root


def _record(workload: Workload, footage: Path, root: Path) -> None:
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    clips = sorted(footage.rglob("*.mp4"))
    if not clips:
        raise SystemExit(f"No .mp4 files under {footage}.")
    joints = {"dtype": "float32", "shape": (JOINTS,), "names": None}
    camera = {
        "dtype": "video",
        "shape": (*workload.source_size, 3),
        "names": ["height", "width", "channel"],
    }
    features = {"action": joints, "observation.state": joints}
    features |= {name: dict(camera) for name in workload.cameras}
    dataset = LeRobotDataset.create(
        f"speed/{workload.name}",
        FPS,
        features,
        root=root,
        rgb_encoder=RGBEncoderConfig(**workload.encoder),
        image_writer_threads=2,
    )
    feeds = {
        name: _looped(clips, number * len(clips) // len(workload.cameras), workload.source_size)
        for number, name in enumerate(workload.cameras)
    }
    rng = np.random.default_rng(0)
    for episode in range(workload.episodes):
        for action, state in rng.normal(size=(EPISODE_LENGTH, 2, JOINTS)).astype(np.float32):
            pictures = {name: next(feed) for name, feed in feeds.items()}
            row = {"action": action, "observation.state": state, "task": f"task {episode}"}
            dataset.add_frame(row | pictures)
        dataset.save_episode()
    dataset.finalize()


def _looped(clips: list[Path], first: int, size: tuple[int, int]) -> Iterator[np.ndarray]:
    for clip in itertools.cycle(clips[first:] + clips[:first]):
        with av.open(str(clip)) as container:
            for frame in container.decode(video=0):
                yield frame.to_ndarray(height=size[0], width=size[1], format="rgb24")
