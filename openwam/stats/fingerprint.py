"""Notice when a user's reader has been edited, so that its statistics are computed again."""

from types import CodeType
from typing import Any

import numpy as np

_PLAIN = (bool, int, float, str, bytes, tuple, list, np.ndarray)


def class_fingerprint(reader: type) -> list[Any]:
    """The code and constants of every class that `reader` adds to the package's own."""
    classes = [
        base
        for base in reader.__mro__
        if base.__module__.partition(".")[0]
        not in ("openwam", "torch", "abc", "typing", "builtins")
    ]
    members = (
        item for base in classes for item in vars(base).items() if not item[0].startswith("__")
    )
    return [[name, _describe(getattr(value, "__func__", value))] for name, value in members]


def _describe(value: Any) -> Any:
    value = getattr(value, "__code__", value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, [_describe(item) for item in value.co_consts]]
    return value if isinstance(value, _PLAIN) else None
