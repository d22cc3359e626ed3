"""Releases that ship as archives: `a/b.zip` and `a__b.tar` both stand for the folder `a/b`."""

import errno
import os
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from openwam.errors import DataError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class DamagedArchiveError(DataError):
    """An archive's bytes are wrong."""


def folder_of(name: str) -> str | None:
    """The folder that a file stands for, if it is an archive."""
    stem, suffix = os.path.splitext(name)
    if suffix not in (".zip", ".tar"):
        return None
    folder = stem.replace("__", "/") if suffix == ".tar" else stem
    return folder if is_plain(folder) else None


def is_plain(name: str) -> bool:
    """Whether a relative path stays inside its folder, and is not hidden."""
    return "\0" not in name and all(part[:1] not in ("", ".") for part in name.split("/"))


def unpack(archive: Path, scratch: Path, root: Path, folder: str) -> None:
    """Put the archive's files in `root/folder`, whether or not their names begin with it."""
    try:
        _extract(archive, scratch)
    except DataError:
        raise
    except (*_DAMAGE, OSError) as error:
        kind = DataError if getattr(error, "errno", None) == errno.ENOSPC else DamagedArchiveError
        raise kind(f"{archive.name} cannot be unpacked: {error}.") from error
    parts = PurePosixPath(folder).parts
    wrappers = (scratch.joinpath(*parts[first:]) for first in range(len(parts)))
    content = next(filter(Path.is_dir, wrappers), scratch)
    for file in [path for path in content.rglob("*") if path.is_file()]:
        target = root / folder / file.relative_to(content)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(file, target)


def _extract(archive: Path, target: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as bundle:
            check_room(sum(member.file_size for member in bundle.infolist()), archive.parent)
            bundle.extractall(target)
    else:
        with tarfile.open(archive, "r:") as tar:
            members = tar.getmembers()
            if odd := [member.name for member in members if not (member.isreg() or member.isdir())]:
                raise tarfile.TarError(f"{odd[0]!r} is a link or a device, not a file")
            check_room(sum(member.size for member in members), archive.parent)
            tar.extractall(target, filter="data")


def check_room(nbytes: int, folder: Path) -> None:
    if nbytes > (free := shutil.disk_usage(folder).free):
        raise DataError(
            f"The download needs {nbytes / 1e9:.1f} GB, but {folder} has {free / 1e9:.1f} GB free. "
            "Set HF_HOME to a larger disk, or choose fewer tasks or `episodes`."
        )
