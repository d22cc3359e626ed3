"""The examination of the PACK folders that a config reads."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from openwam.dataloader.splits import TRAIN, VAL
from openwam.doctor.findings import Notebook
from openwam.doctor.report import Examined, Report
from openwam.errors import DatasetError, EmptySplitError
from openwam.pack.check import check_folder
from openwam.pack.folders import existing_folder, folder_of_split, named_folders, parse_name
from openwam.pack.reading import PackFolder


def examine_pack(report: Report, config: dict[str, Any]) -> None:
    follows_links = bool(config.get("follow_links"))
    for name in filter(None, (config.get("dataset_dir"), config.get("mix_data_file"))):
        for folder in _folders(existing_folder(str(name)), follows_links):
            notebook, size = Notebook(folder), "unreadable"
            try:
                size = _check(notebook, folder, config.get("layout"), follows_links)
            except DatasetError as error:
                notebook.add("pack", error)
            report.include(notebook, Examined(str(folder), "PACK", (), size))


def _folders(folder: Path, follows_links: bool) -> list[Path]:
    found = [] if named_folders(folder) else [folder]
    own = parse_name(folder)
    for split in () if own and own.split == "valid" else (TRAIN, VAL):
        with suppress(EmptySplitError):
            found.append(folder_of_split(str(folder), split, follows_links))
    return list(dict.fromkeys(found))


def _check(notebook: Notebook, folder: Path, layout: str | None, follows_links: bool) -> str:
    if (name := parse_name(folder)) and name.width < 0:
        count = len(PackFolder(folder, layout, follows_links).instances)
        return f"{count} instances with random precedences, which no geometry can confirm"
    outcome = check_folder(folder, layout, follow_links=follows_links)
    for fault in outcome.faults:
        notebook.add("pack", fault)
    if rest := outcome.fault_count - len(outcome.faults):
        notebook.add("pack", f"There are {rest} more faults like these.")
    return outcome.summary
