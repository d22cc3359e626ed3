"""Opening time, worker memory and statistics on large datasets, beside lerobot and NumPy."""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from contenders import in_fresh_process, openwam_dataset
from enlarge import enlarge
from torch.utils.data import DataLoader
from workloads import EPISODE_LENGTH, JOINTS, WORKLOADS, ensure_written

WORKLOAD = WORKLOADS["C"]


def open_with_openwam(root: Path) -> tuple[float, float]:
    """Seconds to the dataset, and to its first sample."""
    return _time_opening(lambda: openwam_dataset(WORKLOAD, root))


def open_with_lerobot(root: Path) -> tuple[float, float]:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    return _time_opening(lambda: LeRobotDataset("speed/large", root, video_backend="torchcodec"))


def _time_opening(build: Callable) -> tuple[float, float]:
    began = time.perf_counter()
    dataset = build()
    opened = time.perf_counter()
    dataset[len(dataset) // 2]
    return opened - began, time.perf_counter() - began


def opening(root: Path) -> None:
    jobs = {"openwam": open_with_openwam, "lerobot": open_with_lerobot}
    # The first round computes our statistics and fills lerobot's Arrow cache.
    first, *warm = (
        {name: in_fresh_process(job, root) for name, job in jobs.items()} for _ in range(6)
    )
    for name in jobs:
        opened, sampled = (statistics.median(turn[name][at] for turn in warm) for at in (0, 1))
        print(
            f"{name}: opens in {opened:.2f} s, first sample at {sampled:.2f} s "
            f"(round 1: {first[name][0]:.2f} s)"
        )


def worker_memory(root: Path) -> None:
    dataset = openwam_dataset(WORKLOAD, root, window_stride=EPISODE_LENGTH, frame_cache_gb=0)
    for done, _ in enumerate(DataLoader(dataset, None, shuffle=True, num_workers=1), start=1):
        if done % (len(dataset) // 5) == len(dataset) // 10 or done == len(dataset) - 1:
            worker = psutil.Process(multiprocessing.active_children()[0].pid)
            memory = worker.memory_info()
            print(
                f"after {done * len(WORKLOAD.cameras)} video files: "
                f"{(memory.rss - memory.shared) / 1e6:.0f} MB "
                f"private, {memory.shared / 1e6:.0f} MB shared, {worker.num_fds()} descriptors"
            )


def statistics_with_openwam(root: Path) -> tuple[float, float, dict]:
    for path in root.glob("meta/normalization_stats*.npy"):
        path.unlink()
    began = time.perf_counter()
    dataset = openwam_dataset(WORKLOAD, root)
    seconds = time.perf_counter() - began
    return seconds, _peak_gb(), np.load(dataset.normalization_stats_path, allow_pickle=True).item()


def statistics_with_numpy(root: Path, order: str) -> tuple[float, float, dict]:
    table = pq.read_table(root / "data", columns=["action", "observation.state"])
    columns = [
        column.combine_chunks().flatten().to_numpy().reshape(-1, JOINTS) for column in table.columns
    ]
    rows = np.asarray(np.hstack(columns), np.float64, order)
    del table, columns
    began = time.perf_counter()
    result = {name: getattr(rows, name)(axis=0) for name in ("mean", "std", "min", "max")}
    result["q01"], result["q99"] = np.quantile(rows, [0.01, 0.99], axis=0)
    return time.perf_counter() - began, _peak_gb(), result


def _peak_gb() -> float:
    # getrusage would count the parent's memory from before the exec.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def whole_statistics(root: Path) -> None:
    # NumPy's time leaves out reading; the first of these runs brings the files into memory.
    runs = [in_fresh_process(statistics_with_openwam, root) for _ in range(3)]
    seconds, peak, ours = sorted(runs, key=lambda run: run[0])[1]
    print(f"openwam, from the files: {seconds:.1f} s, process peak {peak:.2f} GB")
    for order, layout in (("C", "row"), ("F", "column")):
        seconds, peak, exact = in_fresh_process(statistics_with_numpy, root, order)
        gap = max(
            np.abs(np.append(ours["joint"][name], ours["joint_state"][name]) - exact[name]).max()
            for name in exact
        )
        print(
            f"NumPy, in memory by {layout}: {seconds:.1f} s, process peak {peak:.2f} GB, "
            f"largest difference {gap:.0e}"
        )


# Name -> (the measurement, episodes, episodes in a video file).
MEASUREMENTS = {
    "opening": (opening, 4_800, WORKLOAD.episodes),
    "memory": (worker_memory, 5_000, 1),
    "statistics": (whole_statistics, 40_000, WORKLOAD.episodes),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of real footage")
    parser.add_argument("folder", type=Path, help="where the datasets are written and kept")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    arguments = parser.parse_args()
    source, _ = ensure_written(WORKLOAD, arguments.footage, arguments.folder)
    for name in arguments.only:
        measure, episodes, per_video = MEASUREMENTS[name]
        print(f"\n{name}: {episodes * EPISODE_LENGTH:,} rows in {episodes:,} episodes")
        measure(enlarge(WORKLOAD, source, arguments.folder / name, episodes, per_video))


if __name__ == "__main__":
    main()
