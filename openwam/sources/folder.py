"""A dataset's folder, as a boundary that no name or link inside it can cross."""

import json
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from openwam.errors import ConfigError, DataError, MissingFileError
from openwam.files import unreadable
from openwam.rehearsal import rehearsed_exclusions
from openwam.sources.hub import local_folder, repository_holding

MAX_JSON_BYTES = 2**30
EXCLUSIONS_FILE = "meta/excluded_episodes.json"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

Stamp = tuple[int, int]  # Size and modification time.


class DatasetFolder:
    def __init__(self, root: Path, follow_links: bool = False) -> None:
        self.root = root.resolve()
        self._follow_links = follow_links
        self._allowed = (self.root, *_hub_blob_stores(self.root))
        self._checked_folders: set[str] = set()
        self.repository = repository_holding(self.root)

    def path(self, name: str) -> str:
        """The full path of `name`, which need not exist."""
        if "\0" in name or os.path.isabs(name) or ".." in name.split("/"):
            raise DataError(
                f"{self.root}: the metadata names {name!r}, which is outside the dataset. "
                "Paths must be relative and free of '..'."
            )
        path = f"{self.root}/{name}"
        parent = os.path.dirname(path)
        if parent not in self._checked_folders:
            self._check_inside(parent)
            self._checked_folders.add(parent)
        if os.path.islink(path):
            self._check_inside(path)
        return path

    def stamp(self, name: str) -> Stamp | None:
        status = self.status(name)
        return status and (status.st_size, status.st_mtime_ns)

    def status(self, name: str) -> os.stat_result | None:
        """None unless `name` is a regular file; a pipe or device would block its reader."""
        path = self.path(name)
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise DataError(f"{path} cannot be opened: {error.strerror}.") from error
        return status if stat.S_ISREG(status.st_mode) else None

    def has(self, name: str) -> bool:
        return self.stamp(name) is not None

    def file(self, name: str) -> str:
        """The full path of a file that must exist."""
        if not self.has(name):
            self.fetch([name])
            if not self.has(name):
                raise MissingFileError(f"{self.path(name)} is missing. Complete the download.")
        return self.path(name)

    def find(self, pattern: str) -> list[str]:
        """Names that match a glob, without hidden files such as the `._*` that macOS adds."""
        self.path(pattern)
        paths = self.root.glob(pattern) if PurePosixPath(pattern).parts else ()
        names = (path.relative_to(self.root) for path in paths)
        return sorted(str(name) for name in names if not name.name.startswith("."))

    def children(self, name: str | PurePosixPath) -> list[str]:
        """What a folder holds, downloaded or not, without hidden files. Nothing if it is absent."""
        try:
            entries = set(os.listdir(self.path(str(name))))
        except (FileNotFoundError, NotADirectoryError):
            entries = set()
        except OSError as error:
            raise DataError(f"{error.filename} cannot be listed: {error.strerror}.") from error
        if self.repository:
            entries |= self.repository.children(self._in_repository(name))
        return sorted(entry for entry in entries if not entry.startswith("."))

    def subfolders(self, name: str | PurePosixPath) -> list[str]:
        return [child for child in self.children(name) if self.is_folder(f"{name}/{child}")]

    def is_folder(self, name: str | PurePosixPath) -> bool:
        is_listed = self.repository and self.repository.is_folder(self._in_repository(name))
        return is_listed or os.path.isdir(self.root / name)

    def fetch(self, names: Iterable[str]) -> None:
        """In a dataset on the Hub, download those of the files that it has."""
        if self.repository:
            self.repository.fetch(map(self._in_repository, names))

    def fetch_matching(self, pattern: str) -> None:
        """Likewise for a glob, whose `*` also matches slashes."""
        if self.repository:
            self.repository.fetch(self.repository.matching(self._in_repository(pattern)))

    def read_json(self, name: str) -> Any:
        return self._parse(name, self._text(name))

    def read_json_lines(self, name: str) -> list[dict[str, Any]]:
        records = []
        for number, line in enumerate(self._text(name).split("\n"), start=1):
            if line.strip():
                record = self._parse(name, line, first_line=number)
                if not isinstance(record, dict):
                    raise DataError(f"{self.path(name)}, line {number}: expected a JSON object.")
                records.append(record)
        return records

    def _in_repository(self, name: str | PurePosixPath) -> str:
        assert self.repository
        return "/".join(((self.root / name).relative_to(self.repository.root)).parts)

    def _text(self, name: str) -> str:
        path = Path(self.file(name))
        if path.stat().st_size > MAX_JSON_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_JSON_BYTES >> 30} GiB for JSON.")
        try:
            return path.read_text(encoding="utf-8-sig")
        except (UnicodeDecodeError, OSError) as error:
            raise unreadable(path, f"is not UTF-8 text ({error}). Save it as UTF-8.") from error

    def _parse(self, name: str, text: str, first_line: int = 1) -> Any:
        try:
            value = json.loads(text)
            if _SURROGATE_ESCAPE.search(text):  # JSON allows half a pair; paths and Arrow do not.
                json.dumps(value, ensure_ascii=False).encode()
            return value
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start]).strip("'")
            line = first_line + text.lower().partition(half)[0].count("\n")
            problem = f"line {line}: {half} is half of a character"
        except json.JSONDecodeError as error:
            problem = f"line {first_line + error.lineno - 1}, column {error.colno}: {error.msg}"
        except (RecursionError, ValueError):
            problem = "it nests too deeply or holds an overlong number"
        raise unreadable(self.path(name), f"is not valid JSON ({problem}). Correct or restore it.")

    def _check_inside(self, path: str) -> None:
        target = Path(os.path.realpath(path))
        if not self._follow_links and not any(map(target.is_relative_to, self._allowed)):
            raise DataError(
                f"{path} is a link to {target}, outside the dataset. "
                "If you made that link, set `follow_links: true`."
            )


