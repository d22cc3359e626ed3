"""Optional dependencies, imported when first needed."""

from importlib import import_module
from typing import Any

from openwam.errors import DatasetError


class MissingExtraError(DatasetError, ImportError):
    """A package that the config needs is not installed."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module} ({error}). In the openwam folder, run `pip install ".[{extra}]"`.'
        ) from error
