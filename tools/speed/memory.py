"""The peak memory of the whole process tree, beside the frame budget."""

import argparse
import itertools
import multiprocessing
from contextlib import suppress
from pathlib import Path

import psutil
from contenders import BATCH_SIZE, in_fresh_process, openwam_dataset
from epochs import enlarged
from workloads import WORKLOADS, ensure_written

from openwam.dataloader import build_dataloader

WORKLOAD = WORKLOADS["A"]


def held_gb() -> tuple[float, float]:
    """By the cached frames, which no process maps, and by everything else."""
    processes = [psutil.Process(child.pid) for child in multiprocessing.active_children()]
    processes.append(psutil.Process())
    frames = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            if "memfd:openwam" in str(link.readlink()):
                frames[link.stat().st_ino] = link.stat().st_blocks * 512
    rest = sum(process.memory_full_info().pss for process in processes)
    return sum(frames.values()) / 1e9, rest / 1e9


def peak_gb(root: Path, budget: float, options: dict, batches: int) -> list[float]:
    dataset = openwam_dataset(WORKLOAD, root, frame_cache_gb=budget)
    loader = build_dataloader(dataset, BATCH_SIZE, 2, **options)
    readings = [held_gb() for _ in itertools.islice(loader, 0, batches, 10)]
    return [max(column) for column in zip(*readings, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of real footage")
    parser.add_argument("folder", type=Path, help="where the datasets are written and kept")
    arguments = parser.parse_args()
    root, _ = ensure_written(WORKLOAD, arguments.footage, arguments.folder)
    blocks = {"shuffle": "block", "block_pool_gb": 1.5}
    cases = {
        "no cache": (root, 0, {}, 100),
        "0.5 GB for 1.1 GB of frames": (root, 0.5, {}, 400),
        "0.5 GB and a pool of 1.5, for 40 GB": (enlarged(WORKLOAD, root), 0.5, blocks, 1500),
    }
    for label, case in cases.items():
        frames, rest = in_fresh_process(peak_gb, *case)
        print(f"{label}: {frames:.2f} GB of frames, {rest:.2f} GB besides", flush=True)


if __name__ == "__main__":
    main()
