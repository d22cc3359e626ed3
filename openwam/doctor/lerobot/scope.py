"""The part of a root that is examined: all of it, or what a config reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from openwam.doctor.rows import Vectors
from openwam.sources.lerobot.info import Info
from openwam.sources.lerobot.source import BOOKKEEPING
from openwam.sources.source import Rows

COUNTERS = (*BOOKKEEPING, "index", "episode_index")
_NUMERIC = ("float", "int", "uint", "bool")


@dataclass(frozen=True)
class Scope:
    """None stands for everything that the root has."""

    episodes: Sequence[int] | None = None  # Their numbers.
    columns: Sequence[str] | None = None
    cameras: Sequence[str] | None = None
    optional_cameras: Sequence[str] = ()  # Those that the reader would black-fill.
    skips_missing: bool = False
    vectors: Vectors | None = None
    prompt: Callable[[int, Rows], str] | None = None  # In place of the usual look-up.


def numeric_columns(info: Info) -> list[str]:
    return [
        name
        for name, feature in info.features.items()
        if feature.dtype.startswith(_NUMERIC) and name not in COUNTERS
    ]


def vector_columns(info: Info, vector: str) -> list[str]:
    """The columns that, by their names, make up the "action" or the "state"."""
    columns, stems = numeric_columns(info), (f"observation.{vector}", vector, f"{vector}s")
    whole = [stem for stem in stems if stem in columns][:1]
    prefixes = tuple(f"{stem}{mark}" for stem in stems for mark in "./_")
    return whole or [name for name in columns if name.startswith(prefixes)]
