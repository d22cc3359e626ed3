"""Finding the episodes of a release that has a folder for each task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from openwam.config import choose
from openwam.errors import MissingFileError, listing, warn
from openwam.sources.folder import DatasetFolder


@dataclass(frozen=True)
class TaskLayout:
    """`[<wrapper>/]<task>/<leaf>/data/episode*.hdf5`. A config may name any of those folders."""

    wrappers: Sequence[str]  # The first that exists counts.
    leaves: Sequence[str]
    takes_any_leaf: bool  # Whether a leaf that the config names directly may have another name.

    def find(self, path: Path, tasks: Sequence[str] | None, follow_links: bool) -> list[Path]:
        """The leaves of the chosen tasks; none if `path` has another layout."""
        top, path = DatasetFolder(path, follow_links), path.absolute()
        if any(name.lower().endswith((".hdf5", ".h5")) for name in top.children("data")):
            is_chosen = self.takes_any_leaf or path.name in self.leaves
            offered = {path.parent.name: [PurePosixPath()]} if is_chosen else {}
        else:
            offered = self._leaves_by_task(top)
        if not offered:
            return []
        chosen = dict.fromkeys(
            task if task in offered else choose(task, offered, "task") for task in tasks or offered
        )
        folders = [leaf for task in offered if task in chosen for leaf in offered[task]]
        top.fetch(map(str, folders))
        present = [leaf for leaf in folders if top.is_folder(leaf)]
        absent = [leaf for leaf in folders if leaf not in present]
        if packed := [f"{leaf}.zip" for leaf in absent if top.has(f"{leaf}.zip")]:
            raise MissingFileError(
                f"{top.root} has archives that are not unpacked: {listing(packed, limit=4)}. "
                "Unzip each in its own folder, or choose other `tasks`."
            )
        if absent:
            warn(f"{top.root} lacks {listing(absent, limit=4)}. The other folders are used.")
        return [path / leaf for leaf in present if top.path(str(leaf))]

    def not_found(self, top: DatasetFolder) -> str:
        first = next(iter(self._task_folders(top).values()), ".")
        return (
            f"{top.root} holds neither <task>/{self.leaves[0]}/data/episode*.hdf5 nor a LeRobot "
            f"dataset. {top.root / first} holds: {listing(top.children(first))}. Correct "
            "`dataset_dir`, `embodiment` or `variant`."
        )

    def _task_folders(self, top: DatasetFolder) -> dict[str, PurePosixPath]:
        base = next(filter(top.is_folder, self.wrappers), ".")
        return {task: PurePosixPath(base, task) for task in top.subfolders(base)}

    def _leaves_by_task(self, top: DatasetFolder) -> dict[str, list[PurePosixPath]]:
        def has_a_leaf(task: PurePosixPath) -> bool:
            return any(name.removesuffix(".zip") in self.leaves for name in top.children(task))

        is_one_task = has_a_leaf(PurePosixPath())
        tasks = {top.root.name: PurePosixPath()} if is_one_task else self._task_folders(top)
        return {
            name: [task / leaf for leaf in self.leaves]
            for name, task in tasks.items()
            if has_a_leaf(task)
        }
