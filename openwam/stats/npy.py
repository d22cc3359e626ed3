"""A dict pickled inside an .npy file, read without running anything that the file names.

Even NumPy's own constructors are unsafe on hostile arguments, so the pickle builds inert
stand-ins, and arrays are made from those afterwards.
"""

import io
import math
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from openwam.files import unreadable

MAX_BYTES = 16 * 2**20
_MAX_VALUES = 2**20
_MAX_DEPTH = 16


class _Call:
    """A call that the pickle asked for, and the state that it then gave the result."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self.name, self.arguments = name, arguments
        self.state: Any = None


class _Unpickler(pickle._Unpickler):
    """The pure Python unpickler, whose opcodes can be restricted."""

    stack: list[Any]
    pop_mark: Callable[[], list[Any]]
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return lambda: {}  # noqa: PIE807 (`dict` would take items, whose keys go unchecked)
        if (module, name) == ("_codecs", "encode"):  # How protocol 2 spells bytes.
            return lambda text, _: text.encode("latin-1")
        if module.split(".")[0] == "numpy" and name in (
            "ndarray",
            "dtype",
            "scalar",
            "_reconstruct",
        ):
            return lambda *arguments: _Call(name, *arguments)
        raise ValueError(f"it refers to {module}.{name}")

    def _set_state(self) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], _Call):
            raise ValueError("it sets attributes of an object")
        self.stack[-1].state = state

    def _set_items(self, items: list[Any]) -> None:
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, str | int):  # Hashing nested tuples can take forever.
                raise ValueError(f"it has a {type(key).__name__} as a key")
            self.stack[-1][key] = value

    def _refuse(self) -> None:
        raise ValueError("it holds a set, a buffer or an instance of a class")

    dispatch[pickle.BUILD[0]] = _set_state
    dispatch[pickle.SETITEMS[0]] = lambda self: self._set_items(self.pop_mark())
    dispatch[pickle.SETITEM[0]] = lambda self: self._set_items(
        [self.stack.pop(-2), self.stack.pop()]
    )
    dispatch.update(dict.fromkeys(
        pickle.DICT + pickle.EMPTY_SET + pickle.FROZENSET + pickle.ADDITEMS + pickle.BYTEARRAY8
        + pickle.READONLY_BUFFER + pickle.INST + pickle.OBJ + pickle.NEWOBJ + pickle.NEWOBJ_EX
        + pickle.EXT1 + pickle.EXT2 + pickle.EXT4,
        _refuse,
    ))  # fmt: skip


class _Builder:
    """Turns stand-ins into arrays, and counts, since a pickle can repeat a value at no cost."""

    def __init__(self) -> None:
        self._values = 0

    def build(self, value: Any, depth: int = 0) -> Any:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise ValueError(f"it has over {_MAX_DEPTH} levels or {_MAX_VALUES} values")
        match value:
            case None | bool() | int() | float() | str() | bytes():
                return value
            case dict():
                return {key: self.build(item, depth + 1) for key, item in value.items()}
            case list() | tuple():
                return [self.build(item, depth + 1) for item in value]
            case _Call(name="scalar", arguments=(dtype, bytes(data))):
                return self._array(dtype, data, (), "C").item()
            case _Call(name="_reconstruct", state=(_, (), _, _, [item])):
                return self.build(item, depth + 1)
            case _Call(name="_reconstruct", state=(_, _, _, _, list(items))):
                return self.build(items, depth + 1)
            case _Call(name="_reconstruct", state=(_, shape, dtype, is_fortran, bytes(data))):
                return self._array(dtype, data, shape, "F" if is_fortran else "C")
        raise ValueError("it holds something other than arrays and plain containers")

    def _array(self, dtype: Any, data: bytes, shape: Any, order: Any) -> np.ndarray:
        self._values += math.ceil(len(data) / 64)
        match dtype:
            case _Call(arguments=(str(code), *_), state=(_, "<" | ">" | "|" as endian, *_)):
                if re.fullmatch(r"[biufU]\d{1,4}", code):
                    return np.frombuffer(data, endian + code).reshape(shape, order=order)
        raise ValueError("it holds an array of an unusual type")


def read_npy_dict(path: Path) -> dict[str, Any]:
    """What `np.load(path, allow_pickle=True).item()` would give, with tuples as lists."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        file = io.BytesIO(path.read_bytes())
        major, _ = np.lib.format.read_magic(file)
        file.seek(int.from_bytes(file.read(2 if major == 1 else 4), "little"), io.SEEK_CUR)
        document = _Builder().build(_Unpickler(file).load())
        if not isinstance(document, dict):
            raise ValueError("it holds no dict")
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise unreadable(
            path,
            f"is not a statistics file of arrays and plain containers ({error!s:.200}). "
            "Make a new one with `openwam stats CONFIG`.",
        ) from error
    return document
