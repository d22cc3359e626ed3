"""Where statistics files live. A file, once there, is never changed or replaced."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from openwam.errors import DataError, DatasetError, listing, warn
from openwam.files import published_whole
from openwam.rehearsal import rehearsed_exclusions
from openwam.sources.folder import DatasetFolder
from openwam.stats.npy import read_npy_dict
from openwam.stats.summary import FIELDS, Block

FORMAT_VERSION = 1
PROVENANCE = "openwam_data"  # The key under which a file says what it was computed from.

Document = dict[str, Any]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def user_cache() -> Path:
    return Path(os.environ.get("OPENWAM_CACHE_DIR") or user_cache_path("openwam"))


def find_or_create(
    folder: DatasetFolder,
    provenance: Mapping[str, Any],
    compute: Callable[[], Document],
    file_name: str = "normalization_stats.npy",
    path_key: str = "normalization_stats_path",
) -> tuple[Path, Document]:
    """The file with exactly this provenance. Of the processes that miss it, one computes it."""
    provenance = {"format_version": FORMAT_VERSION, **provenance}
    stem, suffix = os.path.splitext(file_name)
    own_name = f"{stem}-{digest(provenance)[:16]}{suffix}"
    default, beside = (Path(folder.path(f"meta/{name}")) for name in (file_name, own_name))
    cached = user_cache() / "stats" / digest(str(folder.root))[:16] / own_name

    def signed(document: Document) -> Document:
        return document | {PROVENANCE: {**provenance, "checksum": _checksum(document)}}

    def find() -> tuple[Path, Document] | None:
        for path in filter(Path.is_file, (default, beside, cached)):
            with suppress(DatasetError):
                document = read_document(path)
                if document.get(PROVENANCE) in (provenance, signed(document)[PROVENANCE]):
                    return path, document
        return None

    def create() -> tuple[Path, Document]:
        if rehearsed_exclusions.get() is not None:
            return beside if default.exists() else default, signed(compute())
        if _is_writable(default.parent if default.parent.exists() else folder.root):
            places, lock = [default, beside], Path(folder.path(f"meta/.{stem}.lock"))
        else:
            places, lock = [], cached.with_suffix(".lock")
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(lock):
                if found := find():
                    return found
                document = signed(compute())
                path = next((place for place in places if not os.path.lexists(place)), cached)
                write_document(path, document)
                return path, document
        except DatasetError:
            raise
        except OSError as error:
            raise DataError(
                f"Statistics cannot be saved in {lock.parent}: {error}. Free some space there, or "
                "set OPENWAM_CACHE_DIR if the dataset is read-only."
            ) from error

    path, document = find() or create()
    if path != default and default.exists():
        warn(
            f"{default} was not computed for this config and these files, or has been altered, so "
            f"it is neither used nor changed. The statistics to keep with a checkpoint are in "
            f"{path}. To use another file, name it in `{path_key}`."
        )
    return path, document


def _checksum(document: Document) -> str:
    values = [item for item in document.items() if item[0] != PROVENANCE]
    return digest(json.dumps(values, default=lambda v: v.tolist() if hasattr(v, "tolist") else ""))


def _is_writable(folder: Path) -> bool:
    # Root passes every access check, so honour the permission bits as well.
    has_write_bit = folder.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    return bool(has_write_bit) and os.access(folder, os.W_OK)


def write_document(path: Path, document: Document) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with published_whole(path) as partial, partial.open("xb") as file:
        if path.suffix.lower() == ".json":
            file.write(
                json.dumps(document, indent=2, default=lambda array: array.tolist()).encode()
            )
        else:
            np.save(file, np.array(document, object), allow_pickle=True)
        file.flush()
        os.fsync(file.fileno())


def read_document(path: Path) -> Document:
    """A statistics file, .npy or .json, from any writer."""
    if path.suffix.lower() == ".json":
        document = DatasetFolder(path.parent, follow_links=True).read_json(path.name)
    else:
        document = read_npy_dict(path)
    if not isinstance(document, dict):
        raise DataError(f"{path} must hold a mapping with the fields {listing(FIELDS)}.")
    match document.get(PROVENANCE):
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise DataError(f"{path} has format version {version}. Upgrade openwam to read it.")
    return document


def checked_block(block: Any, origin: str, needed: tuple[str, ...], widths: set[int]) -> Block:
    """A block's fields as finite float64 vectors of one of the allowed widths."""
    if not isinstance(block, dict) or any(field not in block for field in needed):
        found = listing(block) if isinstance(block, dict) else type(block).__name__
        raise DataError(f"{origin} needs the fields {listing(needed)}, but holds: {found}.")
    try:
        fields = {name: np.asarray(block[name], np.float64) for name in FIELDS if name in block}
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{origin} must hold lists of numbers ({error}).") from None
    for name, values in fields.items():
        if values.shape != fields[needed[0]].shape or values.shape not in {(n,) for n in widths}:
            raise DataError(
                f"{origin}: {name!r} has shape {values.shape}, but the data is {max(widths)} "
                "wide. Use statistics of the same columns."
            )
        if not np.isfinite(values).all():
            raise DataError(f"{origin}: {name!r} is not finite. Compute the statistics again.")
    for low, high in (("min", "max"), ("q01", "q99")):
        if {low, high} <= fields.keys() and (fields[low] > fields[high]).any():
            raise DataError(f"{origin}: {low!r} exceeds {high!r}. Compute the statistics again.")
    return fields
