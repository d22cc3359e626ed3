"""A hand's joints, wrist pose and tactile pads."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np

from openwam.errors import DataError, listing
from openwam.sources.hdf5 import Hdf5File
from openwam.sources.omnisharing.file import EpisodeFile, attributes, first_present, items

MAX_WIDTH = 100_000
SIDES = ("left", "right")
POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")
# The chain before the fingers, then thumb to little finger. Each glove stores another order.
GLOVE_JOINTS = (
    *(f"J{joint}J" for joint in range(1, 5)),
    *(f"{finger}{joint}J" for finger in "MSZWX" for joint in range(1, 6)),
)
_MODEL_WORDS = {
    "glove": "exoskeleton|glove",
    "dh13": "dexh13|dh13",
    "dh5": "dexh5|dh5",
    "mano": "mano",
}
_DEXTEROUS_WIDTHS = (16, 17)


@dataclass(frozen=True, eq=False)
class Columns(Mapping[str, np.ndarray]):
    """An array [rows, width] whose columns have names. Indexing by name gives a view."""

    array: np.ndarray
    places: Mapping[str, int | slice]
    origin: str

    def __getitem__(self, name: str) -> np.ndarray:
        return self.array[:, self.places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        return f"Columns({listing(self)}; shape {self.array.shape})"

    @property
    def widths(self) -> dict[str, int]:
        return {name: len(columns) for name, columns in self._spans.items()}

    def positions(self, widths: Mapping[str, int]) -> np.ndarray:
        """The columns of those names in that order, which must all be there, at those widths."""
        own = self.widths
        if other := [
            f"{name} ({width})" for name, width in widths.items() if own.get(name) != width
        ]:
            raise DataError(
                f"{self.origin} lacks columns that the other episodes have: {listing(other, 6)}."
            )
        return np.fromiter(chain.from_iterable(self._spans[name] for name in widths), np.intp)

    def take(self, names: Sequence[str]) -> np.ndarray:
        """Single columns, [rows, len(names)]."""
        return self.array[:, self.positions(dict.fromkeys(names, 1))]

    @cached_property
    def _spans(self) -> dict[str, range]:
        return {
            name: range(at.start, at.stop) if isinstance(at, slice) else range(at, at + 1)
            for name, at in self.places.items()
        }


class Hand:
    """One hand of the observation or of the action. Each part is read when first used."""

    def __init__(self, file: EpisodeFile, group: str, rows: int) -> None:
        self._file, self.group, self._rows = file, group, rows

    def __repr__(self) -> str:
        return f"Hand({self.group!r})"

    @cached_property
    def attributes(self) -> dict[str, Any]:
        with self._file.open() as file:
            return attributes(file, self.group)

    @cached_property
    def joints(self) -> Columns:
        """Each is [rows]. A column that the file leaves unnamed is called `joint_<column>`."""
        values, notes, origin = self._read("joints")
        names, width = items(notes.get("joint_names")), values.shape[1]
        names += [f"joint_{column}" for column in range(len(names), width)]
        if len(names) != width or len(set(names)) != width:
            raise DataError(f"{origin} has {width} columns, but names {listing(names, 40)}.")
        return Columns(values, {name: column for column, name in enumerate(names)}, origin)

    @cached_property
    def pose(self) -> np.ndarray:
        """The wrist's x, y, z, qw, qx, qy, qz, [rows, 7]."""
        values, notes, origin = self._read("handpose")
        order = [name.lower() for name in items(notes.get("order"))] or list(POSE)
        if values.shape[1] != len(POSE) or sorted(order) != sorted(POSE):
            raise DataError(
                f"{origin} has {values.shape[1]} columns, in the order {listing(order)}, "
                f"not {listing(POSE)}."
            )
        return values[:, [order.index(name) for name in POSE]]

    @cached_property
    def tactile(self) -> Columns | None:
        """Each pad is [rows, its width]. Where the file names none, there is one, `all`."""
        return self.pads and replace(self.pads, array=self._read("tactile")[0])

    @cached_property
    def pads(self) -> Columns | None:
        """`tactile` without its rows."""
        with self._file.open() as file:
            if file.get(f"{self.group}/tactile") is None:
                return None
        values, notes, origin = self._read("tactile", has_rows=False)
        names = items(notes.get("sensor_names")) or ["all"]
        lengths = items(notes.get("sensor_lengths")) or [str(values.shape[1])]
        widths = [int(length) for length in lengths if re.fullmatch(r"[0-9]{1,9}", length)]
        if sum(widths) != values.shape[1] or not len(set(names)) == len(names) == len(widths):
            raise DataError(
                f"{origin} has {values.shape[1]} columns, but lists the pads {listing(names)} "
                f"with the widths {listing(lengths)}."
            )
        ends = zip(names, widths, accumulate(widths), strict=True)
        return Columns(values, {name: slice(end - width, end) for name, width, end in ends}, origin)

    def _read(self, part: str, has_rows: bool = True) -> tuple[np.ndarray, dict[str, Any], str]:
        group = f"{self.group}/{part}"
        with self._file.open() as file:
            dataset, origin = file.series(f"{group}/data", self._rows), f"{file.path}: {group!r}"
            if dataset.ndim != 2 or not 0 < dataset.shape[1] <= MAX_WIDTH:
                raise DataError(
                    f"{origin} has shape {dataset.shape}, not (rows, 1 to {MAX_WIDTH})."
                )
            values = file.numbers(f"{group}/data", self._rows) if has_rows else dataset[:0]
            return values, attributes(file, group, f"{group}/data"), origin


def hand_groups(file: Hdf5File, parent: str) -> dict[str, str]:
    groups = {
        side: first_present(file, f"{parent}/{side}hand", f"{parent}/{side}_hand") for side in SIDES
    }
    return {side: group for side, group in groups.items() if group}


def other_model(file: Hdf5File, group: str, model: str) -> str | None:
    """What shows that the hand is not of `model`, if anything does."""
    joints = f"{group}/joints"
    width = file.dataset(f"{joints}/data").shape[-1:]
    if set(GLOVE_JOINTS) <= set(
        items(attributes(file, joints, f"{joints}/data").get("joint_names"))
    ):
        return None if model == "glove" else "the joints of a glove"
    notes = attributes(file, group)
    # Of a URDF's path only the file's name counts: its folders may be named after anything.
    words = " ".join(
        str(notes.get(key)).rpartition("/")[2].lower()
        for key in ("description", "hand_name", "urdf")
    )
    if described := [name for name, word in _MODEL_WORDS.items() if re.search(word, words)]:
        return None if model in described else f"a hand described as {listing(described)}"
    unlike = _DEXTEROUS_WIDTHS if model == "glove" else (len(GLOVE_JOINTS),) * (model != "mano")
    return f"a hand of {width[0]} joints" if width and width[0] in unlike else None
