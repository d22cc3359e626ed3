"""One HDF5 file of any stage, as typed values."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from openwam.errors import DataError, MissingFileError, suggestion
from openwam.files import file_version
from openwam.sources.hdf5 import Hdf5File
from openwam.sources.lerobot import open_root
from openwam.sources.omnisharing.cameras import IMAGES, CoverageError, Stream, find_streams
from openwam.sources.omnisharing.clocks import MAX_GAP_MS, Clock, read_clock
from openwam.sources.omnisharing.file import (
    ACTION,
    OBSERVATION,
    EpisodeFile,
    array,
    attributes,
    json_value,
    plain_value,
    text,
)
from openwam.sources.omnisharing.hands import Hand, hand_groups, other_model
from openwam.sources.omnisharing.names import EpisodeName, Stage
from openwam.video.scale import draw_frame, gray_samples

_AUDIO, _META, _RAW_HANDS = f"{OBSERVATION}/audio", "dataset/meta", f"{OBSERVATION}/state"


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray  # As stored: [samples, channels] in real files.
    rate: int | None


@dataclass(frozen=True)
class TrackedObject:
    name: str | None
    values: np.ndarray  # [rows, width], as stored.
    attributes: dict[str, Any]


@dataclass(frozen=True)
class RawSignal:
    values: np.ndarray  # As stored.
    clock: Clock | None


class Episode:
    """Opening checks the name against the content. Each part is read when first used.

    No file stays open, so an episode may be kept, pickled or forked. A part that the file lacks
    is None or empty.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.file = _episode_file(path)
        self.path = self.file.path
        self.name = EpisodeName.parse(self.path)
        self.stage, self.hand_model = self.name.stage, self.name.hand_model
        with self.file.open() as file:
            groups = hand_groups(file, OBSERVATION)
            self._check_stage(file, groups.values())
            joints = [f"{group}/joints/data" for group in groups.values()]
            self._rows = len(file.series(joints[0])) if joints else 0
            self.hands, self.actions = (
                {side: Hand(self.file, group, self._rows) for side, group in found.items()}
                for found in (groups, hand_groups(file, ACTION))
            )

    def __repr__(self) -> str:
        return f"Episode({self.path!r})"

    def __len__(self) -> int:
        return self.timeline()[1]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """`generated_time` and `data_id`. The latter stays text: it encodes a pickle."""
        with self.file.open() as file:
            return attributes(file, "dataset")

    @cached_property
    def task(self) -> str:
        with self.file.open() as file:
            return text(attributes(file, _AUDIO).get("txt"))

    @cached_property
    def labels(self) -> dict[str, Any]:
        """What `meta` holds."""
        with self.file.open() as file:
            names = {child: f"{_META}/{child}" for child in file.children(_META)}
            names["meta"] = _META
            return attributes(file, _META) | {
                key: plain_value(array(file, name), f"{self.path}: {name!r}")
                for key, name in names.items()
                if hasattr(file.get(name), "dtype")
            }

    @cached_property
    def audio(self) -> Audio | None:
        with self.file.open() as file:
            if file.get(_AUDIO) is None:
                return None
            return Audio(array(file, _AUDIO), attributes(file, _AUDIO).get("samplerate"))

    @cached_property
    def objects(self) -> dict[str, TrackedObject]:
        """By the names of their groups: obj1, obj2, ..."""
        with self.file.open() as file:
            keys = [key for key in file.children(OBSERVATION) if re.fullmatch(r"obj\d+", str(key))]
            objects = {}
            for key in sorted(keys, key=lambda key: (len(key), key)):
                group = f"{OBSERVATION}/{key}"
                notes = attributes(file, group, f"{group}/data")
                values = file.numbers(f"{group}/data", self._rows)
                objects[key] = TrackedObject(text(notes.get("obj_name")) or None, values, notes)
            return objects

    @cached_property
    def raw_hands(self) -> dict[str, dict[str, RawSignal]]:
        """DF-1: for each side, `encoder` and `tactile`."""
        with self.file.open() as file:
            return {
                side: {
                    part: RawSignal(
                        array(file, f"{group}/{part}/data"),
                        read_clock(file, f"{group}/{part}/timestamp"),
                    )
                    for part in file.children(group)
                }
                for side, group in hand_groups(file, _RAW_HANDS).items()
            }

    @cached_property
    def cameras(self) -> dict[str, Stream]:
        return {name: stream for name, stream in self._streams.items() if stream.part != "depth"}

    @cached_property
    def rig_extrinsics(self) -> Any:
        """DF-1: between the RGBD and the RGB cameras, as stored."""
        with self.file.open() as file:
            name = f"{IMAGES}/rgbd_rgb_extrinsic"
            return None if file.get(name) is None else json_value(file, name)

    @cached_property
    def clock(self) -> Clock | None:
        """Of the rows. DF-1 has none of its own, and takes its first camera's."""
        if self.stage is Stage.DF1:
            return next(iter(self.cameras.values())).clock if self.cameras else None
        with self.file.open() as file:
            clock = read_clock(file, f"{OBSERVATION}/aligned_timestamp")
        if clock is not None and len(clock) != self._rows:
            raise DataError(f"{self.path} has {self._rows} rows, but {len(clock)} times for them.")
        return clock

    def camera(self, name: str) -> Stream:
        if name not in self.cameras:
            hint = suggestion(name, self.cameras)
            raise CoverageError(f"{self.path} has no camera {name!r}. {hint}")
        return self.cameras[name]

    def timeline(self, cameras: Sequence[str] = ()) -> tuple[Clock | None, int]:
        """The rows' clock and count. In DF-1: the first of `cameras`, while all are running."""
        if self.stage is not Stage.DF1:
            return self.clock, self._rows
        head, *others = map(self.camera, cameras or list(self.cameras)[:1] or ["RGBD_0"])
        if (clock := head.clock) is None:
            return None, head.frame_count
        for other in filter(None, (stream.clock for stream in others)):
            clock = clock.within(other)
        if not clock:
            raise CoverageError(f"{self.path}: the chosen cameras never run at the same time.")
        return clock, len(clock)

    def frame_numbers(self, camera: str, max_gap_ms: float = MAX_GAP_MS) -> np.ndarray:
        """The camera's frame for each row, [rows]: the nearest in time."""
        return self.camera(camera).aligned_to(*self.timeline(), max_gap_ms)

    def frames(
        self, camera: str, rows: Sequence[int], max_gap_ms: float = MAX_GAP_MS
    ) -> np.ndarray:
        """The camera's pictures of those rows, uint8 RGB [len(rows), H, W, 3]."""
        return self._pictures(self.camera(camera), rows, max_gap_ms)

    def depth(
        self, rows: Sequence[int], camera: str = "RGBD_0", max_gap_ms: float = MAX_GAP_MS
    ) -> np.ndarray | None:
        """The stored values at those rows, uint16 [len(rows), H, W]."""
        with self.file.open() as file:
            if file.get(name := f"{IMAGES}/{camera}/aligned_depth") is not None:
                maps = file.series(name, self._rows or None)
                return np.stack([maps[row] for row in rows])
        stream = self._streams.get(f"{camera}_depth")
        return self._pictures(stream, rows, max_gap_ms) if stream else None

    @cached_property
    def _streams(self) -> dict[str, Stream]:
        with self.file.open() as file:
            return find_streams(file, self.file)

    def _pictures(self, stream: Stream, rows: Sequence[int], max_gap_ms: float) -> np.ndarray:
        frames = stream.aligned_to(*self.timeline(), max_gap_ms, rows).tolist()
        distinct, pixels = sorted(set(frames)), {}
        for frame, picture in zip(distinct, stream.pictures(distinct), strict=True):
            if stream.part == "depth":
                pixels[frame] = gray_samples(picture)
            else:
                pixels[frame] = np.empty((picture.height, picture.width, 3), np.uint8)
                draw_frame(picture, pixels[frame])
        return np.stack([pixels[frame] for frame in frames])

    def _check_stage(self, file: Hdf5File, hands: Iterable[str]) -> None:
        if not file.children(OBSERVATION):
            raise DataError(f"{self.path} has no group /{OBSERVATION}: it is no OmniSharing file.")
        if self.stage is Stage.DF1:
            found = "parsed hands, as DF-2 and DF-2R have" if hands else None
        elif not hands:
            found = "no parsed hands, like DF-1"
        else:
            clues = (other_model(file, group, self.hand_model) for group in hands)
            found = next(filter(None, clues), None)
        if found:
            raise DataError(
                f"{self.path} is {self.stage} ({self.hand_model}) by its name, but holds {found}. "
                "Correct its suffix: none, _glove, _mano, _dh13 or _dh5."
            )


@contextmanager
def opened_episode(path: str) -> Iterator[Episode]:
    """An episode whose file stays open for the block, which makes reading many parts faster."""
    with _episode_file(path).held_open():
        yield Episode(path)


def _episode_file(path: str | os.PathLike[str]) -> EpisodeFile:
    path = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(path):
        raise MissingFileError(f"{path} is not a file.")
    return EpisodeFile(path, file_version(path))


def detect_stage(path: str | os.PathLike[str]) -> Stage:
    """The stage of an HDF5 file, or DF-3 for a LeRobot folder. Anything else is an error."""
    if (folder := Path(path).expanduser()).is_dir():
        open_root(folder, follow_links=False)
        return Stage.DF3
    return Episode(path).stage
