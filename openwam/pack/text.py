"""Tables of whole numbers, as lines of text."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TextIO

import numpy as np

from openwam.errors import DataError
from openwam.files import unreadable

_CHUNK = 1 << 17  # Characters. It stays in the processor's cache.
_LONGEST_LINE = 1 << 22
_DIGITS = re.compile(r"\d(\.0|)(?: \d\1)*+ ?\n", re.ASCII)


def read_table(
    path: str, smallest: int, largest: int, store: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, int]:
    """The rows of a file, a chunk at a time through `store`, and the number of values in a row."""
    parts: list[np.ndarray] = []
    columns = 0
    with _open(path) as file:
        while chunk := file.read(_CHUNK):
            rest = file.readline(_LONGEST_LINE)
            table = _parse(chunk + rest) if len(rest) < _LONGEST_LINE else None
            if table is not None and not table.size:
                continue
            if (
                table is None
                or table.shape[1] != (columns or table.shape[1])
                or not smallest <= table.min() <= table.max() <= largest
            ):
                raise _first_fault(path, smallest, largest)
            parts.append(store(table))
            columns = table.shape[1]
    if not parts:
        raise unreadable(path, "has no numbers. Generate or copy it again.")
    return np.concatenate(parts), columns


def locate(path: str, row: int) -> str:
    """The file and line of a row of the table. Comments and empty lines are not rows."""
    number, _ = next(islice(_rows(path), row, None))
    return f"{path}, line {number}"


def format_table(table: np.ndarray, suffix: str = "") -> bytes:
    """The lines of a table of whole numbers, with `suffix` after each."""
    if table.max() > 9:
        line = " ".join([f"%d{suffix}"] * table.shape[1]) + "\n"
        return (line * len(table) % tuple(table.ravel().tolist())).encode()
    zeros = " ".join([f"0{suffix}"] * table.shape[1]) + "\n"
    text = np.tile(np.frombuffer(zeros.encode(), np.uint8), (len(table), 1))
    text[:, :: 2 + len(suffix)] = table + np.uint8(ord("0"))
    return text.tobytes()


def _open(path: str) -> TextIO:
    # A comment may be in any encoding; among the numbers, a stray byte is reported with its line.
    return open(path, encoding="utf-8-sig", errors="replace")


def _parse(text: str) -> np.ndarray | None:
    """None unless the lines are rows of equally many whole numbers."""
    table = _parse_digits(text)
    if table is not None:
        return table
    lines = [line for line in text.split("\n") if line.lstrip()[:1] not in ("", "#")]
    if not lines:
        return np.empty((0, 0))
    try:
        table = np.loadtxt(lines, ndmin=2)
    except ValueError:
        return None
    return table if (table == np.floor(table)).all() else None


def _parse_digits(text: str) -> np.ndarray | None:
    """Nearly all of a folder is single digits at fixed places, which need no parsing."""
    first = _DIGITS.match(text)
    if not first or len(text) % first.end() or not text.isascii():
        return None
    lines = np.frombuffer(text.encode(), np.uint8).reshape(-1, first.end())
    digits = slice(0, first.end() - 1, 2 + len(first[1]))
    zeros, leeway = lines[0].copy(), np.zeros(first.end(), np.uint8)
    zeros[digits], leeway[digits] = ord("0"), 9
    excess = lines - zeros  # A character below its zero wraps around, and so is too large.
    return None if (excess > leeway).any() else np.ascontiguousarray(excess[:, digits])


def _rows(path: str) -> Iterator[tuple[int, str]]:
    with _open(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), start=1):
            if len(line) == _LONGEST_LINE:
                raise DataError(
                    f"{path}, line {number} is over the limit of {_LONGEST_LINE:,} characters."
                )
            if values := line.partition("#")[0].strip():
                yield number, values


def _first_fault(path: str, smallest: int, largest: int) -> DataError:
    def is_valid(text: str) -> bool:
        table = _parse(text + "\n")
        return table is not None and smallest <= table.min() <= table.max() <= largest

    first = columns = 0
    for number, line in _rows(path):
        values = line.split()
        if not is_valid(line):
            value = next((value for value in values if not is_valid(value)), line)
            return unreadable(
                path,
                f"has {value[:24]!r} on line {number}, where a whole number from {smallest} to "
                f"{largest} belongs. The file must be UTF-8 text, with spaces between the numbers.",
            )
        first, columns = first or number, columns or len(values)
        if len(values) != columns:
            return DataError(
                f"{path}, line {number} has {len(values)} values, but line {first} has {columns}. "
                "Correct or restore the file."
            )
    return DataError(f"{path} changed while it was read. Try again.")
