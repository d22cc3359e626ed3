"""One episode, converted but not yet numbered: the unit of work that survives a kill."""

import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_hexdigest

from openwam.convert import statistics
from openwam.convert.encoding import Encoding, encode
from openwam.convert.episode import CopiedVideo, Episode, Frames, Output, StoredVideo
from openwam.errors import DataError, listing
from openwam.files import published_whole
from openwam.video.decoder import VideoFile
from openwam.video.scale import draw_frame

FORMAT_VERSION = 1
BOOKKEEPING = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
CLOCK = "source_timestamp"
_ROWS, _RECORD = "rows.arrow", "episode.json"
_AXES = ("height", "width", "channels")
_CLOCK_TOLERANCE_SECONDS = 1e-4  # lerobot's.


@dataclass(frozen=True)
class Clip:
    """The file that holds one camera's frames of an episode."""

    path: str  # Absolute, or else in the episode's folder.
    nbytes: int
    frames: int
    lead: int
    seconds: tuple[float, float]  # Where the rows' frames start and end.
    joins: str | None  # Files with the same text can be joined end to end.
    info: dict[str, Any]


@dataclass(frozen=True)
class Staged:
    folder: Path
    length: int
    nbytes: int
    tasks: list[str]
    kind: str  # A digest of the robot and the features. All episodes of a dataset share one.
    has_own_clock: bool
    clips: dict[str, Clip]
    details: dict[str, Any]
    checksum: str

    def rows(self) -> pa.Table:
        """The columns, CLOCK, and a `task_index` that counts in `tasks`."""
        with pa.memory_map(str(self.folder / _ROWS)) as file:
            return pa.ipc.open_file(file).read_all()

    def description(self) -> dict[str, Any]:
        """Its "robot_type", "features" and cameras' "statistics": too bulky to hold for all."""
        return json.loads(self.rows().schema.metadata[b"description"])


def read_staged(folder: Path) -> Staged:
    record = json.loads((folder / _RECORD).read_bytes())
    clips = {camera: Clip(**clip) for camera, clip in record.pop("clips").items()}
    record["tasks"] = list(map(sys.intern, record["tasks"]))  # Millions, mostly repeated.
    return Staged(folder, clips=clips, **record)


def stage(episode: Episode, folder: Path, output: Output) -> None:
    """Write `folder`, which appears only once it is whole."""
    length = _length(episode)
    arrays = {name: _as_arrow(values) for name, values in episode.columns.items()}
    features = {name: _feature(values) for name, values in episode.columns.items()}
    clips, pictures = {}, dict(episode.statistics)
    with published_whole(folder) as partial:
        partial.mkdir()
        for number, (camera, video) in enumerate(episode.videos.items()):
            try:
                clips[camera], samples = _stage_video(
                    video, partial / f"{number}.mp4", length, output, camera not in pictures
                )
            except (DataError, av.FFmpegError) as error:
                raise DataError(f"camera {camera!r}: {error}") from error
            if episode.features.get(camera, {}).get("info", {}).get("has_audio"):
                clips[camera] = replace(clips[camera], joins=None)  # Joining keeps only pictures.
            if samples:
                pictures[camera] = statistics.to_json(statistics.of_pictures(samples))
            shape = [clips[camera].info[f"video.{side}"] for side in _AXES]
            features[camera] = {"dtype": "video", "shape": shape, "names": _AXES}
        for name, additions in episode.features.items():
            features[name] |= additions

        texts = [episode.task] * length if isinstance(episode.task, str) else episode.task
        tasks = pa.array(texts, pa.string()).dictionary_encode()
        grid = np.arange(length) / output.fps
        clock = grid if episode.clock is None else episode.clock.astype(np.float64).ravel()
        identity = {"robot_type": episode.robot_type or output.robot_type, "features": features}
        rows = pa.table(
            arrays | {CLOCK: clock, "task_index": tasks.indices},
            metadata={"description": json.dumps(identity | {"statistics": pictures})},
        )
        with pa.ipc.new_file(str(partial / _ROWS), rows.schema) as file:
            file.write(rows)
        types = {name: str(array.type) for name, array in arrays.items()}
        record = {
            "length": length,
            "nbytes": rows.nbytes,
            "tasks": tasks.dictionary.to_pylist(),
            "kind": xxh3_64_hexdigest(json.dumps([identity, types], sort_keys=True).encode()),
            "has_own_clock": not np.allclose(clock, grid, 1e-7, _CLOCK_TOLERANCE_SECONDS),
            "clips": {camera: asdict(clip) for camera, clip in clips.items()},
            "details": dict(episode.details),
            "checksum": _checksum(partial),
        }
        (partial / _RECORD).write_text(json.dumps(record), encoding="utf-8")


