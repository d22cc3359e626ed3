"""RoboTwin's HDF5 files: windows a second without a frame cache, and opening the whole release."""

import argparse
import json
import shutil
import statistics
import time
from functools import partial
from pathlib import Path

import cv2
import h5py
import numpy as np
from contenders import in_fresh_process
from PIL import Image
from workloads import NUM_FRAMES, VIDEO_STRIDE, WORKLOADS, _looped

from openwam.config import load_config
from openwam.dataloader import build_dataset

CAMERAS = ("head_camera", "left_camera", "right_camera")
STEPS, EPISODES = 220, 4
VARIANTS = {"clean_50": 50, "randomized_500": 500}


def write_episode(leaf: Path, number: int, jpegs: dict[str, list[bytes]]) -> Path:
    """Without `jpegs`, the cameras' datasets take no space."""
    rng, path = np.random.default_rng(number), leaf / f"data/episode{number}.hdf5"
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for side in ("left", "right"):
            pose = rng.normal(size=(STEPS, 7)).astype(np.float32)
            pose[:, 3:] /= np.linalg.norm(pose[:, 3:], axis=1, keepdims=True)
            file[f"endpose/{side}_endpose"] = pose
            file[f"endpose/{side}_gripper"] = rng.random(STEPS, np.float32)
        for camera in CAMERAS:
            data = np.array(jpegs[camera]) if jpegs else None
            dtype = None if jpegs else "S20000"
            file.create_dataset(f"observation/{camera}/rgb", (STEPS,), dtype, data)
    (leaf / "instructions").mkdir(exist_ok=True)
    (leaf / f"instructions/episode{number}.json").write_text(json.dumps({"seen": ["a", "b"]}))
    return path


def write_footage(root: Path, footage: Path, size: tuple[int, int]) -> None:
    clips = sorted(footage.rglob("*.mp4"))
    feeds = {name: _looped(clips, n * len(clips) // 3, size) for n, name in enumerate(CAMERAS)}
    for number in range(EPISODES):
        jpegs = {
            name: [cv2.imencode(".jpg", next(feed))[1].tobytes() for _ in range(STEPS)]
            for name, feed in feeds.items()
        }
        write_episode(root / "task/aloha-agilex_clean_50", number, jpegs)


def write_release(root: Path, tasks: int) -> None:
    for variant, count in VARIANTS.items():
        for number in range(count):
            write_episode(root / f"task0/aloha-agilex_{variant}", number, {})
    for task in range(1, tasks):
        shutil.copytree(root / "task0", root / f"task{task}")


def plain_window(paths: list[Path], stride: int, index: int) -> list[Image.Image]:
    """Decodes every JPEG of the window with OpenCV, and composes each `stride`-th with Pillow."""
    episode, start = divmod(index, STEPS - 1)
    with h5py.File(paths[episode]) as file:
        rows = [file[f"observation/{name}/rgb"][start : start + NUM_FRAMES] for name in CAMERAS]
    views = [[cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1) for jpeg in row] for row in rows]
    canvases = []
    for step in range(0, len(views[0]), stride):
        canvases.append(Image.new("RGB", (320, 384)))
        for view, (top, left, height, width) in zip(views, WORKLOADS["A"].tiles, strict=True):
            tile = Image.fromarray(view[step]).resize((width, height), Image.Resampling.BILINEAR)
            canvases[-1].paste(tile, (left, top))
    return canvases


def windows_a_second(root: Path, rounds: int, seconds: float) -> dict[str, float]:
    """Whole windows, at random, on one core. The contenders take turns."""
    cv2.setNumThreads(1)
    overrides = [f"dataset_dir={root}", "variant=clean_50", "frame_cache_gb=0"]
    dataset, paths = build_dataset(load_config("robotwin", overrides)), sorted(root.rglob("*.hdf5"))
    contenders = {
        "openwam": dataset.__getitem__,
        "decode 99, compose 33": partial(plain_window, paths, 1),
        "decode 99, compose 9": partial(plain_window, paths, VIDEO_STRIDE),
    }
    rng, rates = np.random.default_rng(0), {name: [] for name in contenders}
    for _ in range(rounds):
        for name, read in contenders.items():
            began, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - began) < seconds:
                read(int(rng.integers(EPISODES) * (STEPS - 1) + rng.integers(STEPS - NUM_FRAMES)))
                count += 1
            rates[name].append(count / elapsed)
    return {name: statistics.median(values) for name, values in rates.items()}


def seconds_to_open(root: Path) -> float:
    began = time.perf_counter()
    build_dataset(load_config("robotwin", [f"dataset_dir={root}"]))
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of real footage")
    parser.add_argument("folder", type=Path, help="where the datasets are written and kept")
    parser.add_argument(
        "--jobs", nargs="+", choices=["windows", "open"], default=["windows", "open"]
    )
    parser.add_argument("--tasks", type=int, default=50, help="each has 550 episode files")
    parser.add_argument("--rounds", type=int, default=5, help="the median counts")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a turn")
    arguments = parser.parse_args()

    for size in ((240, 320), (480, 640)) if "windows" in arguments.jobs else ():
        if not (root := arguments.folder / f"robotwin-{size[0]}").exists():
            write_footage(root, arguments.footage, size)
        rates = windows_a_second(root, arguments.rounds, arguments.seconds)
        for name, rate in rates.items():
            print(f"{size}, {name}: {rate:.1f} a second; openwam is {rates['openwam'] / rate:.1f}x")
    if "open" in arguments.jobs:
        if not (root := arguments.folder / f"robotwin-{arguments.tasks}-tasks").exists():
            write_release(root, arguments.tasks)
        runs = range(1 + arguments.rounds)
        first, *later = (in_fresh_process(seconds_to_open, root) for _ in runs)
        print(
            f"{arguments.tasks * 550} files: {first:.1f} s, then {statistics.median(later):.2f} s"
        )


if __name__ == "__main__":
    main()
