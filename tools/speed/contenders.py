"""The loaders that are timed. Each gives the same windows on the same canvas."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset
from workloads import EPISODE_LENGTH, FPS, NUM_FRAMES, VIDEO_STRIDE, Workload

from openwam.dataloader import build_dataset
from openwam.video.decoder import VideoFile

BATCH_SIZE = 4
_VIDEO_OFFSETS = range(0, NUM_FRAMES, VIDEO_STRIDE)


def in_fresh_process(job: Callable, *arguments):
    """So that nothing is cached but the files."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _fork_workers) as pool:
        return pool.submit(job, *arguments).result()


def _fork_workers() -> None:
    # As in a user's program. A spawned process would spawn them.
    multiprocessing.set_start_method("fork", force=True)


def openwam_dataset(workload: Workload, root: Path, **settings) -> Dataset:
    height, width = workload.canvas_size
    return build_dataset(
        {
            "type": "lerobot",
            "dataset_dir": root,
            "multiview": True,
            "tiling": workload.layout,
            "camera_layout": workload.cameras,
            "height": height,
            "width": width,
            "num_frames": NUM_FRAMES,
            "video_stride": VIDEO_STRIDE,
            **settings,
        }
    )


class DecodeOnly(Dataset):
    """The limit without a cache: the fewest packets decoded, and the pictures thrown away."""

    def __init__(self, workload: Workload, root: Path) -> None:
        files = [sorted(root.glob(f"videos/{camera}/*/*.mp4")) for camera in workload.cameras]
        self._paths = [str(path) for (path,) in files]  # Each camera fits in one file.
        self._length = workload.episodes * EPISODE_LENGTH

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> int:
        last = index - index % EPISODE_LENGTH + EPISODE_LENGTH - 1
        frames = [min(index + offset, last) for offset in _VIDEO_OFFSETS]
        pictures = 0
        for path in self._paths:
            with VideoFile(path) as video:
                pictures += sum(1 for _ in video.decode(frames))
        return pictures


class PeerCollator:
    """Tiles a peer's frames in the worker, in uint8 throughout, and stacks the batch."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload

    def __call__(self, items: list[dict]) -> dict[str, torch.Tensor]:
        workload = self._workload
        video = torch.empty(
            len(items), len(_VIDEO_OFFSETS), *workload.canvas_size, 3, dtype=torch.uint8
        )
        for canvas, item in zip(video.permute(0, 1, 4, 2, 3), items, strict=True):
            for camera, (top, left, height, width) in zip(
                workload.cameras, workload.tiles, strict=True
            ):
                canvas[..., top : top + height, left : left + width] = (
                    torch.nn.functional.interpolate(
                        item[camera], (height, width), mode="bilinear", antialias=True
                    )
                )
        rows = {
            key: torch.stack([item[key] for item in items])
            for key in ("action", "observation.state")
        }
        return {"video": video, **rows}


def _peer_settings(workload: Workload) -> dict:
    times = {camera: [offset / FPS for offset in _VIDEO_OFFSETS] for camera in workload.cameras}
    times["action"] = [step / FPS for step in range(NUM_FRAMES - 1)]
    return {"delta_timestamps": times, "return_uint8": True}


def loaders(
    workload: Workload, root: Path, lance_root: Path, workers: int
) -> dict[str, DataLoader]:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot_lancedb import LanceDBDataset, lance_mp_context

    def loader(dataset: Dataset, collate=list, **options) -> DataLoader:
        return DataLoader(
            dataset,
            BATCH_SIZE,
            shuffle=True,
            num_workers=workers,
            collate_fn=collate,
            persistent_workers=True,
            generator=torch.Generator().manual_seed(0),
            **options,
        )

    peer, collate = _peer_settings(workload), PeerCollator(workload)
    lerobot = LeRobotDataset(f"speed/{workload.name}", root, video_backend="torchcodec", **peer)
    return {
        "decoding alone": loader(DecodeOnly(workload, root)),
        "lerobot + torchcodec": loader(lerobot, collate),
        "lerobot-lancedb": loader(
            LanceDBDataset(root=lance_root, **peer),
            collate,
            multiprocessing_context=lance_mp_context(),
        ),
    }
