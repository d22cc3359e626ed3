"""Writing a PACK folder, and knowing one that was written before."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from openwam.errors import ConfigError, DataError, listing, warn
from openwam.files import published_whole
from openwam.pack.folders import BLOCKS, CONTAINERS, FILES, LARGE, MOVE, POSITIONS, SMALL
from openwam.pack.instances import Instances, Layout, reoriented_move, rotated, vectors_to_lines
from openwam.pack.text import format_table
from openwam.sources.folder import DatasetFolder

RECORD = "generated.json"
_RECORD_VERSION = 1
_REMEDY = "Delete the folder, or generate under another `root`."


def file_texts(instances: Instances, layout: Layout) -> dict[str, bytes]:
    """The lines that `instances` add to each file."""
    matrices = instances.precedences()
    rotations = matrices.shape[1] // 2
    precedences = {
        MOVE: reoriented_move(matrices[:, 0], layout),
        SMALL: matrices[:, 1 : 1 + rotations],
        LARGE: matrices[:, 1 + rotations :],
    }
    suffix = ".0" if layout == "reference" else ""
    texts = {
        file: format_table(table.reshape(-1, instances.blocks**2), suffix)
        for file, table in precedences.items()
    }
    texts[BLOCKS] = format_table(vectors_to_lines(rotated(instances.sizes), layout))
    texts[POSITIONS] = format_table(vectors_to_lines(instances.positions, layout))
    if instances.containers is not None:
        texts[CONTAINERS] = format_table(instances.containers)
    return texts


def write_folder(folder: Path, parts: Iterable[dict[str, bytes]], settings: dict[str, Any]) -> None:
    """The folder appears only once it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with published_whole(folder) as partial, ExitStack() as stack:
        partial.mkdir()
        files = {name: stack.enter_context((partial / name).open("wb")) for name in FILES}
        for texts in parts:
            for name, text in texts.items():
                files[name].write(text)
        record = {"version": _RECORD_VERSION, "settings": settings}
        (partial / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def is_written(path: Path, settings: dict[str, Any]) -> bool:
    """Whether the folder is there. One that holds something else is an error."""
    if not path.exists() or not any(path.iterdir()):
        return False
    folder = DatasetFolder(path)
    if missing := [name for name in FILES if not (path / name).is_file()]:
        raise DataError(f"{path} exists, but lacks {listing(missing)}. {_REMEDY}")
    if not folder.has(RECORD):
        warn(f"{path} is kept as it is. Another program wrote it, so its settings are unknown.")
        return True
    record = folder.read_json(RECORD)
    earlier = record.get("settings") if isinstance(record, dict) else None
    if not isinstance(earlier, dict) or record.get("version") != _RECORD_VERSION:
        raise DataError(f"{path / RECORD} is damaged, or from a later release. {_REMEDY}")
    for key, value in settings.items():
        if value is not None and earlier.get(key) != value:
            raise ConfigError(
                f"{path} was generated with `{key}` {earlier.get(key)!r:.80}, not {value!r}. "
                f"{_REMEDY}"
            )
    return True
