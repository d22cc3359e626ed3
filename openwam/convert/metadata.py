"""The `meta` folder, in v3.0 and in v2.1."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from openwam.convert import layout, statistics
from openwam.convert.data_files import DataJob
from openwam.convert.episode import Output
from openwam.convert.staging import BOOKKEEPING, CLOCK, Staged
from openwam.convert.statistics import Statistics


def describe(episodes: Sequence[Staged], task_count: int, output: Output) -> dict[str, Any]:
    """The content of info.json."""
    description, clips = episodes[0].description(), episodes[0].clips
    features, fps = description["features"], output.fps if output.fps % 1 else int(output.fps)
    for camera, clip in clips.items():
        given = features[camera].get("info") or {}
        defaults = {"video.is_depth_map": False, "has_audio": False}
        features[camera]["info"] = defaults | given | clip.info | {"video.fps": fps}
    clock = {CLOCK: "float64"} if any(episode.has_own_clock for episode in episodes) else {}
    for name, dtype in (clock | BOOKKEEPING).items():
        features[name] = {"dtype": dtype, "shape": [1], "names": None}
    particular = {
        "v3.0": {
            "data_files_size_in_mb": layout.MAX_DATA_MB,
            "video_files_size_in_mb": layout.MAX_VIDEO_MB,
        },
        "v2.1": {
            "total_videos": len(episodes) * len(clips),
            "total_chunks": (len(episodes) - 1) // layout.FILES_PER_CHUNK + 1,
        },
    }
    return {
        "codebase_version": output.format,
        "robot_type": description["robot_type"],
        "fps": fps,
        "total_episodes": len(episodes),
        "total_frames": sum(episode.length for episode in episodes),
        "total_tasks": task_count,
        "chunks_size": layout.FILES_PER_CHUNK,
        **particular[output.format],
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": layout.DATA_PATHS[output.format],
        "video_path": layout.VIDEO_PATHS[output.format] if clips else None,
        "features": features,
    }


def write_json(path: Path, document: Any) -> None:
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_tasks(root: Path, tasks: Sequence[str], version: str) -> None:
    if version == "v2.1":
        records = ({"task_index": number, "task": text} for number, text in enumerate(tasks))
        _append_lines(root / "meta/tasks.jsonl", records)
    else:
        numbers = {"task_index": np.arange(len(tasks))}
        frame = pd.DataFrame(numbers, pd.Index(tasks, name="task"))
        frame.to_parquet(root / "meta/tasks.parquet", write_page_checksum=True)


class EpisodeTableWriter:
    """Takes the episodes of one data file at a time, since their statistics are bulky."""

    def __init__(
        self,
        root: Path,
        version: str,
        episodes: Sequence[Staged],
        video_places: Sequence[Sequence[Mapping[str, Any]]],
    ) -> None:
        """`video_places`: for each camera, the pointers of each episode."""
        self._root, self._version, self._video_places = root, version, video_places
        details = [{"tasks": episode.tasks} | episode.details for episode in episodes]
        names = dict.fromkeys(name for record in details for name in record)
        self._details = details
        # Typed all at once, so that every file of the table has one schema.
        self._columns = {name: _column([row.get(name) for row in details]) for name in names}

    def add(self, job: DataJob, blocks: Sequence[Mapping[str, Statistics]]) -> None:
        numbers = range(job.first_episode, job.first_episode + len(job.episodes))
        lengths = np.array([episode.length for episode in job.episodes])
        if self._version == "v2.1":
            for number, length, block in zip(numbers, lengths.tolist(), blocks, strict=True):
                key = {"episode_index": number}
                record = key | self._details[number] | {"length": length}
                _append_lines(self._root / "meta/episodes.jsonl", [record])
                record = key | {"stats": {k: statistics.to_json(v) for k, v in block.items()}}
                _append_lines(self._root / "meta/episodes_stats.jsonl", [record])
            return
        ends, place = job.first_row + np.cumsum(lengths), layout.pointers(job.number)
        columns = {
            name: cells[numbers.start : numbers.stop] for name, cells in self._columns.items()
        }
        columns |= {
            "length": lengths,
            "dataset_from_index": ends - lengths,
            "dataset_to_index": ends,
        }
        for prefix in ("data", "meta/episodes"):
            for name in ("chunk_index", "file_index"):
                columns[f"{prefix}/{name}"] = np.full(len(numbers), place[name])
        for places in self._video_places:
            columns |= {key: [places[number][key] for number in numbers] for key in places[0]}
        for feature, fields in blocks[0].items():
            for name in fields:
                values = np.stack([block[feature][name] for block in blocks])
                columns[f"stats/{feature}/{name}"] = _nested_lists(values)
        path = self._root / layout.EPISODES_PATH.format(**place)
        path.parent.mkdir(parents=True, exist_ok=True)
        table = pa.table({"episode_index": np.array(numbers)} | columns)
        pq.write_table(table, path, write_page_checksum=True)


def _column(values: list[Any]) -> pa.Array:
    """Values that parquet cannot hold as one type become JSON text."""
    try:
        array = pa.array(values)
        pq.write_table(pa.table([array[:0]], ["cells"]), pa.BufferOutputStream())
        return array
    except (pa.ArrowException, OverflowError):
        return pa.array([json.dumps(value, ensure_ascii=False) for value in values])


def _nested_lists(values: np.ndarray) -> pa.Array:
    array = pa.array(values.ravel())
    for width in reversed(values.shape[1:]):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, width, dtype="i4"), array)
    return array


def _append_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
