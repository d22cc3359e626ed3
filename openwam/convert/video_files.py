"""A dataset's video files, made from the episodes' clips without encoding anything."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
import numpy as np

from openwam.convert.encoding import frame_rate
from openwam.convert.episode import Output
from openwam.convert.layout import MAX_VIDEO_MB, VIDEO_PATHS, pointers
from openwam.convert.staging import Staged
from openwam.errors import DataError
from openwam.video.decoder import VideoFile
from openwam.video.remux import USUAL_DELAY

_MAX_SECONDS = 500  # lerobot compares times as float32, which later on misses its tolerance.


@dataclass
class VideoJob:
    """One file to write."""

    name: str
    joins: str | None
    sources: list[tuple[Path, int]] = field(default_factory=list)  # Each with its frame count.
    frames: int = 0
    nbytes: int = 0


def plan_videos(
    episodes: Sequence[Staged], camera: str, output: Output
) -> tuple[list[VideoJob], list[dict[str, Any]]]:
    """The camera's files, and each episode's place in them."""
    jobs: list[VideoJob] = []
    places: list[dict[str, Any]] = []
    shared: dict[Path, int] = {}
    is_v3 = output.format == "v3.0"
    for episode in episodes:
        clip = episode.clips[camera]
        source, seconds = episode.folder / clip.path, clip.seconds
        number = shared.get(source) if is_v3 and not clip.joins else None
        if number is None:
            if not (
                is_v3
                and jobs
                and clip.joins
                and clip.joins == jobs[-1].joins
                and jobs[-1].nbytes + clip.nbytes <= MAX_VIDEO_MB * 2**20
                and jobs[-1].frames + clip.frames <= _MAX_SECONDS * output.fps
            ):
                name = VIDEO_PATHS[output.format].format(video_key=camera, **pointers(len(jobs)))
                jobs.append(VideoJob(name, clip.joins))
            job, number = jobs[-1], len(jobs) - 1
            if clip.joins:
                rate = frame_rate(output.fps)
                seconds = float(job.frames / rate), float((job.frames + clip.frames) / rate)
            job.sources.append((source, clip.frames))
            job.frames, job.nbytes = job.frames + clip.frames, job.nbytes + clip.nbytes
            shared[source] = number
        place: dict[str, float] = {
            key: pointers(number)[key] for key in ("chunk_index", "file_index")
        }
        place |= {"from_timestamp": seconds[0], "to_timestamp": seconds[1]}
        places.append({f"videos/{camera}/{key}": value for key, value in place.items()})
    return jobs, places


def write_video(root: Path, fps: float, job: VideoJob) -> None:
    path = root / job.name
    path.parent.mkdir(parents=True, exist_ok=True)
    if job.joins:
        _join(path, job.sources, fps)
    else:
        shutil.copyfile(job.sources[0][0], path)


def _join(path: Path, sources: Sequence[tuple[Path, int]], fps: float) -> None:
    """Frame k of the result is at k / fps seconds, whatever the clips' own clocks say."""
    indexes = []
    for source, frames in sources:
        with VideoFile(str(source)) as video:
            indexes.append(video.index)
        if len(video.index.sizes) != frames:
            raise DataError(f"{source} changed during the conversion.")
    # No packet may be decoded later than it is shown.
    delay = max(int((np.arange(len(i)) - i.rank_of_packet).max()) for i in indexes)
    if indexes[0].format.decoder == "hevc":  # So that lerobot can join it with copied clips.
        delay = max(delay, USUAL_DELAY)
    period, first = 1 / frame_rate(fps), 0
    with av.open(str(path), "w", format="mp4") as target:
        with av.open(str(sources[0][0]), format="mp4") as template:
            stream = target.add_stream_from_template(template.streams.video[0], opaque=True)
        stream.time_base = period
        for (source, frames), index in zip(sources, indexes, strict=True):
            columns = index.offsets, index.sizes, index.rank_of_packet, index.is_keyframe
            with open(source, "rb", buffering=0) as file:
                rows = zip(*(column.tolist() for column in columns), strict=True)
                for position, (offset, size, rank, is_keyframe) in enumerate(rows):
                    packet: Any = av.Packet(size)
                    if os.preadv(file.fileno(), [packet], offset) != size:
                        raise DataError(f"{source} is cut short. Restore it.")
                    packet.stream, packet.time_base, packet.duration = stream, period, 1
                    packet.pts, packet.dts = first + rank, first + position - delay
                    packet.is_keyframe = is_keyframe
                    target.mux_one(packet)
            first += frames
