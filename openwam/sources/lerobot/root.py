"""One dataset folder's metadata and rows, shared by every reader that opens it."""

from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from openwam.sources.folder import DatasetFolder, Stamp
from openwam.sources.lerobot.episodes import EpisodeTable
from openwam.sources.lerobot.info import INFO_FILE, read_info
from openwam.sources.lerobot.locator import RowLocator
from openwam.sources.lerobot.paths import PathTemplate
from openwam.sources.lerobot.rows import RowTable
from openwam.sources.lerobot.tasks import TaskTexts, read_tasks

_METADATA = (INFO_FILE, "meta/episodes.jsonl", "meta/episodes/**/*.parquet", "meta/tasks.*")


class LeRobotRoot:
    def __init__(self, folder: DatasetFolder) -> None:
        self.folder = folder
        folder.fetch_matching("meta/*")
        self._metadata_stamps = self._stamp_metadata()
        self.info, self.info_document = read_info(folder)
        self.episodes = EpisodeTable(folder, self.info)
        self.locator = RowLocator(folder, self.episodes, self.template("data_path"))
        self.rows = RowTable(folder, self.info, self.episodes, self.locator)

    @cached_property
    def tasks(self) -> TaskTexts:
        return read_tasks(self.folder, self.info.is_v3)

    def template(self, key: str) -> PathTemplate:
        return PathTemplate(getattr(self.info, key), f"{self.folder.path(INFO_FILE)}: {key}")

    def is_current(self) -> bool:
        """Whether every file that this has drawn on is unchanged."""
        return self._stamp_metadata() == self._metadata_stamps and all(
            self.folder.stamp(name) == stamp for name, stamp in self.locator.stamps.items()
        )

    def _stamp_metadata(self) -> dict[str, Stamp | None]:
        names = (name for pattern in _METADATA for name in self.folder.find(pattern))
        return {name: self.folder.stamp(name) for name in names}


_open_roots: WeakValueDictionary[tuple[Path, bool], LeRobotRoot] = WeakValueDictionary()


def open_root(path: Path, follow_links: bool = False) -> LeRobotRoot:
    """The root at `path`: the one already in use, unless its files have changed since."""
    folder = DatasetFolder(path, follow_links)
    root = _open_roots.get((folder.root, follow_links))
    if root is None or not root.is_current() or (folder.repository and not root.folder.repository):
        root = _open_roots[folder.root, follow_links] = LeRobotRoot(folder)
    return root
