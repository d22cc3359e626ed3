"""What a converted dataset keeps of a LeRobot source's `meta` folder."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from openwam.convert import statistics
from openwam.convert.episode import Recording
from openwam.convert.lerobot_writer import RECORD_FILE
from openwam.convert.metadata import write_json
from openwam.errors import MissingFileError
from openwam.files import file_version
from openwam.sources.folder import EXCLUSIONS_FILE, read_exclusions
from openwam.sources.lerobot.info import INFO_FILE, declared_splits
from openwam.sources.lerobot.root import LeRobotRoot
from openwam.sources.lerobot.tasks import ANNOTATED_FILE, read_annotated_tasks
from openwam.stats.store import digest

_EPISODE_STATISTICS = "meta/episodes_stats.jsonl"
_WRITTEN_ANEW = (
    *(INFO_FILE, RECORD_FILE, _EPISODE_STATISTICS),
    *("meta/stats.json", "meta/episodes.jsonl", "meta/episodes/", "meta/tasks."),
)
_COMPUTED = "meta/normalization_stats"  # These are tied to the files that they were computed from.
_POSITIONS = ("episode_index", "length", "data/", "videos/", "meta/", "dataset_from", "dataset_to")
_MAX_UNUSED_TASKS = 1_000_000


class SourceMeta:
    def __init__(self, root: LeRobotRoot, cameras: Sequence[str]) -> None:
        self._root, folder, frame = root, root.folder, root.episodes.frame
        names = (name for name in folder.find("meta/**/*") if not name.startswith(_COMPUTED))
        self.files = list(filter(folder.has, names))
        self._excluded = read_exclusions(folder)
        self._splits = declared_splits(root.info, folder)
        self._details = {
            str(name): frame[name].tolist()
            for name in frame
            if not str(name).startswith(_POSITIONS)
        }
        records = (
            folder.read_json_lines(_EPISODE_STATISTICS) if folder.has(_EPISODE_STATISTICS) else []
        )
        self._statistics = {
            record["episode_index"]: _sound_blocks(record.get("stats"), cameras)
            for record in records
            if isinstance(record.get("episode_index"), int | float)
        }

    def version(self) -> str:
        return digest([[name, file_version(self._root.folder.path(name))] for name in self.files])

    def feature(self, name: str, is_measured: bool) -> dict[str, Any]:
        """Its entry in info.json. Where the files tell the type and shape, they win."""
        feature = dict(self._root.info_document["features"].get(name, {}))
        if feature.get("dtype") == "video":
            details = (feature.pop("video_info", None) or {}) | (feature.get("info") or {})
            is_depth = self._root.info.features[name].is_depth
            feature["info"] = details | {"video.is_depth_map": is_depth}
            feature.pop("names", None)  # Some put the channels first.
        return {k: v for k, v in feature.items() if not (is_measured and k in ("dtype", "shape"))}

    def camera_statistics(self, episode: int) -> dict[str, Any]:
        return dict(self._statistics.get(int(self._root.episodes.numbers[episode]), {}))

    def details(self, episode: int) -> dict[str, Any]:
        details = {name: _plain(cells[episode]) for name, cells in self._details.items()}
        if not isinstance(details.get("tasks"), list):
            details.pop("tasks", None)
        return details | {"source_episode_index": int(self._root.episodes.numbers[episode])}

    def task_texts(self) -> list[str]:
        """Each under its old number, since other columns may hold task numbers too."""
        try:
            tasks = self._root.tasks
        except MissingFileError:  # Rows that need the file say so.
            return []
        limit = len(tasks._numbers) + _MAX_UNUSED_TASKS
        texts = {n: tasks.verbatim(n) for n in tasks._numbers.tolist() if 0 <= n < limit}
        return [texts.get(number, "") for number in range(max(texts, default=-1) + 1)]

    def carry_over(self, target: Path, kept: Sequence[Recording]) -> dict[str, Any]:
        """Copy the other files, with the new episode numbers where we know that they hold any."""
        root, folder = self._root, self._root.folder
        numbers = root.episodes.numbers[[recording.key for recording in kept]]
        others = [name for name in self.files if not name.startswith(_WRITTEN_ANEW)]
        for name in (*others, *filter(folder.has, folder.find("LICEN[CS]E*"))):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder.path(name), target / name)
        if self._excluded:
            excluded = np.flatnonzero(np.isin(numbers, self._excluded)).tolist()
            write_json(target / EXCLUSIONS_FILE, {"episode_indices": excluded})
        if folder.has(ANNOTATED_FILE) and not np.array_equal(numbers, np.arange(len(numbers))):
            texts = read_annotated_tasks(folder)
            listed = np.flatnonzero(np.isin(numbers, texts._numbers))
            table = {"episode_index": listed, "task": list(map(texts.verbatim, numbers[listed]))}
            pq.write_table(pa.table(table), target / ANNOTATED_FILE)
        splits = {
            name: "{}:{}".format(*numbers.searchsorted([span.start, span.stop]))
            for name, span in self._splits.items()
        }
        return {"splits": splits} if splits else {}


def _sound_blocks(blocks: Any, cameras: Sequence[str]) -> dict[str, Any]:
    sound = {}
    for name in cameras:
        with suppress(KeyError, TypeError, ValueError):
            block = statistics.from_json(blocks[name])
            shapes = [values.shape for values in block.values()]
            is_valid = (
                all(np.isfinite(values).all() for values in block.values()) and block["count"] > 0
            )
            if is_valid and shapes in ([(n, 1, 1)] * 4 + [(1,)] for n in (1, 3)):
                sound[name] = statistics.to_json(block)
    return sound


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | list):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float):
        return None if value is None else str(value)
    return value if value == value else None  # pandas fills gaps with NaN.
