"""What a root's metadata says that is stale or unusual. No data file is opened."""

from collections.abc import Iterator

import numpy as np

from openwam.doctor.findings import Notebook
from openwam.doctor.lerobot.scope import numeric_columns, vector_columns
from openwam.errors import DatasetError, listing
from openwam.sources.lerobot import LeRobotRoot
from openwam.sources.lerobot.info import INFO_FILE, Feature, declared_splits

_USUAL_EPISODE_KEYS = {"episode_index", "tasks", "length"}


def check_metadata(notebook: Notebook, root: LeRobotRoot) -> None:
    _check_totals(notebook, root)
    _check_splits(notebook, root)
    for check, problem in _unusual_features(root):
        notebook.add(check, problem, INFO_FILE)
    for problem in _unusual_layout(root):
        notebook.add("layout", problem)


def stream_details(feature: Feature) -> dict:
    return (feature.video_info or {}) | (feature.info or {})


def _check_totals(notebook: Notebook, root: LeRobotRoot) -> None:
    table, info = root.episodes, root.info
    videos = sum(feature.dtype == "video" for feature in info.features.values())
    counted = {"total_episodes": len(table), "total_frames": int(table.lengths.sum())}
    if not info.is_v3:
        chunks = len(np.unique(table.numbers // info.chunks_size))
        counted |= {"total_videos": videos * len(table), "total_chunks": chunks}
    for key, count in counted.items():
        if (stated := root.info_document.get(key)) not in (None, count):
            problem = f"`{key}` is {stated!r:.40}, but the episode records give {count}."
            notebook.add("totals", problem, INFO_FILE)


def _check_splits(notebook: Notebook, root: LeRobotRoot) -> None:
    try:
        splits = declared_splits(root.info, root.folder)
    except DatasetError as error:
        return notebook.add("metadata", error, INFO_FILE)
    numbers = root.episodes.numbers
    is_covered = np.full(len(numbers), "train" not in splits)
    for name, span in splits.items():
        is_covered |= (numbers >= span.start) & (numbers < span.stop)
        if span and span.stop > numbers[-1] + 1:
            problem = (
                f"{name!r} is {span.start}:{span.stop}, but the last episode is {numbers[-1]}."
            )
            notebook.add("splits", f"the split {problem}", INFO_FILE)
    if (outside := np.flatnonzero(~is_covered)).size:
        notebook.add("splits", "in no split, so readers leave them out.", INFO_FILE, outside)


def _unusual_features(root: LeRobotRoot) -> Iterator[tuple[str, str]]:
    info, features = root.info, root.info.features
    for name, feature in features.items():
        details = stream_details(feature)
        if feature.is_depth:
            yield "depth-camera", f"{name!r} is a depth camera. Its frames were not examined."
        rate = details.get("video.fps")
        if isinstance(rate, int | float) and abs(rate - info.fps) > info.fps / 2000:
            yield "frame-rate", f"`fps` is {info.fps:g}, but {name!r} has `video.fps` {rate}."
    for vector, usual in (("action", "action"), ("state", "observation.state")):
        if usual not in features:
            parts = vector_columns(info, vector) or numeric_columns(info)
            yield "no-usual-column", f"there is no {usual!r}. Candidates: {listing(parts, 40)}."
    if binary := [name for name, feature in features.items() if feature.dtype == "binary"]:
        yield "binary-column", f"binary columns, which often hold pickles: {listing(binary)}."


def _unusual_layout(root: LeRobotRoot) -> Iterator[str]:
    table, features = root.episodes, root.info.features
    cameras = {name: feature for name, feature in features.items() if feature.is_camera}
    if isinstance(root.info_document["fps"], float):
        yield f"`fps` is a float, {root.info.fps}. It is not rounded."
    if (gaps := int(table.numbers[-1]) + 1 - len(table)) > 0:
        yield f"The episode numbers have gaps: {gaps} below {table.numbers[-1]} are absent."
    if (parts := len(root.folder.find("meta/episodes/**/*.parquet"))) > 1:
        yield f"The episode table is in {parts} files."
    kinds: dict[str, list] = {
        "Cameras that are stored as pictures in the data files": [
            name for name, feature in cameras.items() if feature.dtype == "image"
        ],
        "Cameras that are not named observation.image*": [
            name for name in cameras if not name.startswith("observation.image")
        ],
        "Cameras whose details are under the older `video_info`": [
            name for name, feature in cameras.items() if feature.video_info
        ],
        "Language columns, which are not read": [
            name for name in features if name.startswith("language_")
        ],
        "Further keys in meta/episodes.jsonl, which are not read": [
            key for key in table.frame if not root.info.is_v3 and key not in _USUAL_EPISODE_KEYS
        ],
    }
    yield from (f"{kind}: {listing(names)}." for kind, names in kinds.items() if names)
