"""Write a LeRobot v3.0 dataset, one data file and one video for each camera and episode."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from openwam.errors import ConfigError, DataError
from openwam.files import published_whole

_FILES_PER_CHUNK = 1000
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


@dataclass(frozen=True)
class Episode:
    task: str
    columns: Mapping[str, np.ndarray]  # Each [steps, D].
    videos: Mapping[str, Iterable[np.ndarray]]  # For each camera, uint8 RGB frames [H, W, 3].


def write_lerobot(
    target: Path, episodes: Iterable[Episode], fps: float, robot_type: str | None = None
) -> None:
    """Write to `target`, which must be new or empty. It appears only once it is whole."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ConfigError(f"{target} already exists. Choose a new folder.")
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with published_whole(target.absolute()) as root:
        writer = _Writer(root, fps)
        for episode in episodes:
            writer.add(episode)
        writer.finish(robot_type)


class _Writer:
    def __init__(self, root: Path, fps: float) -> None:
        self._root, self._fps = root, fps
        self._records: list[dict[str, Any]] = []
        self._tasks: dict[str, int] = {}
        self._features: dict[str, Any] = {}
        self._rows = 0

    def add(self, episode: Episode) -> None:
        number, length = len(self._records), len(next(iter(episode.columns.values())))
        chunk, file = divmod(number, _FILES_PER_CHUNK)
        pointers = {"chunk_index": chunk, "file_index": file}
        record = {
            "episode_index": number,
            "tasks": [episode.task],
            "length": length,
            "dataset_from_index": self._rows,
            "dataset_to_index": self._rows + length,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        } | {f"data/{key}": value for key, value in pointers.items()}
        features = self._write_rows(self._path(_DATA_PATH.format(**pointers)), episode, length)
        for camera, frames in episode.videos.items():
            path = self._path(_VIDEO_PATH.format(video_key=camera, **pointers))
            features[camera] = self._write_video(path, frames, length)
            span = pointers | {"from_timestamp": 0.0, "to_timestamp": length / self._fps}
            record |= {f"videos/{camera}/{key}": value for key, value in span.items()}
        if self._records and features != self._features:
            raise DataError(f"Episode {number} has other columns, cameras or sizes than episode 0.")
        self._features = features
        self._records.append(record)
        self._rows += length

    def finish(self, robot_type: str | None) -> None:
        episodes = pa.Table.from_pylist(self._records)
        pq.write_table(episodes, self._path("meta/episodes/chunk-000/file-000.parquet"))
        texts = pd.Index(list(self._tasks), name="task")
        tasks = pd.DataFrame({"task_index": list(self._tasks.values())}, index=texts)
        tasks.to_parquet(self._path("meta/tasks.parquet"))
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot_type,
            "fps": self._fps,
            "total_episodes": len(self._records),
            "total_frames": self._rows,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_PER_CHUNK,
            "splits": {"train": f"0:{len(self._records)}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH,
            "features": self._features,
        }
        self._path("meta/info.json").write_text(json.dumps(info, indent=2), encoding="utf-8")

    def _path(self, name: str) -> Path:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _write_rows(self, path: Path, episode: Episode, length: int) -> dict[str, Any]:
        steps = np.arange(length)
        columns = {
            **episode.columns,
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(length, len(self._records)),
            "index": self._rows + steps,
            "task_index": np.full(length, self._tasks.setdefault(episode.task, len(self._tasks))),
        }
        arrays, features = {}, {}
        for name, values in columns.items():
            width = values[0].size
            flat = pa.array(values.ravel())
            arrays[name] = pa.FixedSizeListArray.from_arrays(flat, width) if width > 1 else flat
            features[name] = {"dtype": values.dtype.name, "shape": [width], "names": None}
        pq.write_table(pa.table(arrays), path)
        return features

    def _write_video(self, path: Path, frames: Iterable[np.ndarray], length: int) -> dict[str, Any]:
        with av.open(str(path), "w") as container:
            rate = Fraction(self._fps).limit_denominator(1001)
            stream = container.add_stream("libx264", rate, options={"crf": "18", "g": "2"})
            stream.pix_fmt, count = "yuv420p", 0
            for count, frame in enumerate(frames, start=1):
                if count == 1:
                    stream.height, stream.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            if count != length:
                raise DataError(
                    f"Episode {len(self._records)} has {length} rows but {count} frames."
                )
            container.mux(stream.encode())
            details = {"video.codec": "h264", "video.pix_fmt": "yuv420p", "video.fps": self._fps}
            return {
                "dtype": "video",
                "shape": [stream.height, stream.width, 3],
                "names": ["height", "width", "channels"],
                "info": details | {"video.is_depth_map": False},
            }
