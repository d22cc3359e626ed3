"""From a config to a reader of one root, or of many."""

from collections.abc import Callable, Iterator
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
    values, keywords = read_config(reader, config)
    general = values | {key: keywords.get(name) for key, name in CONSTRUCTOR_NAMES.items()}
    shared = ReaderSettings.parse({key: general.get(key) for key in _SHARED_KEYS})

    def training_seconds(path: Path) -> float:
        root = open_root(path, shared.follow_links)
        return root.episodes.lengths[planned_splits(root, shared) == TRAIN].sum() / root.info.fps

    roots = find_roots(values.get("dataset_dir"), shared.follow_links)
    return build_on_roots(reader, roots, split, keywords, shared, training_seconds)


def read_config(reader: Any, config: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config's values, and the keywords that they give the reader's constructor."""
    values = plain(load_config(config))
    check_keys(values, ["type", "dataset_dir", "split", *reader.CONFIG_KEYS])
    for key, synonym in CONSTRUCTOR_NAMES.items():
        if values.get(key) is not None and values.get(synonym) is not None:
            raise ConfigError(f"`{key}` and `{synonym}` are the same setting. Keep one.")
    return values, {
        CONSTRUCTOR_NAMES.get(key, key): value
        for key, value in values.items()
        if key not in ("type", "dataset_dir", "split")
        and (value is not None or key == "normalize_mode")
    }


def build_on_roots(
    reader: Any,
    roots: list[Path],
    split: str,
    keywords: dict[str, Any],
    settings: ReaderSettings,
    training_seconds: Callable[[Path], float],
) -> Any:
    """One reader, or one for each root. They share `total_hours` by their training durations."""
    if len(roots) == 1:
        return reader(dataset_dir=str(roots[0]), split=split, **keywords)
    hours = np.zeros(len(roots))
    if settings.total_hours is not None:
        seconds = np.array(list(map(training_seconds, roots)))
        hours = settings.total_hours * (seconds / (seconds.sum() or 1))

    def buckets() -> Iterator[Any]:
        for root, share in zip(roots, hours, strict=True):
            own = keywords | {"max_hours": share} if share else keywords
            try:
                yield reader(dataset_dir=str(root), split=split, _one_of_many=True, **own)
            except EmptySplitError as error:
                warn(f"{error} That root is left out.")

    return reader._multibucket_wrapper()(buckets())
