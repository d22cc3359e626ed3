"""Optional dependencies, imported when first needed."""

import re
from importlib import import_module
from itertools import islice
from typing import Any

from openwam.errors import DatasetError


class MissingExtraError(DatasetError, ImportError):
    """A package that the config needs is not installed."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"This needs {module} ({error}). {_remedy(extra)}") from error


def _remedy(extra: str) -> str:
    """Whoever installed from a wheel or a URL has no folder, so the packages are named too."""
    from importlib.metadata import distributions

    packages = [
        f'"{requirement.partition(";")[0].strip()}"'
        for ours in islice(distributions(name="openwam-data"), 1)
        for requirement in ours.requires or ()
        if re.search(rf"extra == .{extra}\b", requirement)
    ]
    anywhere = f", or anywhere `pip install {' '.join(packages)}`" if packages else ""
    return f'In the openwam folder, run `pip install ".[{extra}]"`{anywhere}.'
