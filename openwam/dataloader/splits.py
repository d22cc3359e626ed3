"""Which episodes train and which validate. Every choice is a pure function of numbers and seed."""

import hashlib
from collections.abc import Mapping

import numpy as np

from openwam.config import choose

TRAIN, VAL = "train", "val"
_VAL_SPELLINGS = ("val", "valid", "validation")


def split_name(name: str) -> str:
    name = str(name).strip().casefold()
    return VAL if name in _VAL_SPELLINGS else name


def known_split(name: str, declared: Mapping[str, range], dataset_name: str) -> str:
    return choose(
        split_name(name), [TRAIN, VAL, *map(split_name, declared)], f"split of {dataset_name}:"
    )


def assign_splits(
    numbers: np.ndarray, declared: Mapping[str, range], val_fraction: float, seed: int
) -> np.ndarray:
    """Each episode's one split, or "" for none.

    Where declared ranges overlap, the held-out one wins. `val_fraction` draws the validation
    episodes from the training ones, in place of any declared.
    """
    ranges = {split_name(name): span for name, span in declared.items()}
    splits = np.full(len(numbers), "" if TRAIN in ranges else TRAIN, object)
    for name in sorted(ranges, key=lambda name: name != TRAIN):
        splits[(numbers >= ranges[name].start) & (numbers < ranges[name].stop)] = name
    if val_fraction:
        splits[splits == VAL] = ""
        pool = np.unique(numbers[splits == TRAIN])
        count = min(max(1, round(val_fraction * len(pool))), len(pool) - 1)
        splits[np.isin(numbers, pool[_seeded_order(pool, seed, "val")[:count]])] = VAL
    return splits


def within_hours(
    numbers: np.ndarray, hours: np.ndarray, total_hours: float, seed: int
) -> np.ndarray:
    """A mask of episodes, taken in seeded order until they reach `total_hours`."""
    order = _seeded_order(numbers, seed, "hours")
    before = np.cumsum(hours[order]) - hours[order]
    return np.isin(numbers, numbers[order[before < total_hours * (1 - 1e-9)]])


def _seeded_order(numbers: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    # Ranking by hash keeps the order when episodes come or go, and under any NumPy release.
    texts = (f"{purpose} {seed} {number}".encode() for number in numbers.tolist())
    ranks = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.argsort(np.frombuffer(ranks, ">u8"), kind="stable")
