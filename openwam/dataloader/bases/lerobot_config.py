"""From a config to a reader of one root, or of many."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from openwam.config import check_keys, load_config, plain
from openwam.dataloader.bases.lerobot_episodes import planned_splits
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN
from openwam.errors import ConfigError, EmptySplitError, warn
from openwam.sources.lerobot import open_root
from openwam.sources.lerobot.discovery import find_roots

# OpenWAM's constructors name two config keys differently.
CONSTRUCTOR_NAMES = {"total_hours": "max_hours", "seed": "subsample_seed"}
_SHARED_KEYS = ("follow_links", "total_hours", "episodes", "val_fraction", "seed")


def build_from_config(reader: Any, config: Any, split: str) -> Any:
    """`reader`, a `LeRobotV3Reader` class, on the root or roots that the config names."""
    values = plain(load_config(config))
    check_keys(values, ["type", "dataset_dir", "split", *reader.CONFIG_KEYS])
    keywords = {
        CONSTRUCTOR_NAMES.get(key, key): value
        for key, value in values.items()
        if key not in ("type", "dataset_dir", "split")
        and (value is not None or key == "normalize_mode")
    }
    for key, synonym in CONSTRUCTOR_NAMES.items():
        if values.get(key) is not None and values.get(synonym) is not None:
            raise ConfigError(f"`{key}` and `{synonym}` are the same setting. Keep one.")
    general = values | {key: keywords.get(name) for key, name in CONSTRUCTOR_NAMES.items()}
    shared = ReaderSettings.parse({key: general.get(key) for key in _SHARED_KEYS})
    roots = find_roots(values.get("dataset_dir"), shared.follow_links)
    if len(roots) == 1:
        return reader(dataset_dir=str(roots[0]), split=split, **keywords)

    def buckets() -> Iterator[Any]:
        for root, hours in zip(roots, _shares_of_hours(roots, shared), strict=True):
            try:
                yield reader(
                    dataset_dir=str(root), split=split, _one_of_many=True, **keywords | hours
                )
            except EmptySplitError as error:
                warn(f"{error} That root is left out.")

    return reader._multibucket_wrapper()(buckets())


def _shares_of_hours(roots: list[Path], settings: ReaderSettings) -> list[dict[str, float]]:
    """Each root's keywords for its part of `total_hours`, by training duration."""
    if settings.total_hours is None:
        return [{} for _ in roots]
    opened = (open_root(root, settings.follow_links) for root in roots)
    seconds = np.array(
        [
            root.episodes.lengths[planned_splits(root, settings) == TRAIN].sum() / root.info.fps
            for root in opened
        ]
    )
    shares = seconds / (seconds.sum() or 1)
    return [{"max_hours": settings.total_hours * share} if share else {} for share in shares]
