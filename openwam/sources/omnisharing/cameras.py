"""An episode's video streams, each with its clock and calibration."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import av
import numpy as np

from openwam.errors import DataError
from openwam.sources.hdf5 import Hdf5File
from openwam.sources.omnisharing.clocks import Clock, read_clock
from openwam.sources.omnisharing.file import (
    OBSERVATION,
    EpisodeFile,
    array,
    attributes,
    first_present,
    items,
    json_value,
)
from openwam.sources.omnisharing.payload import open_payload
from openwam.video.decoder import Video
from openwam.video.embedded import embedded_video

IMAGES = f"{OBSERVATION}/image"
EYES = ("left", "right")
_CAMERA = re.compile(r"(RGBD|RGB)_(?:Camera)?(\w{1,20})", re.ASCII)


class CoverageError(DataError):
    """A camera is absent, or has no frames near some rows."""


@dataclass(frozen=True)
class Calibration:
    """As stored. None stands for what the file lacks."""

    intrinsics: np.ndarray | None  # [3, 3]
    distortion: np.ndarray | None
    width: int | None
    height: int | None
    extrinsics: np.ndarray | None  # [4, 4]. For an eye, only if it has its own.
    relative_to: str | None  # The camera that `extrinsics` refers to.
    date: str | None
    inner_extrinsics: Any  # Of an RGBD camera: a dict with `left_to_color` and more.


class Stream:
    """One encoded video. Frames are numbered from zero, in the order in which they are shown."""

    def __init__(self, file: EpisodeFile, name: str, camera: str, part: str = "") -> None:
        self._file, self.name, self._camera, self.part = file, name, camera, part
        self._group = f"{camera}/{part}".rstrip("/")

    def __repr__(self) -> str:
        return f"Stream({self.name!r})"

    @cached_property
    def clock(self) -> Clock | None:
        own = (f"{self._group}/timestamp", f"{self._camera}/{self.part}_timestamp")
        with self._file.open() as file:
            return read_clock(file, *own, f"{self._camera}/timestamp")

    @cached_property
    def calibration(self) -> Calibration:
        places = [self._group] if self.part in EYES else [self._group, self._camera]
        with self._file.open() as file:
            intrinsics, extrinsics = (
                first_present(file, *(f"{place}/{name}" for place in places))
                for name in ("intrinsics", "extrinsics")
            )
            inner = first_present(file, *(f"{self._camera}/inner_extrinsic{s}" for s in ("", "s")))
            notes = attributes(file, *places[::-1], *filter(None, (intrinsics, extrinsics)))
            distortion, width, height = (
                np.array(items(notes.get(key)), float) for key in ("distortion", "width", "height")
            )
            return Calibration(
                intrinsics=array(file, intrinsics) if intrinsics else None,
                distortion=distortion if distortion.size else None,
                width=int(width[0]) if width.size else None,
                height=int(height[0]) if height.size else None,
                extrinsics=array(file, extrinsics) if extrinsics else None,
                relative_to=notes.get("relative_to_who"),
                date=notes.get("calib_date"),
                inner_extrinsics=json_value(file, inner) if inner else None,
            )

    @cached_property
    def frame_count(self) -> int:
        with self.video() as video:
            return len(video.index)

    @contextmanager
    def video(self) -> Iterator[Video]:
        clock, dataset = self.clock, f"{self._group}/data"
        with self._file.open() as file:
            name = f"{file.path}: {dataset!r}"
            video = embedded_video(open_payload(file, dataset), name, (self._file, dataset))
            if clock is not None and len(clock) != len(video.index):
                raise DataError(
                    f"{name} holds {len(video.index)} frames, but {len(clock)} timestamps, so "
                    "nothing says when each was taken. Download or record it again."
                )
            yield video

    def pictures(self, frames: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Those frames, which never fall, as they are decoded."""
        with self.video() as video:
            yield from video.decode_in_order(frames)

    def aligned_to(
        self, rows: Clock | None, count: int, max_gap_ms: float, chosen: Sequence[int] | None = None
    ) -> np.ndarray:
        """The frame of each of `count` rows, or of the `chosen` ones."""
        steps = np.arange(count)[slice(None) if chosen is None else list(chosen)]
        where = f"{self._file.path}: camera {self.name!r}"
        if rows is None or self.clock is None:
            if self.frame_count != count:
                raise DataError(
                    f"{where} has {self.frame_count} frames for {count} rows, and no timestamps "
                    "to pair them by."
                )
            return steps
        if not len(self.clock):
            raise CoverageError(f"{where} has no frames.")
        frames = self.clock.nearest(rows)[steps]
        gaps = np.abs(self.clock.microseconds[frames] - rows.microseconds[steps]) / 1000
        if (late := np.flatnonzero(gaps > max_gap_ms)).size:
            raise CoverageError(
                f"{where} has no frame within {max_gap_ms:g} ms of {late.size} of the rows "
                f"(row {steps[gaps.argmax()]} is {gaps.max():.0f} ms from the nearest)."
            )
        return frames


def find_streams(file: Hdf5File, source: EpisodeFile) -> dict[str, Stream]:
    """The RGBD cameras first, each kind in the order of its numbers."""
    matches = filter(None, (_CAMERA.fullmatch(str(name)) for name in file.children(IMAGES)))
    streams = {}
    for match in sorted(matches, key=lambda match: (match[1] == "RGB", match[2].zfill(20))):
        camera = f"{IMAGES}/{match[0]}"
        name = match[0] if match[1] == "RGB" else f"RGBD_{match[2]}"
        children = file.children(camera)
        if "data" in children:
            streams[name] = Stream(source, name, camera)
        for part in ("color", *EYES, "depth"):
            if part in children and "data" in file.children(f"{camera}/{part}"):
                full_name = name if part == "color" else f"{name}_{part}"
                streams[full_name] = Stream(source, full_name, camera, part)
    return streams
