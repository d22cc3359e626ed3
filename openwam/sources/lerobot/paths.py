"""The path templates of `info.json`, filled in without trusting them."""

import glob
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from openwam.errors import DataError

_NUMBER_FIELDS = ("chunk_index", "file_index", "episode_chunk", "episode_index")


@dataclass(frozen=True)
class EpisodeFiles:
    """Which file each episode points to."""

    names: list[str]
    file_of: np.ndarray  # For each episode, a position in `names`.

    def name(self, episode: int) -> str:
        return self.names[self.file_of[episode]]


class PathTemplate:
    def __init__(self, text: str, origin: str) -> None:
        self._text = text
        # A format string can also reach attributes and pad to any width; allow neither.
        try:
            self._parts = list(string.Formatter().parse(text))
        except ValueError as error:
            raise DataError(f"{origin} is {text!r:.200}, not a template: {error}.") from None
        for _, field, spec, conversion in self._parts:
            is_number = field in _NUMBER_FIELDS and re.fullmatch(r"(0?\d{1,2})?d?", spec or "")
            if conversion or not (
                field is None or is_number or (field == "video_key" and not spec)
            ):
                raise DataError(
                    f"{origin} is {text!r:.200}. Its fields must be {{video_key}} or, with a "
                    f"format such as :03d, one of {', '.join(_NUMBER_FIELDS)}."
                )
        self.fields = [name for name in _NUMBER_FIELDS if any(p[1] == name for p in self._parts)]

    @property
    def is_per_episode(self) -> bool:
        return "episode_index" in self.fields

    @property
    def glob(self) -> str:
        pattern = "".join(
            glob.escape(text) + "*" * bool(field) for text, field, _, _ in self._parts
        )
        return re.sub(r"\*+", "*", pattern)

    def fill(
        self, values: Mapping[str, np.ndarray], episodes: int, camera: str = ""
    ) -> EpisodeFiles:
        """The files of all episodes, given each field's value for each episode."""
        table = np.column_stack([*(values[name] for name in self.fields), np.zeros(episodes, int)])
        distinct, file_of = np.unique(table, axis=0, return_inverse=True)
        names = [
            self._text.format(video_key=camera, **dict(zip(self.fields, row, strict=False)))
            for row in distinct.tolist()
        ]
        return EpisodeFiles(names, file_of.ravel())
