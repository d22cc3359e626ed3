"""`dataset_stats.json`, as FastWAM and EasyWAM lay it out."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from openwam.arrays import as_array
from openwam.config import plain
from openwam.dataloader.processors.shape_meta import VECTORS
from openwam.errors import ConfigError, DataError, MissingFileError, listing
from openwam.stats.store import checked_block, read_document, write_document

FILE_NAME = "dataset_stats.json"


def read_dataset_stats(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's content, for `set_normalizer_from_stats`."""
    if not (file := _json_path(path)).is_file():
        raise MissingFileError(
            f"The statistics file {file} does not exist. Correct the path, or create the file "
            "with `openwam stats CONFIG`."
        )
    return read_document(file)


def write_dataset_stats(path: str | os.PathLike[str], stats: Mapping[str, Any]) -> None:
    """The fields may be lists, arrays or tensors."""
    write_document(_json_path(path), plain(stats))


def global_blocks(stats: Mapping[str, Any]) -> dict[str, Any]:
    """The global fields of each vector and key, under their plain names."""
    return {
        f"{vector} {key}": {name.removeprefix("global_"): values for name, values in block.items()}
        for vector in VECTORS
        for key, block in stats.get(vector, {}).items()
    }


def stats_block(
    stats: Mapping[str, Any],
    origin: str,
    place: tuple[str, str],
    kind: str,
    fields: tuple[str, ...],
    width: int,
) -> list[np.ndarray]:
    """Checked fields of one vector and key: [width] if global, or [steps, width] if stepwise."""
    (vector, key), names = place, [f"{kind}_{field}" for field in fields]
    where, keys = f"{origin} ({vector} {key!r})", stats.get(vector)
    block = keys.get(key) if isinstance(keys, Mapping) else None
    if not isinstance(block, Mapping) or any(name not in block for name in names):
        found = next(level for level in (block, keys, stats) if isinstance(level, Mapping))
        raise DataError(
            f"{where} needs {listing(names)}, but has only: {listing(found)}. Use the "
            f"{FILE_NAME} of this `shape_meta`; LeRobot's stats.json is another format."
        )
    try:
        # In float32, as the checkpoints that were trained with these files saw them.
        values = np.array([as_array(block[name]) for name in names], np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"{where}: {listing(names)} must be numbers of one shape ({error})"
        ) from None
    if values.ndim != (2 if kind == "global" else 3) or not values.size:
        raise DataError(f"{where}: {names[0]!r} has the shape {list(values.shape[1:])}.")
    for step in values.reshape(len(fields), -1, values.shape[-1]).swapaxes(0, 1):
        checked_block(dict(zip(fields, step, strict=True)), where, fields, {width})
    return list(values.astype(np.float64))


def _json_path(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser().absolute()
    if file.suffix.lower() != ".json":
        raise ConfigError(f"{file} should be a JSON file, such as {FILE_NAME}.")
    return file
