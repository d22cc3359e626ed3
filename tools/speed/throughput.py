"""Samples a second of openwam and its peers, side by side, on workloads A, B and C."""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import pandas as pd
from chart import draw
from contenders import in_fresh_process, loaders
from epochs import Jobs, enlarged
from torch.utils.data import DataLoader
from workloads import WORKLOADS, ensure_written

BEST_PEER = "lerobot-lancedb"


def samples_per_second(loader: DataLoader, seconds: float) -> float:
    """The steady rate. The peers' start is left out, in their favour."""
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    in_flight = loader.num_workers * loader.prefetch_factor
    for _ in itertools.islice(batches, 2 * in_flight):
        pass
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        count += sum(1 for _ in itertools.islice(batches, loader.num_workers))
    # Let the batches in flight finish, so that they do not take time from the next contender.
    time.sleep(0.2 + 1.5 * in_flight * elapsed / count)
    return count * loader.batch_size / elapsed


def one_round(others: dict[str, DataLoader], jobs: Jobs, seconds: float) -> dict[str, float]:
    rates = {label: samples_per_second(loader, seconds) for label, loader in others.items()}
    for job in (jobs.uniformly, jobs.in_blocks, jobs.from_memory, jobs.from_disk):
        rates |= in_fresh_process(job)
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of real footage")
    parser.add_argument("folder", type=Path, help="where the workloads are written and kept")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--rounds", type=int, default=3, help="contenders take turns; the median counts"
    )
    parser.add_argument("--seconds", type=float, default=6, help="the length of a peer's turn")
    parser.add_argument("--chart", type=Path, help="a picture to write")
    arguments = parser.parse_args()

    warnings.filterwarnings("ignore", "lancedb fork support")  # Its own workers are spawned.
    rates, ratios = {}, {}
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        root, lance_root = ensure_written(workload, arguments.footage, arguments.folder)
        others = loaders(workload, root, lance_root, arguments.workers)
        jobs = Jobs(workload, root, enlarged(workload, root), arguments.workers)
        rounds = pd.DataFrame(
            one_round(others, jobs, arguments.seconds) for _ in range(arguments.rounds)
        )
        print(f"{name}, round by round:\n{rounds.T.round(1).to_string()}\n", flush=True)
        rates[name] = rounds.median()
        ratios[f"{name} / peer"] = rates[name] / rates[name][BEST_PEER]
    print(pd.DataFrame(rates | ratios).round(2).to_string())
    if arguments.chart:
        draw(pd.DataFrame(rates).drop("decoding alone"), BEST_PEER, list(others), arguments.chart)


if __name__ == "__main__":
    main()
