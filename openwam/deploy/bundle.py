"""The file beside a checkpoint that lets a server do without the dataset."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from openwam.config import Settings, choose
from openwam.deploy.canonical import CanonicalPipeline
from openwam.deploy.capture import Source, sources_of
from openwam.deploy.pipeline import Pipeline
from openwam.deploy.tensor import TensorPipeline
from openwam.errors import ConfigError, DataError, DatasetError, MissingFileError, listing
from openwam.files import published_whole
from openwam.sources.folder import DatasetFolder
from openwam.stats.store import digest
from openwam.text.settings import TextSettings

FILE_NAME = "openwam_bundle.json"
FORMAT_VERSION = 1

Folder = str | os.PathLike[str]
Named = TypeVar("Named")


class _Entry(Settings):
    pipeline: CanonicalPipeline | TensorPipeline = Field(discriminator="samples")
    config: dict[str, Any]


@dataclass(frozen=True)
class Bundle:
    """One source of a bundle, as a policy's factory gets it."""

    pipeline: Pipeline
    config: dict[str, Any]  # The reader's settings, with defaults filled in.
    folder: Path | None = None

    @property
    def action_dim(self) -> int:
        return self.pipeline.action_dim


def save_bundle(dataset: Any, folder: Folder, overwrite: bool = False) -> Path:
    """Record how `dataset` prepares its samples, in one file in `folder`. Returns the file.

    Args:
        dataset: The training dataset, or its config. Of a mixture, every source is saved.
        overwrite: Replace a bundle that prepares samples differently. The checkpoints that were
            trained with that one can then no longer be served from this folder.
    """
    sources, path = sources_of(dataset), Path(folder).expanduser() / FILE_NAME
    if path.exists() and not overwrite:
        if _essence(_read(path)) == _essence(sources):
            return path
        raise ConfigError(
            f"{path} holds other statistics or settings, which the checkpoints beside it may "
            "need. Use another folder, or pass `overwrite=True`."
        )
    entries = {
        name: {"pipeline": source.pipeline.model_dump(mode="json"), "config": source.config}
        for name, source in sources.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with published_whole(path) as partial, partial.open("x", encoding="utf-8") as file:
        head = {"format_version": FORMAT_VERSION, "checksum": _checksum(entries)}
        json.dump(head | {"sources": entries}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    return path


def load_bundle(folder: Folder, source: str | None = None) -> Bundle:
    """`source` chooses among the sources of a mixture."""
    path = Path(folder).expanduser().absolute()
    path = path if path.is_file() and path.suffix.lower() == ".json" else path / FILE_NAME
    if not path.is_file():
        raise MissingFileError(
            f"There is no {path}. Write it in the training script, with "
            "`openwam.deploy.save_bundle(dataset, folder)`."
        )
    entry = chosen_source(_read(path), source)
    return Bundle(entry.pipeline, entry.config, path.parent)


def chosen_source(sources: dict[str, Named], name: str | None) -> Named:
    if name is None and len(sources) > 1:
        raise ConfigError(
            f"Each source has its own statistics and cameras. Choose one with `--source`, or "
            f"`source=` in Python: {listing(sources)}."
        )
    if name is None:
        return next(iter(sources.values()))
    return sources[name if name in sources else choose(name, sources, "source")]


def _essence(sources: Mapping[str, _Entry | Source]) -> dict[str, Any]:
    """What a checkpoint depends on. Folders may move between a run and its resumption."""
    essence = {}
    for name, source in sources.items():
        text = TextSettings.among(source.config)
        essence[name] = source.pipeline.model_dump(), text.text_label, text.context_mask
    return essence


def _checksum(entries: Mapping[str, Any]) -> str:
    """Of what the server acts on. Other JSON tools may write 1.0 as 1, and -0.0 as 0."""

    def number(text: str) -> float:
        return float(text) + 0.0

    pipelines = json.dumps({name: entry["pipeline"] for name, entry in entries.items()})
    return digest(json.loads(pipelines, parse_int=number, parse_float=number))


def _read(path: Path) -> dict[str, _Entry]:
    match DatasetFolder(path.parent, follow_links=True).read_json(path.name):
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise DataError(f"{path} has format version {version}. Upgrade openwam to read it.")
        case {"format_version": 1, "sources": dict(entries)} as document if entries:
            try:
                sources = {name: _Entry.parse(entry) for name, entry in entries.items()}
            except DatasetError as error:
                raise DataError(f"{path} is damaged. {error}") from None
            if "checksum" in document and document["checksum"] != _checksum(entries):
                raise DataError(
                    f"{path} has been altered since it was saved. Restore it or, if you meant the "
                    "change, delete its `checksum`."
                )
            return sources
    raise DataError(f"{path} is not a bundle: it needs `format_version` and `sources`.")
