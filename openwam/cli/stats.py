"""`openwam stats`."""

import os
from contextvars import copy_context
from pathlib import Path
from typing import Any

from openwam.cli.arguments import Config, Modules, Overrides, read_settings
from openwam.cli.work_options import ExecutorName, RayAddress, Workers
from openwam.errors import ConfigError
from openwam.executors import open_executor
from openwam.executors.base import ambient_executor


def stats(
    config: Config,
    overrides: Overrides = None,
    modules: Modules = None,
    executor: ExecutorName = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """Compute the normalization statistics of the training rows, unless they are current."""
    settings, context = read_settings(config, overrides, modules), copy_context()
    with open_executor(executor, workers, ray_address) as pool:
        context.run(ambient_executor.set, pool)
        context.run(_report, settings)


def _report(settings: dict[str, Any]) -> None:
    from openwam.dataloader.mixture import MixtureDataset
    from openwam.dataloader.mixture_config import source_configs
    from openwam.dataloader.processors.dataset_stats import global_blocks
    from openwam.dataloader.registry import build_dataset, reader_class
    from openwam.dataloader.robot_video import RobotVideoDataset
    from openwam.dataloader.utils.normalization import resolve_mode
    from openwam.stats.report import statistics_table
    from openwam.stats.store import read_document, write_document

    reader = reader_class(settings)
    if issubclass(reader, MixtureDataset):
        for name, source in source_configs(settings).items():
            print(f"Source {name}")
            _report(source)
        return
    settings.pop("text_embedding_cache_dir", None)
    path_key, suffix = "normalization_stats_path", ".npy"
    if issubclass(reader, RobotVideoDataset):
        path_key, suffix = "pretrained_norm_stats", ".json"
        settings |= {"check_video_files": False, "is_training_set": True}
    elif "check_video_files" in getattr(reader, "CONFIG_KEYS", ()):
        settings["check_video_files"] = False
        if not resolve_mode(settings.get("normalize_mode", reader.DEFAULT_NORMALIZE_MODE)):
            settings["normalize_mode"] = "min-max"  # All modes share one file.
    target = settings.get(path_key)
    target = Path(os.path.expanduser(str(target))) if target else None
    if target and not target.exists():
        if target.suffix != suffix:
            raise ConfigError(f"`{path_key}` is {target}, but a new file must end in {suffix}.")
        settings[path_key] = None

    path = getattr(build_dataset(settings, "train"), "normalization_stats_path", None)
    if path is None:
        raise ConfigError("This config has no actions or state, or no single statistics file.")
    document = read_document(Path(path))
    if target and not target.exists():
        write_document(target, document)
    print(statistics_table(global_blocks(document) if suffix == ".json" else document))
    print(f"Statistics: {target or path}")
