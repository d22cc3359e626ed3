"""A root's cameras: their files, each episode's place in them, and their streams."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import av
import numpy as np

from openwam.doctor.findings import Notebook
from openwam.doctor.lerobot.metadata import stream_details
from openwam.doctor.lerobot.scope import Scope
from openwam.doctor.pictures import CameraCheck, side_by_side
from openwam.doctor.work import Effort
from openwam.errors import DataError, DatasetError
from openwam.sources.camera import Camera
from openwam.sources.lerobot import LeRobotRoot, LeRobotSource
from openwam.sources.lerobot.info import INFO_FILE
from openwam.sources.lerobot.videos import VideoCamera
from openwam.video.decoder import VideoFile

_LEROBOT_TOLERANCE_SECONDS = 1e-4
_LONG_KEYFRAME_GAP = 30


def check_cameras(
    notebook: Notebook,
    root: LeRobotRoot,
    episodes: np.ndarray,
    sound: np.ndarray,
    motion: Sequence[str],
    scope: Scope,
    effort: Effort,
) -> None:
    """Files must be there for all of `episodes`. Frames are paired with the `sound` ones' rows."""
    source = LeRobotSource(root, motion)
    if len(sound):
        source.use(sound, int(sound[0]))
    for name in root.info.color_cameras if scope.cameras is None else scope.cameras:
        own, present = notebook.blank(), sound[:0]
        try:
            camera = source.camera(name)
            present = np.setdiff1d(sound, _report_missing(own, root, camera, episodes))
        except DataError as error:
            own.add("metadata", error, camera=name)
        if len(present):
            states = partial(_states, source, motion)
            file, check_files = root.locator.file, _no_files
            if isinstance(camera, VideoCamera):
                file, check_files = camera.file_name, _VideoFiles(root, camera).check
            check = CameraCheck(
                own, camera, source.lengths, root.info.fps, file, states, check_files
            )
            check.run(present, effort)
        for found in own.findings:
            is_skipped = scope.skips_missing and found.check == "missing-video"
            is_tolerated = is_skipped or name in scope.optional_cameras
            notebook.findings.append(found.tolerated() if is_tolerated else found)


def _no_files(notebook: Notebook, episodes: np.ndarray) -> None:
    """Pictures inside the data files were counted with the rows."""


def _states(source: LeRobotSource, columns: Sequence[str], episode: int) -> np.ndarray | None:
    rows = source.rows(episode, range(source.lengths[episode]))
    return side_by_side([rows[name] for name in columns])


def _report_missing(
    notebook: Notebook, root: LeRobotRoot, camera: Camera, episodes: np.ndarray
) -> list[int]:
    if root.folder.repository:
        root.folder.fetch(camera.missing(episodes).values())
    missing = camera.missing(episodes)
    if len(missing) == len(episodes) > 0:
        problem = "it is missing, and the camera has no other video either."
        notebook.add("missing-camera", problem, missing[episodes[0]], episodes, camera.name)
    else:
        for episode, file in missing.items():
            notebook.add("missing-video", "it is missing.", file, [episode], camera.name)
    return list(missing)


@dataclass(frozen=True)
class _VideoFiles:
    root: LeRobotRoot
    camera: VideoCamera

    def check(self, notebook: Notebook, episodes: np.ndarray) -> None:
        for at, (file, group) in enumerate(groupby(episodes.tolist(), self.camera.file_name)):
            self._check_file(notebook, file, list(group), describes=at == 0)

    def _check_file(
        self, notebook: Notebook, file: str, episodes: list[int], describes: bool
    ) -> None:
        camera = self.camera

        def add(check: str, problem: object, affected: Sequence[int] = ()) -> None:
            notebook.add(check, problem, file, affected, camera.name)

        camera.report = lambda problem, which: add(("frame-rate", "surplus-frames")[which], problem)
        try:
            with camera.video(episodes[0]) as video:
                for episode in episodes:
                    try:
                        for check, problem in self._place(video, episode):
                            add(check, problem, [episode])
                    except DatasetError as error:
                        add("damaged-video", error, [episode])
                if describes:
                    self._describe(notebook, video)
        except (DatasetError, OSError) as error:
            add("damaged-video", error, episodes)

    def _place(self, video: VideoFile, episode: int) -> list[tuple[str, str]]:
        span, index, oddities = self.camera.span(video, episode), video.index, []
        length = int(self.root.episodes.lengths[episode])
        frames = slice(span.start, span.start + length)
        video.packet(int(index.packet_of_frame[frames].max()))  # Shows a file that was cut short.
        if len(span) > length:
            problem = f"it has {length} rows, and {len(span) - length} more frames after them."
            oddities.append(("surplus-frames", problem))
        ideal = self.camera.from_seconds[episode] + np.arange(length) / self.root.info.fps
        if (gap := np.abs(index.pts_seconds[frames] - ideal).max()) > _LEROBOT_TOLERANCE_SECONDS:
            problem = f"frames are up to {gap:.2g} s from where the offset and `fps` put them."
            oddities.append(("frame-times", problem))
        return oddities

    def _describe(self, notebook: Notebook, video: VideoFile) -> None:
        """What the stream is, against what the metadata says."""
        name, index = self.camera.name, video.index
        feature = self.root.info.features[name]
        add = partial(notebook.add, file=INFO_FILE, camera=name)
        declared = stream_details(feature).get("video.codec")
        codec = av.Codec(index.format.decoder, "r")
        with suppress(ValueError):  # An unknown name says nothing.
            if isinstance(declared, str) and _codec_id(declared) != codec.id:
                add("stream", f"it is declared as {declared}, but is {codec.canonical_name}.")
        with suppress(DatasetError):  # Damage is reported with its episode.
            ((_, picture),) = video.decode([0])
            shape, size = feature.shape or [], [picture.height, picture.width]
            if len(shape) == 3 and size not in (shape[:2], shape[1:]):
                add("stream", f"its shape is declared as {shape}, but its frames are {size}.")
            if picture.format.name.startswith("gray1"):
                add("undeclared-depth", f"it is {picture.format.name}, which is used for depth.")
        gap = np.diff(np.flatnonzero(index.is_keyframe), append=len(index.is_keyframe)).max(
            initial=0
        )
        if gap > _LONG_KEYFRAME_GAP:
            has_b_frames = (np.diff(index.packet_of_frame) < 0).any()
            kind = f"{codec.canonical_name}{' with B-frames' if has_b_frames else ''}"
            problem = f"it is {kind}, and its keyframes are over {_LONG_KEYFRAME_GAP} frames apart."
            notebook.add("slow-seeking", problem, camera=name)


def _codec_id(name: str) -> int:
    """Writers give the codec's name, or their encoder's."""
    try:
        return av.Codec(name, "r").id
    except ValueError:
        return av.Codec(name, "w").id
