"""The arguments that commands share, and the line that reports a mistake in them."""

import os
import shlex
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from openwam.errors import ConfigError

Config = Annotated[
    str, typer.Argument(help="A YAML file, or a shipped config's name, such as lerobot.")
]
Overrides = Annotated[list[str] | None, typer.Argument(help="Settings as key=value.")]
Modules = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="A module that registers your reader."),
]
FollowLinks = Annotated[
    bool, typer.Option("--follow-links", help="Follow links that lead out of the dataset.")
]


def error_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"Error: {error.filename2 or error.filename}: {error.strerror}."
    return f"Error: {error}"


def separated(texts: list[str] | None) -> list[str] | None:
    """The values of an option that may be repeated, or hold several between commas."""
    values = (value.strip() for text in texts or () for value in text.split(","))
    return list(dict.fromkeys(filter(None, values))) or None


def read_settings(config: str, overrides: Overrides, modules: Modules) -> dict[str, Any]:
    from openwam.config import load_config, plain, shipped_configs

    if os.path.isdir(os.path.expanduser(config)) and config not in shipped_configs():
        raise ConfigError(
            f"{config} is a folder, and this command takes a config. For a dataset, write one "
            f"with `openwam doctor {shlex.quote(config)} --write-config my.yaml`."
        )
    import_modules(modules)
    return plain(load_config(config, overrides or ()))


def import_modules(modules: Modules) -> None:
    for module in modules or ():
        _import(module)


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
