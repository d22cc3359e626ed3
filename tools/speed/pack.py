"""CPU time and memory of generating, loading and checking PACK data, beside TAP-Net's figures."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

# TAP-Net with its trainer's defaults on a 2.6 GHz Xeon, by number of axes.
REFERENCE_SECONDS_EACH = {"rand": {2: 2.2e-3, 3: 6.6e-3}, "ppsg": {2: 76e-3, 3: 1.95}}
REFERENCE_COUNT = 12_800
REFERENCE_LOAD_SECONDS, REFERENCE_MEGABYTES = {2: 0.31, 3: 0.85}, {2: 34, 3: 104}


def in_fresh_process(job: Callable, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def cpu_seconds(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def generate(kind: str, axes: int, count: int, root: Path) -> float:
    """With the import of Numba, the loading of its compiled code and the writing of the files."""
    from openwam.pack import create_dataset, create_dataset_gt

    sizes, rules = (10, count, 0, axes), (1, [1, 5], 12345)
    if kind == "rand":
        return cpu_seconds(lambda: create_dataset(*sizes, 7, 50, *rules, root=root))
    return cpu_seconds(lambda: create_dataset_gt(*sizes, 5, 50, 7, 50, "bot", *rules, root=root))


def use(folder: Path) -> dict[str, float]:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    from openwam.dataloader import build_dataloader
    from openwam.pack import PACKDataset, check_folder

    torch.set_num_threads(1)
    figures = {"load": cpu_seconds(lambda: PACKDataset(folder))}
    tracemalloc.start()
    dataset = PACKDataset(folder)
    figures["held"], figures["peak"] = (size / 1e6 for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()

    def epoch(samples, make_loader=DataLoader) -> float:
        loader = make_loader(samples, batch_size=128, shuffle=True)
        return cpu_seconds(lambda: sum(1 for _ in loader))

    return figures | {
        "loadtxt": cpu_seconds(lambda: [np.loadtxt(path) for path in folder.glob("*.txt")]),
        "epoch": epoch(dataset, build_dataloader),
        "plain epoch": epoch(dataset),
        "dense epoch": epoch(TensorDataset(*dataset[:])),
        "check": cpu_seconds(lambda: check_folder(folder)),
    }


def measure(axes: int, count: int, rounds: int, work: Path) -> None:
    for kind, reference in REFERENCE_SECONDS_EACH.items():
        roots = [work / str(turn) for turn in range(rounds)]
        seconds = statistics.median(in_fresh_process(generate, kind, axes, count, r) for r in roots)
        print(f"{axes}D {kind}: {seconds:.2f} s, {reference[axes] * count / seconds:.0f}x")

    (folder,) = (work / "0" / f"rand_{axes}d").glob("pack-*")
    turns = [in_fresh_process(use, folder) for _ in range(rounds)]
    took = {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}
    scale = count / REFERENCE_COUNT
    print(
        f"{axes}D load: {took['load']:.3f} s, "
        f"{REFERENCE_LOAD_SECONDS[axes] * scale / took['load']:.1f}x "
        f"(numpy.loadtxt here: {took['loadtxt']:.2f} s); {took['held']:.1f} MB held and "
        f"{took['peak']:.1f} MB at the peak, against {REFERENCE_MEGABYTES[axes] * scale:.0f} MB\n"
        f"{axes}D epoch: {took['epoch']:.3f} s with build_dataloader, "
        f"{took['plain epoch']:.3f} s with torch's DataLoader, "
        f"{took['dense epoch']:.3f} s with that and dense tensors\n"
        f"{axes}D check: {took['check']:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=REFERENCE_COUNT)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        os.environ["NUMBA_CACHE_DIR"] = str(work / "numba")
        for kind in REFERENCE_SECONDS_EACH:
            seconds = in_fresh_process(generate, kind, 2, 1, work / "first")
            print(f"Compiling {kind}, once after installing: {seconds:.1f} s")
        for axes in (2, 3):
            measure(axes, arguments.instances, arguments.rounds, work)


if __name__ == "__main__":
    main()
