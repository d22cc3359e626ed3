"""One commit of a dataset repository, and its snapshot folder in the Hugging Face cache."""

import fnmatch
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock
from tqdm import tqdm

from openwam.errors import ConfigError, MissingFileError
from openwam.extras import import_extra
from openwam.notes import read_note, write_note
from openwam.sources.hub import archives

_URL = re.compile(
    r"hf://datasets/(?P<name>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/+(?P<folder>.*?))?/*"
)
_NOTES = ".openwam-v1"  # In the snapshot, so that deleting the one deletes the other.
_DOWNLOADS_AT_ONCE = 8
_OWN_BAR_BYTES = 100 * 10**6

_repositories: dict[Path, "HubRepository"] = {}


def local_folder(name: str | os.PathLike[str]) -> Path:
    """The folder that a path, or `hf://datasets/org/name[@revision][/folder]`, stands for."""
    text = os.fspath(name)
    if not text.strip().casefold().startswith("hf:"):
        return Path(os.path.expanduser(text))
    url = _URL.fullmatch(text.strip())
    if not url or (url["folder"] and not archives.is_plain(url["folder"])):
        raise ConfigError(f"{text!r} must look like hf://datasets/org/name[@revision][/folder].")
    repository = HubRepository(url["name"], url["revision"] and unquote(url["revision"]))
    _repositories[repository.root] = repository
    folder = url["folder"] or ""
    repository.fetch([folder])
    if not repository.is_folder(folder) and not (repository.root / folder).is_dir():
        raise MissingFileError(f"{url['name']} has no folder {folder!r}.")
    (repository.root / folder).mkdir(parents=True, exist_ok=True)
    return repository.root / folder


def repository_holding(folder: Path) -> "HubRepository | None":
    """Of those opened by URL in this process."""
    return next(filter(None, map(_repositories.get, (folder, *folder.parents))), None)


class HubRepository:
    """Names are relative to the repository. An archive counts as the folder that it holds."""

    def __init__(self, name: str, revision: str | None) -> None:
        hub = import_extra("huggingface_hub", "hf")
        self._name = name
        with self._explained("be opened"):
            api = hub.HfApi()
            self._commit = api.resolve_revision(
                name, repo_type="dataset", revision=revision
            ).resolved
        if not re.fullmatch(r"[0-9a-f]+", self._commit):
            raise MissingFileError(f"The Hub gave {self._commit!r:.80} as the commit of {name}.")
        self._cache = Path(hub.constants.HF_HUB_CACHE).expanduser().resolve()
        storage = hub.file_download.repo_folder_name(repo_id=name, repo_type="dataset")
        self.root = self._cache / storage / "snapshots" / self._commit
        self._sizes = self._list_files(api)
        self._archives: dict[str, str] = {}  # By the folder that each holds.
        self._children: dict[str, set[str]] = {}
        packed = {file: folder for file in self._sizes if (folder := archives.folder_of(file))}
        self._add_to_folders(self._sizes.keys() - packed.keys())
        for file, folder in packed.items():
            if folder in self._children:  # Beside its folder, an archive may be an old copy.
                del self._sizes[file]
            else:
                self._archives[folder] = file
        self._add_to_folders(self._archives)

    def children(self, folder: str) -> set[str]:
        """What a folder holds, short of the content of archives."""
        return self._children.get(folder, set())

    def is_folder(self, name: str) -> bool:
        return name in self._children or name in self._archives

    def matching(self, pattern: str) -> list[str]:
        """The files that match a glob, and the archived folders that may hold such files."""
        parts = pattern.split("/")
        starts = ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
        folders = [name for start in starts for name in fnmatch.filter(self._archives, start)]
        return fnmatch.filter(self._sizes, pattern) + folders

    def fetch(self, names: Iterable[str]) -> None:
        """Download the files, or the archives that hold them. Unknown names are passed over."""
        files = {file for name in names for file in self._providers(name)}
        absent = sorted(file for file in files if not os.path.exists(self._proof(file)))
        if not absent:
            return
        total = sum(self._sizes[file] for file in absent)
        archives.check_room(total, self.root)
        with (
            tqdm(total=total, desc=self._name, unit="B", unit_scale=True, delay=1) as bar,
            ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool,
        ):
            try:
                jobs = {pool.submit(self._provide, file): file for file in absent}
                for job in as_completed(jobs):
                    job.result()
                    bar.update(self._sizes[jobs[job]])
            finally:
                pool.shutdown(cancel_futures=True)

    def _add_to_folders(self, names: Iterable[str]) -> None:
        for parts in (name.split("/") for name in names):
            for depth, part in enumerate(parts):
                self._children.setdefault("/".join(parts[:depth]), set()).add(part)

    def _list_files(self, api: Any) -> dict[str, int]:
        listing = self.root / _NOTES / "files.note"
        if (sizes := read_note(listing)) is None:
            with self._explained("be listed"):
                entries = api.list_repo_tree(
                    self._name, recursive=True, repo_type="dataset", revision=self._commit
                )
                sizes = {entry.path: entry.size for entry in entries if hasattr(entry, "size")}
            write_note(listing, sizes)
        return {name: size for name, size in sizes.items() if archives.is_plain(name)}

    def _providers(self, name: str) -> list[str]:
        if name in self._sizes:
            return [name]
        folders = (name, *map(str, PurePosixPath(name).parents))
        return [self._archives[folder] for folder in folders if folder in self._archives]

    def _proof(self, file: str) -> Path:
        """What exists once the file is here: itself or, for an archive, a note."""
        if archives.folder_of(file):
            return self.root / _NOTES / f"{quote(file, safe='')}.unpacked"
        return self.root / file

    def _provide(self, file: str) -> None:
        if not (folder := archives.folder_of(file)):
            self._download(file)
            return
        proof = self._proof(file)
        with FileLock(proof.with_suffix(".lock")):
            if not proof.exists():
                # Not into the cache, which would hold the data a second time for good.
                work = proof.with_suffix(".work")
                archive = self._download(file, local_dir=work / "archive")
                try:
                    archives.unpack(archive, work / "content", self.root, folder)
                except archives.DamagedArchiveError:
                    shutil.rmtree(work)  # Or every later run would find the same bytes.
                    raise
                proof.touch()
                shutil.rmtree(work)

    def _download(self, file: str, local_dir: Path | None = None) -> Path:
        with self._explained(f"supply {file}"):
            path = import_extra("huggingface_hub", "hf").hf_hub_download(
                self._name,
                file,
                repo_type="dataset",
                revision=self._commit,
                cache_dir=self._cache,
                local_dir=local_dir,
                tqdm_class=None if self._sizes[file] > _OWN_BAR_BYTES else _NoBar,
            )
        return Path(path)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Its HTTP library differs between releases.
            raise MissingFileError(
                f"hf://datasets/{self._name} cannot {action}: {' '.join(str(error).split())} "
                "Check the name, the connection and `hf auth login`. Finished files are kept."
            ) from error


class _NoBar(tqdm):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords["disable"] = True
        super().__init__(*arguments, **keywords)
