"""Numba, which only the generators need."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from openwam.extras import import_extra

numba = import_extra("numba", "pack")

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compiled(function: Function) -> Function:
    """`function` as machine code that releases the GIL, for other compiled functions to call."""
    return cast(Function, numba.njit(function, nogil=True))


def compiled_entry(function: Function) -> Function:
    """A compiled function that Python calls. Its machine code is kept on disk."""
    # Numba would miss a change to a callee in another file, but it names its cache by this name.
    cast(FunctionType, function).__qualname__ += f"_{_VERSION}"
    return cast(Function, numba.njit(function, nogil=True, cache=True))
