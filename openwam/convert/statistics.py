"""The statistics that LeRobot keeps for each episode and for the whole dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

FIELDS = ("min", "max", "mean", "std", "count")
THUMBNAIL_SHAPE = (96, 96, 3)
_SAMPLED_FRAMES = 4

Statistics = dict[str, np.ndarray]  # One array for each of FIELDS.


def of_rows(values: np.ndarray) -> Statistics:
    """Of [rows] or [rows, ...]."""
    values = values[:, None] if values.ndim == 1 else values
    with np.errstate(invalid="ignore"):
        return {
            "min": values.min(axis=0).astype(np.float64),
            "max": values.max(axis=0).astype(np.float64),
            "mean": values.mean(axis=0, dtype=np.float64),
            "std": values.std(axis=0, dtype=np.float64),
            "count": np.array([len(values)]),
        }


def spread(frames: np.ndarray) -> list[int]:
    """The few frames that stand for an episode."""
    return np.unique(frames[np.linspace(0, len(frames) - 1, _SAMPLED_FRAMES).astype(int)]).tolist()


def of_pictures(pictures: Sequence[np.ndarray]) -> Statistics:
    """Of uint8 [H, W, 3]: for each channel, shape [3, 1, 1], on a scale of 0 to 1."""
    channels = np.concatenate([picture.reshape(-1, 3).T for picture in pictures], axis=1)
    statistics = of_rows(np.ascontiguousarray(channels).T)
    scaled = {name: values.reshape(-1, 1, 1) / 255 for name, values in statistics.items()}
    return scaled | {"count": np.array([len(pictures)])}


def merged(first: Statistics, second: Statistics) -> Statistics:
    count = first["count"] + second["count"]
    with np.errstate(invalid="ignore"):
        share, shift = second["count"] / count, second["mean"] - first["mean"]
        within = (1 - share) * first["std"] ** 2 + share * second["std"] ** 2
        return {
            "min": np.minimum(first["min"], second["min"]),
            "max": np.maximum(first["max"], second["max"]),
            "mean": first["mean"] + share * shift,
            "std": np.sqrt(within + share * (1 - share) * shift**2),
            "count": count,
        }


def from_json(block: Mapping[str, Any]) -> Statistics:
    return {name: np.array(block[name], int if name == "count" else float) for name in FIELDS}


def to_json(block: Statistics) -> dict[str, Any]:
    return {name: values.tolist() for name, values in block.items()}
