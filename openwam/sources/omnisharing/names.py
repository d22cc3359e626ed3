"""What a file's name says of its episode, and finding the episodes under a folder."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, cast

from openwam.errors import ConfigError, DataError, MissingFileError, listing
from openwam.sources.folder import DatasetFolder

HandModel = Literal["raw", "glove", "mano", "dh13", "dh5"]

_NAME = re.compile(
    r"episode_(\d{1,9})_(\d{6})_(\d{1,20})_(\d{1,20})(?:_(glove|mano|dh13|dh5))?\.(?:hdf5|h5)",
    re.IGNORECASE | re.ASCII,
)
_MAX_DEPTH = 32


class Stage(StrEnum):
    DF1 = "DF-1"
    DF2 = "DF-2"
    DF2R = "DF-2R"
    DF3 = "DF-3"


@dataclass(frozen=True)
class EpisodeName:
    index: int  # The vendor's, which repeats.
    time: str  # HHMMSS
    room: str
    person: str
    hand_model: HandModel

    @staticmethod
    def fits(path: str) -> bool:
        return bool(_NAME.fullmatch(os.path.basename(path)))

    @classmethod
    def parse(cls, path: str) -> "EpisodeName":
        if not (match := _NAME.fullmatch(os.path.basename(path))):
            raise DataError(
                f"{path} is not named like episode_11_110000_111_100000_glove.hdf5, with no suffix "
                "or one of _glove, _mano, _dh13 and _dh5. Restore its name, or move it away."
            )
        model = cast(HandModel, (match[5] or "raw").lower())
        return cls(int(match[1]), match[2], match[3], match[4], model)

    @property
    def stage(self) -> Stage:
        return {"raw": Stage.DF1, "glove": Stage.DF2}.get(self.hand_model, Stage.DF2R)

    @property
    def number(self) -> int:
        """Index, time and person, six digits each. It stays when other files come or go."""
        return int(f"{self.index % 10**6}{self.time}{int(self.person) % 10**6:06d}")


def hdf5_files(folder: DatasetFolder) -> list[str]:
    """Relative paths, at any depth."""
    seen = set()

    def walk(prefix: str) -> Iterator[str]:
        if prefix.count("/") > _MAX_DEPTH:
            raise DataError(f"{folder.root} nests folders over {_MAX_DEPTH} deep.")
        seen.add(os.path.realpath(folder.root / prefix))
        for name in (prefix + child for child in folder.children(prefix)):
            if name.lower().endswith((".hdf5", ".h5")):
                yield name
            elif folder.is_folder(name) and os.path.realpath(folder.root / name) not in seen:
                yield from walk(f"{name}/")

    if names := list(walk("")):
        return names
    if folder.has("meta/info.json"):
        raise ConfigError(
            f"{folder.root} is DF-3, a LeRobot dataset. Read it with `type: lerobot`."
        )
    raise MissingFileError(f"{folder.root} has no .hdf5 files. Correct the path, or download them.")


def numbered(
    folder: DatasetFolder, names: Iterable[str], hand_model: HandModel | None, option: str
) -> dict[int, str]:
    """The files of one hand model, by episode number. `option` is how users choose the model."""
    by_model: dict[HandModel, list[tuple[int, str]]] = {}
    for name in names:
        parsed = EpisodeName.parse(f"{folder.root}/{name}")
        by_model.setdefault(parsed.hand_model, []).append((parsed.number, name))
    chosen = hand_model or (next(iter(by_model)) if len(by_model) == 1 else None)
    if chosen not in by_model:
        found = "; ".join(
            f"{model}: {listing((name for _, name in files), limit=2)}"
            for model, files in by_model.items()
        )
        problem = f"has no {chosen} episodes" if chosen else "mixes hand models"
        raise ConfigError(f"{folder.root} {problem} ({found}). Choose one with {option}.")
    files: dict[int, str] = {}
    for number, name in by_model[chosen]:
        if (other := files.setdefault(number, name)) != name:
            raise DataError(
                f"{folder.root}: {other} and {name} have the same index, time and person, so they "
                "are one recording. Remove one; if they do differ, change the index of one."
            )
    return dict(sorted(files.items()))
