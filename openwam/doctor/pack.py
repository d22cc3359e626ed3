"""The examination of the PACK folders that a config reads."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from openwam.dataloader.splits import TRAIN, VAL
from openwam.doctor.findings import Notebook
from openwam.doctor.report import Examined, Report
from openwam.errors import ConfigError, DatasetError
from openwam.pack.check import check_folder
from openwam.pack.folders import FILES, folder_of_split, parse_name
from openwam.pack.reading import PackFolder


def examine_pack(report: Report, config: dict[str, Any], is_named_folder: bool) -> None:
    follows_links = bool(config.get("follow_links"))
    for name in filter(None, (config.get("dataset_dir"), config.get("mix_data_file"))):
        folders = [Path(name)] if is_named_folder else _folders_of_splits(str(name), follows_links)
        for folder in folders:
            notebook, size = Notebook(folder), "unreadable"
            try:
                size = _check(notebook, folder, config.get("layout"), follows_links)
            except DatasetError as error:
                _add(notebook, str(error))
            report.include(notebook, Examined(str(folder), "PACK", (), size))


def _folders_of_splits(name: str, follows_links: bool) -> list[Path]:
    found = []
    for split in (TRAIN, VAL):
        with suppress(ConfigError):  # If the config needs that split, its trial says so.
            found.append(folder_of_split(name, split, follows_links))
    return found


def _check(notebook: Notebook, folder: Path, layout: str | None, follows_links: bool) -> str:
    if (name := parse_name(folder)) and name.width < 0:
        count = len(PackFolder(folder, layout, follows_links).instances)
        return f"{count} instances with random precedences, which no geometry can confirm"
    outcome = check_folder(folder, layout, follow_links=follows_links)
    for fault in outcome.faults:
        _add(notebook, fault)
    if rest := outcome.fault_count - len(outcome.faults):
        notebook.add("pack", f"There are {rest} more faults like these.")
    return outcome.summary


def _add(notebook: Notebook, problem: str) -> None:
    named = [file for file in FILES if file in problem]
    notebook.add("pack", problem, min(named, key=problem.index, default=None))
