"""`openwam stats`."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from openwam.errors import ConfigError


def stats(
    config: Annotated[
        str, typer.Argument(help="A YAML file, or a shipped config's name: lerobot.")
    ],
    overrides: Annotated[list[str] | None, typer.Argument(help="Settings as key=value.")] = None,
    modules: Annotated[
        list[str] | None, typer.Option("--import", help="A module that registers your reader.")
    ] = None,
) -> None:
    """Compute the normalization statistics of the training rows, unless they are current."""
    from openwam.config import load_config, plain
    from openwam.dataloader.registry import build_dataset, reader_class
    from openwam.dataloader.utils.normalization import resolve_mode
    from openwam.stats.report import statistics_table
    from openwam.stats.store import read_document, write_document

    for module in modules or ():
        _import(module)
    settings = plain(load_config(config, overrides or ()))
    reader = reader_class(settings)
    if "check_video_files" in getattr(reader, "CONFIG_KEYS", ()):
        settings["check_video_files"] = False
        if not resolve_mode(settings.get("normalize_mode", reader.DEFAULT_NORMALIZE_MODE)):
            settings["normalize_mode"] = "min-max"  # All modes share one file.
    target = settings.get("normalization_stats_path")
    target = Path(os.path.expanduser(str(target))) if target else None
    if target and not target.exists():
        if target.suffix != ".npy":
            raise ConfigError(
                f"`normalization_stats_path` is {target}, but a new file must end in .npy."
            )
        settings["normalization_stats_path"] = None

    path = getattr(build_dataset(settings, "train"), "normalization_stats_path", None)
    if path is None:
        raise ConfigError("This config has no actions or state, or no single statistics file.")
    document = read_document(Path(path))
    if target and not target.exists():
        write_document(target, document)
    print(statistics_table(document))
    print(f"Statistics: {target or path}")


def _import(module: str) -> None:
    if not all(part.isidentifier() for part in module.split(".")):
        raise ConfigError(f"--import takes a module name, such as my.reader, not {module!r}.")
    sys.path.insert(0, os.getcwd())
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"--import {module}: {error}. Give a module name, such as my.reader."
        ) from None