def is_sound(folder: Path) -> bool:
    """A power cut can leave a folder's name in place, and its files empty."""
    with suppress(OSError, ValueError):
        return json.loads((folder / _RECORD).read_bytes())["checksum"] == _checksum(folder)
    return False


def _checksum(folder: Path) -> str:
    checksum: Any = xxh3_64()
    for path in sorted(path for path in folder.iterdir() if path.name != _RECORD):
        with path.open("rb") as file:
            file_digest(file, lambda: checksum)
    return checksum.hexdigest()


def _length(episode: Episode) -> int:
    lengths = {name: len(values) for name, values in episode.columns.items()}
    if not isinstance(episode.task, str):
        lengths["task"] = len(episode.task)
    if len(set(lengths.values())) != 1 or not all(lengths.values()):
        found = listing(f"{name} has {count}" for name, count in lengths.items())
        raise DataError(f"it needs columns with one number of rows, above zero: {found}.")
    names = [*BOOKKEEPING, CLOCK, *episode.columns, *episode.videos]
    for name in (*episode.columns, *episode.videos):
        # A camera's name becomes a folder's, and lerobot splits every name at a slash.
        if names.count(name) > 1 or name in ("", ".", "..") or {"/", "\0"} & set(name):
            raise DataError(f"{name!r} cannot name a column or camera: it is taken, or is a path.")
    return next(iter(lengths.values()))


def _as_arrow(values: np.ndarray | pa.Array) -> pa.Array:
    if not isinstance(values, np.ndarray):
        return values
    array = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False).ravel())
    for width in reversed(values.shape[1:] if values.shape[1:] != (1,) else ()):
        array = pa.FixedSizeListArray.from_arrays(array, width)
    return array


def _feature(values: np.ndarray | pa.Array) -> dict[str, Any]:
    if isinstance(values, np.ndarray):
        dtype = "string" if values.dtype.kind in "OU" else values.dtype.name
        return {"dtype": dtype, "shape": list(values.shape[1:]) or [1], "names": None}
    return {"dtype": str(values.type), "shape": [1], "names": None}


def _stage_video(
    video: Frames | CopiedVideo | StoredVideo, path: Path, length: int, output: Output, sample: bool
) -> tuple[Clip, list[np.ndarray]]:
    lead, name = 0, path.name
    if isinstance(video, StoredVideo):
        path = video.path.absolute()
        lead, name = video.lead, str(path)
    elif isinstance(video, CopiedVideo):
        video.write(path, output.fps)
        lead = video.lead
    elif (count := encode(path, video, output.fps, output.encoding or Encoding())) != length:
        raise DataError(f"it has {length} rows but {count} frames.")

    with VideoFile(str(path)) as file:
        index = file.index
        if len(index) < lead + length:
            raise DataError(f"it has {length} rows but {len(index) - lead} frames.")
        if (index.offsets + index.sizes).max() > path.stat().st_size or not index.sizes.all():
            raise DataError(f"{path} is cut short. Download or record it again.")
        if lead and output.format == "v2.1":
            raise DataError(f"v2.1 cannot skip the {lead} frames before the first row. Use v3.0.")
        # Keyframes cost least to decode.
        is_key = index.is_keyframe[index.packet_of_frame]
        keyframes = lead + np.flatnonzero(is_key[lead : lead + length])
        if not len(keyframes):
            keyframes = np.array([index.groups([lead])[0][0]])
        frames = statistics.spread(keyframes if sample else keyframes[:1])
        pictures = [picture for _, picture in file.decode(frames)]

    first = pictures[0]
    info = {
        "video.height": first.height,
        "video.width": first.width,
        "video.channels": 1 if first.format.name.startswith("gray") else 3,
        "video.codec": av.Codec(index.format.decoder).canonical_name,
        "video.pix_fmt": first.format.name,
    }
    # A cut from a longer stream may begin with a keyframe that does not reset the decoder.
    is_whole = len(index) == len(index.sizes) == length and is_key[0]
    joins = None
    if is_whole and not index.rank_of_packet[0] and not isinstance(video, CopiedVideo):
        joins = xxh3_64_hexdigest(repr((index.format, info)).encode())
    # Frames that trail count as the episode's, so that readers do not take them for a lost one.
    last = lead + length - 1 if isinstance(video, StoredVideo) else -1
    seconds = float(index.pts_seconds[lead]), float(index.pts_seconds[last] + 1 / output.fps)
    clip = Clip(name, path.stat().st_size, len(index), lead, seconds, joins, info)
    return clip, [_thumbnail(picture) for picture in pictures if sample]


def _thumbnail(picture: av.VideoFrame) -> np.ndarray:
    tile = np.empty(statistics.THUMBNAIL_SHAPE, np.uint8)
    draw_frame(picture, tile)
    return tile
