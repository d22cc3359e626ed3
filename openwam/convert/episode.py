"""What a converter hands to the writer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
import pyarrow as pa

from openwam.convert.encoding import Encoding
from openwam.convert.layout import DATA_PATHS
from openwam.errors import ConfigError, listing


@dataclass(frozen=True)
class CopiedVideo:
    """Packets that the converter puts into an MP4 itself, with frame k at k / fps seconds."""

    write: Callable[[Path, float], None]  # Takes the path and the fps.
    lead: int = 0  # Frames before the first row's; v3.0 only. Others may follow the last row's.


@dataclass(frozen=True)
class StoredVideo:
    """Frames of an MP4 file, which other episodes may share. It is read, never changed."""

    path: Path
    lead: int = 0


Frames = Iterable[np.ndarray | av.VideoFrame]  # An array is uint8 RGB, [H, W, 3].


@dataclass(frozen=True)
class Episode:
    task: str | Sequence[str]  # One text, or one for each row.
    columns: Mapping[str, np.ndarray | pa.Array]  # Each [rows, ...]. Arrow is stored as it is.
    videos: Mapping[str, Frames | CopiedVideo | StoredVideo] = field(default_factory=dict)
    # For a column or camera, what its entry in info.json should also say, such as "names".
    features: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # JSON values for the episode table.
    details: Mapping[str, Any] = field(default_factory=dict)
    # For a camera, statistics that are already known. Others come from some of its frames.
    statistics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # When the rows were recorded, in seconds. It is kept if it is not `frame_index / fps`.
    clock: np.ndarray | None = None
    robot_type: str | None = None  # Where the episodes tell it; they must agree.


@dataclass(frozen=True)
class Recording:
    """One episode of the source, before it is read."""

    name: str  # For messages and the conversion's record; unique, such as a relative path.
    version: str  # Changes whenever the episode could: work on another version is not resumed.
    key: Any = None  # Whatever else the converter needs to read it.


@dataclass(frozen=True)
class Output:
    """The dataset to write."""

    fps: float
    format: Literal["v3.0", "v2.1"] = "v3.0"
    encoding: Encoding | None = None  # Of the videos that are given as frames.
    robot_type: str | None = None
    tasks: Sequence[str] = ()  # Texts that take the first task numbers, used or not.
    # The converter's name and options, as JSON values. Work done under others is not resumed.
    options: Mapping[str, Any] = field(default_factory=dict)
    # Called with the new folder and the recordings in it, in order, to add files to `meta`.
    # What it returns is added to info.json.
    finish: Callable[[Path, Sequence[Recording]], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        if not 0.001 <= self.fps <= 100_000:
            raise ConfigError(f"The frame rate is {self.fps:g}, but must be 0.001 to 100,000.")
        if self.format not in DATA_PATHS:
            raise ConfigError(f"The format is {self.format!r}. Valid: {listing(DATA_PATHS)}.")