def named_folders(dataset_dir: Any) -> list[Path]:
    """The folder of each path or Hub URL in a `dataset_dir`."""
    names = dataset_dir if isinstance(dataset_dir, list) else [dataset_dir]
    if not names or not all(isinstance(name, str | os.PathLike) and name for name in names):
        raise ConfigError(f"`dataset_dir` must be a path or a list of paths, not {dataset_dir!r}.")
    folders = [local_folder(name) for name in names]
    for folder in (folder for folder in folders if not folder.is_dir()):
        raise MissingFileError(f"`dataset_dir` names {folder.absolute()}, which is not a folder.")
    return folders


def once_each(folders: Iterable[Path]) -> list[Path]:
    seen: dict[Path, Path] = {}
    for folder in folders:
        if folder.resolve() in seen:
            raise ConfigError(f"`dataset_dir` includes {folder.resolve()} twice. Name it once.")
        seen[folder.resolve()] = folder
    return list(seen.values())


def read_exclusions(folder: DatasetFolder) -> list[int]:
    """The numbers of the episodes that the dataset's owner has ruled out."""
    assumed = list((rehearsed_exclusions.get() or {}).get(folder.root, ()))
    folder.fetch([EXCLUSIONS_FILE])
    if not folder.has(EXCLUSIONS_FILE):
        return assumed
    match folder.read_json(EXCLUSIONS_FILE):
        case {"episode_indices": [*numbers]} if all(type(number) is int for number in numbers):
            return numbers + assumed
    raise DataError(f'{folder.path(EXCLUSIONS_FILE)} must look like {{"episode_indices": [3, 7]}}.')


def _hub_blob_stores(root: Path) -> list[Path]:
    """Where the files of a snapshot in the Hugging Face cache link to."""
    for folder in (root, *root.parents):
        repository = folder.parent.parent
        if folder.parent.name == "snapshots" and repository.name.startswith("datasets--"):
            return [repository / "blobs", repository.parent / "blobs"]
    return []
