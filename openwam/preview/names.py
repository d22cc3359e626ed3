"""The names of action and state dimensions, by their slot in a sample."""

import math
from collections.abc import Iterable
from typing import Any

from openwam.dataloader.bases.benchmark import Benchmark, LeRobotBenchmark
from openwam.dataloader.lerobot import LeRobotReader
from openwam.dataloader.omnisharing import OmniSharingDataset
from openwam.dataloader.processors.shape_meta import ShapeMeta
from openwam.dataloader.robot_video.recording import Recording
from openwam.sources.lerobot.info import Info


def reader_names(reader: Any, vector: str) -> dict[int, str]:
    """Empty unless there is exactly one name for each dimension."""
    space = reader._action_space if vector == "action" else reader._state_space
    names = list(
        map(str, getattr(reader, f"{vector}_names", None) or _stored_names(reader, vector))
    )
    if vector == "action" and (rotation := reader._settings.transforms.rotation):
        converted = _numbered(rotation.target, len(rotation.target_dims))
        names[slice(*rotation.rotation_slice)] = converted if names else []
    return (
        dict(zip(space._slots.tolist(), names, strict=True))
        if len(names) == space.raw_width
        else {}
    )


def tensor_names(recording: Recording, meta: ShapeMeta, vector: str) -> dict[int, str]:
    info, widths = recording.root.info, meta.widths(vector)
    columns = {column: widths[key] for key, column in recording.columns[vector].items()}
    return dict(enumerate(_column_names(info, columns.items())))


def _stored_names(reader: Any, vector: str) -> Iterable[str]:
    if isinstance(reader, OmniSharingDataset):
        return reader.action_names
    if isinstance(reader, Benchmark) and reader._spaces:
        return reader._spaces[vector].names
    if isinstance(reader, LeRobotBenchmark):
        columns = [reader._action_column if vector == "action" else reader._state_column]
    elif isinstance(reader, LeRobotReader):
        columns = reader._keys[vector]
    else:
        return ()
    layouts = reader._source.column_layouts
    widths = [(column, math.prod(layouts[column].shape)) for column in columns]
    return _column_names(reader._root.info, widths)


def _column_names(info: Info, widths: Iterable[tuple[str, int]]) -> list[str]:
    """Joined columns often repeat their names, so each then keeps its column's too."""
    widths, names = list(widths), []
    for column, width in widths:
        given = info.dimension_names(column)
        if len(given) != width:
            names += _numbered(column, width)
        else:
            names += [f"{column}: {name}" for name in given] if len(widths) > 1 else given
    return names


def _numbered(name: str, width: int) -> list[str]:
    return [name] if width == 1 else [f"{name}[{at}]" for at in range(width)]
