"""Every prompt that a config can give, by asking the datasets that it builds."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from tqdm import trange

from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.bases.window_dataset import WindowDataset
from openwam.dataloader.mixture import MixtureDataset
from openwam.dataloader.mixture_config import source_configs
from openwam.dataloader.registry import build_dataset, reader_class
from openwam.dataloader.splits import TRAIN, VAL
from openwam.errors import ConfigError, EmptySplitError
from openwam.text.settings import TextSettings

# Prompts need no embeddings, statistics or videos.
_UNNEEDED = {"normalize_mode": None, "normalization_stats_path": None, "check_video_files": False}


def prompt_sets(config: dict[str, Any]) -> dict[TextSettings, list[str]]:
    """The prompts of training and validation, for each cache that the config names."""
    sets: dict[TextSettings, list[str]] = {}
    for source in leaf_configs(config):
        settings = TextSettings.among(source)
        if settings.text_embedding_cache_dir:
            sets.setdefault(settings, []).extend(_source_prompts(source))
    if not sets:
        raise ConfigError(
            "The config does not say where embeddings go. Set `text_embedding_cache_dir`."
        )
    return sets


def leaf_configs(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The config itself, or the sources of a mixture at any depth."""
    if issubclass(reader_class(config), MixtureDataset):
        for source in source_configs(config).values():
            yield from leaf_configs(source)
    else:
        yield config


def _source_prompts(config: dict[str, Any]) -> list[str]:
    reader = reader_class(config)
    if hasattr(reader, "config_prompts"):
        return reader.config_prompts(config)
    known = getattr(reader, "CONFIG_KEYS", ())
    config = {key: value for key, value in config.items() if key not in TextSettings.model_fields}
    config |= {key: value for key, value in _UNNEEDED.items() if key in known}
    prompts = list(_prompts(build_dataset(config)))
    for split in sorted({TRAIN, VAL} - {config.get("split") or TRAIN}):
        with suppress(EmptySplitError), warnings.catch_warnings(action="ignore"):
            prompts += _prompts(build_dataset(config, split))
    return prompts


def _prompts(dataset: Any) -> Iterable[str]:
    if isinstance(dataset, MultiReader):
        return chain.from_iterable(map(_prompts, dataset.datasets))
    if isinstance(dataset, WindowDataset):
        return dataset._sample_prompts()
    if hasattr(dataset, "prompts"):
        return dataset.prompts()
    samples = trange(len(dataset), desc="Reading prompts", unit=" samples", delay=2)
    return dict.fromkeys(dataset[index]["prompt"] for index in samples)
