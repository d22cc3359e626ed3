"""Samples a second of openwam and its peers, side by side, on workloads A, B and C."""

import argparse
import itertools
import statistics
import time
import warnings
from pathlib import Path

import pandas as pd
from contenders import loaders
from torch.utils.data import DataLoader
from workloads import WORKLOADS, ensure_written


def samples_per_second(loader: DataLoader, seconds: float) -> float:
    """The steady rate. Starting the workers is left out, as that favours no one."""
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of real footage")
    parser.add_argument("folder", type=Path, help="where the workloads are written and kept")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--rounds", type=int, default=5, help="contenders take turns; the median counts"
    )
    parser.add_argument("--seconds", type=float, default=6, help="the length of a turn")
    arguments = parser.parse_args()

    warnings.filterwarnings("ignore", "lancedb fork support")  # Its own workers are spawned.
    results = {}
    for name in arguments.workloads:
        roots = ensure_written(WORKLOADS[name], arguments.footage, arguments.folder)
        contenders = loaders(WORKLOADS[name], *roots, arguments.workers)
        rounds = [
            {
                label: samples_per_second(loader, arguments.seconds)
                for label, loader in contenders.items()
            }
            for _ in range(arguments.rounds)
        ]
        rates = {label: statistics.median(turn[label] for turn in rounds) for label in contenders}
        rivals = [label for label in rates if not label.startswith("openwam")]
        results[name] = rates | {
            f"openwam / {label}": rates["openwam"] / rates[label] for label in rivals
        }
    print(pd.DataFrame(results).round(2).to_string())


if __name__ == "__main__":
    main()
