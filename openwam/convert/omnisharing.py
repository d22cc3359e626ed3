"""OmniSharing's DF-2 and DF-2R files as the episodes of a LeRobot dataset, which is DF-3."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from openwam.convert import episode as lerobot
from openwam.convert.encoding import Encoding
from openwam.convert.episode import Output, Recording
from openwam.convert.lerobot_writer import Report, convert
from openwam.convert.omnisharing_video import VideoRules, convert_camera
from openwam.errors import ConfigError, DataError, DatasetError, suggestion
from openwam.executors import Executor, Failure, InProcess
from openwam.files import file_version
from openwam.sources.folder import DatasetFolder, named_folders, read_exclusions
from openwam.sources.omnisharing import Episode, Stage
from openwam.sources.omnisharing.cameras import EYES
from openwam.sources.omnisharing.clocks import MAX_GAP_MS
from openwam.sources.omnisharing.episode import opened_episode
from openwam.sources.omnisharing.hands import POSE
from openwam.sources.omnisharing.layout import Layout
from openwam.sources.omnisharing.names import EpisodeName, HandModel, hdf5_files, numbered

FORMAT_VERSION = 1  # Of the columns and details below. Work on another version is not resumed.
_MAX_RATE_ERROR = 0.1


@dataclass(frozen=True)
class Choices:
    """What to take from the files."""

    hand_model: HandModel | None = None  # Needed where the folder has several.
    cameras: Sequence[str] | None = None  # By default the colour cameras that most files have.
    tactile: bool = True
    objects: bool = True
    task: str | None = None  # In place of each episode's own text.
    copy: bool = True  # Copy packets where they line up with the rows.
    max_gap_ms: float = MAX_GAP_MS
    follow_links: bool = False


@dataclass(frozen=True)
class _Contents:
    """Of one file, or what the dataset has of all."""

    cameras: Sequence[str]
    layout: Layout
    objects: Mapping[str, int]  # With their widths.


def convert_omnisharing(
    source: Path,
    target: Path,
    output: Output,
    choices: Choices,
    executor: Executor | None = None,
    skip_bad: bool = False,
) -> Report:
    """`source` is a folder or one file. The rest is as for `lerobot_writer.convert`."""
    if not choices.max_gap_ms > 0:
        raise ConfigError(f"--max-camera-gap-ms is {choices.max_gap_ms:g}, but must be above 0.")
    executor = executor or InProcess()
    folder, names = _files(source.expanduser(), choices)
    contents = _survey(folder, names, choices, executor)
    options = {"converter": "omnisharing", "version": FORMAT_VERSION} | asdict(choices)
    output = replace(output, options=options | asdict(contents))
    rules = VideoRules(
        output.encoding or Encoding(), choices.copy, output.format == "v2.1", choices.max_gap_ms
    )
    recordings = [Recording(name, _version(folder, name)) for name in names]
    read = partial(_read, folder, partial(_converted, choices, contents, rules, output.fps))
    return convert(target, recordings, read, output, executor, skip_bad)


def _files(source: Path, choices: Choices) -> tuple[DatasetFolder, list[str]]:
    """In the order of their numbers. Misnamed files come last, to fail one by one."""
    if not source.exists():
        raise ConfigError(f"{source} does not exist.")
    [root] = named_folders(source.parent if source.is_file() else source)
    folder = DatasetFolder(root, choices.follow_links)
    found = [source.name] if source.is_file() else hdf5_files(folder)
    named = list(filter(EpisodeName.fits, found)) or found
    files = numbered(folder, named, choices.hand_model, "--hand-model")
    if EpisodeName.parse(next(iter(files.values()))).stage is Stage.DF1:
        raise ConfigError(
            f"{source} is DF-1, which has no states or actions. Convert DF-2 or DF-2R, or train "
            "on its video with `type: omnisharing`."
        )
    excluded = set(read_exclusions(folder))
    names = [name for number, name in files.items() if number not in excluded]
    return folder, names + sorted(set(found) - set(named))


def _version(folder: DatasetFolder, name: str) -> str:
    with suppress(DatasetError):  # Reading it will give the cause.
        return file_version(folder.file(name))
    return ""


def _contents(folder: DatasetFolder, choices: Choices, name: str) -> _Contents:
    with opened_episode(folder.file(name)) as episode:
        tracked, streams = episode.objects if choices.objects else {}, episode.cameras.items()
        return _Contents(
            [name for name, stream in streams if choices.cameras or stream.part not in EYES],
            Layout.of(episode, choices.tactile),
            {key: thing.values[:1].size for key, thing in tracked.items()},
        )


def _survey(
    folder: DatasetFolder, names: Sequence[str], choices: Choices, executor: Executor
) -> _Contents:
    """What most files have, with room for every object. Bad files have no say."""
    results = executor.map(partial(_contents, folder, choices), names)
    cameras, objects = Counter[tuple[str, ...]](), Counter[tuple[str, int]]()
    layouts: dict[str, list[Layout]] = {}
    for found in tqdm(results, "Surveying", len(names), unit=" files", delay=1):
        if not isinstance(found, Failure):
            cameras[tuple(found.cameras)] += 1
            objects.update(found.objects.items())
            layouts.setdefault(repr(found.layout), []).append(found.layout)
    if not layouts:
        return _Contents(choices.cameras or [], Layout({}, {}), {})
    seen = list(dict.fromkeys(name for some in cameras for name in some))
    for name in (name for name in choices.cameras or () if name not in seen):
        raise ConfigError(f"No file has a camera {name!r}. {suggestion(name, seen)}")
    widths = dict(pair for pair, _ in reversed(objects.most_common()))
    return _Contents(
        choices.cameras or cameras.most_common(1)[0][0],
        max(layouts.values(), key=len)[0],
        dict(sorted(widths.items(), key=lambda pair: (len(pair[0]), pair[0]))),
    )


def _read(
    folder: DatasetFolder,
    converted: Callable[[Episode, str], lerobot.Episode],
    recording: Recording,
) -> lerobot.Episode:
    with opened_episode(folder.file(recording.name)) as episode:
        return converted(episode, recording.name)


def _converted(
    choices: Choices,
    contents: _Contents,
    rules: VideoRules,
    fps: float,
    episode: Episode,
    source_path: str,
) -> lerobot.Episode:
    if not len(episode):
        raise DataError("it has no rows.")
    if not (task := choices.task or episode.task):
        raise DataError("it has no task text. Give one with --prompt.")
    clock = episode.clock
    if clock and clock.rate and abs(clock.rate / fps - 1) > _MAX_RATE_ERROR:
        raise DataError(f"its rows come at {clock.rate:.3g} Hz, not {fps:g}. Set --fps.")

    columns, features = _hand_columns(episode, contents.layout, choices.tactile)
    if contents.objects:
        columns |= _object_columns(episode, contents.objects)
        features["observation.objects.present"] = {"names": list(contents.objects)}
    videos, calibration = {}, {}
    for name in contents.cameras:
        key = f"observation.images.{name}"
        videos[key], calibration[name] = convert_camera(episode, name, rules)
    notes = {
        "calibration": calibration,
        "labels": episode.labels,
        "objects": {
            key: episode.objects[key].attributes for key in _present(episode, contents.objects)
        },
    }
    as_json = partial(json.dumps, ensure_ascii=False, default=np.ndarray.tolist)
    details = {key: as_json(value) for key, value in notes.items()}
    return lerobot.Episode(
        task,
        columns,
        videos,
        features,
        {"source_path": source_path} | details,
        clock=(clock.microseconds - clock.microseconds[0]) / 1e6 if clock else None,
        robot_type=f"paxini_{episode.hand_model}",
    )


def _hand_columns(
    episode: Episode, layout: Layout, tactile: bool
) -> tuple[dict[str, np.ndarray], dict[str, dict[str, Any]]]:
    if difference := layout.difference(Layout.of(episode, tactile)):
        raise DataError(
            f"its hands differ from most files' in {difference}. Convert it on its own."
        )
    columns: dict[str, np.ndarray] = {}
    features: dict[str, dict[str, Any]] = {}
    for key, vector in (("observation.state", "state"), ("action", "action")):
        parts = [
            part for hand, joints in layout.hands(episode, vector) for part in (hand.pose, joints)
        ]
        columns[key] = np.concatenate(parts, axis=1, dtype=np.float32)
        features[key] = {"names": layout.names(POSE)}
        if not (is_finite := np.isfinite(columns[key]).all(axis=1)).all():
            raise DataError(f"its {vector} holds NaN or infinity at row {is_finite.argmin()}.")
    for side, order in layout.pad_columns(episode).items():
        pads, key = episode.hands[side].tactile, f"observation.tactile.{side}"
        assert pads
        columns[key] = pads.array.take(order, axis=1).astype(np.float32, copy=False)
        features[key] = {"pads": dict(layout.pads[side])}
    return columns, features


def _present(episode: Episode, widths: Mapping[str, int]) -> list[str]:
    return [key for key in widths if key in episode.objects]


def _object_columns(episode: Episode, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """All episodes have the same columns, so an absent object is zeros."""
    rows, present = len(episode), _present(episode, widths)
    values = {key: np.zeros((rows, width)) for key, width in widths.items()}
    values |= {key: episode.objects[key].values.reshape(rows, -1) for key in present}
    values["present"] = np.tile([key in present for key in widths], (rows, 1))
    return {f"observation.objects.{key}": cells.astype(np.float32) for key, cells in values.items()}
