"""A dataset's folder, as a boundary that no name or link inside it can cross."""

import json
import os
import stat
from pathlib import Path
from typing import Any

from openwam.errors import DataError, MissingFileError
from openwam.files import unreadable

MAX_JSON_BYTES = 2**30

Stamp = tuple[int, int]  # Size and modification time.


class DatasetFolder:
    def __init__(self, root: Path, follow_links: bool = False) -> None:
        self.root = root.resolve()
        self._follow_links = follow_links
        self._allowed = (self.root, *_hub_blob_stores(self.root))
        self._checked_folders: set[str] = set()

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
        """None unless `name` is a regular file; a pipe or device would block its reader."""
        path = self.path(name)
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise DataError(f"{path} cannot be opened: {error.strerror}.") from error
        return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None

    def has(self, name: str) -> bool:
        return self.stamp(name) is not None

    def file(self, name: str) -> str:
        """The full path of a file that must exist."""
        if not self.has(name):
            raise MissingFileError(f"{self.path(name)} is missing. Complete the download.")
        return self.path(name)

    def find(self, pattern: str) -> list[str]:
        """Names that match a glob, without hidden files such as the `._*` that macOS adds."""
        self.path(pattern)
        names = (path.relative_to(self.root) for path in self.root.glob(pattern))
        return sorted(str(name) for name in names if not name.name.startswith("."))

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
            return json.loads(text)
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


def _hub_blob_stores(root: Path) -> list[Path]:
    """Where the files of a snapshot in the Hugging Face cache link to."""
    for folder in (root, *root.parents):
        repository = folder.parent.parent
        if folder.parent.name == "snapshots" and repository.name.startswith("datasets--"):
            return [repository / "blobs", repository.parent / "blobs"]
    return []
