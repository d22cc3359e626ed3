"""Examining what a config reads: each source's data, and then the config as training builds it."""

import warnings
from typing import Any

from openwam.dataloader.prompt_sets import leaf_configs
from openwam.dataloader.registry import reader_class
from openwam.doctor.findings import Notebook
from openwam.doctor.hdf5 import examine_hdf5, report_unusable
from openwam.doctor.lerobot import examine_root
from openwam.doctor.pack import examine_pack
from openwam.doctor.report import Report
from openwam.doctor.survey import survey
from openwam.doctor.trial import try_config
from openwam.doctor.work import Effort
from openwam.pack.dataset import PACKDataset


def examine_config(
    report: Report, config: dict[str, Any], effort: Effort, is_named_folder: bool
) -> None:
    """`is_named_folder`: the user gave the folder, not this config, so all of it counts."""
    sources = list(leaf_configs(config))
    for source in sources:
        own = Report()
        with warnings.catch_warnings(action="ignore"):  # The trial reports them.
            _examine_data(own, source, effort, is_named_folder)
        if not own.lasting_errors():
            try_config(own, source)
        report.extend(own)
    if sources != [config] and not report.lasting_errors():
        try_config(report, config)


def _examine_data(
    report: Report, config: dict[str, Any], effort: Effort, is_named_folder: bool
) -> None:
    if issubclass(reader_class(config), PACKDataset):
        return examine_pack(report, config, is_named_folder)
    found = survey(config)
    for path, scope in found.roots.items():
        examine_root(report, path, found.follows_links, scope, effort)
    for root, causes in found.unusable.items():
        report_unusable(report, root, causes)
    for reader in found.hdf5_readers:
        examine_hdf5(report, reader, effort, is_named_folder)
    if found.failure and not report.lasting_errors():
        notebook = Notebook()
        notebook.add("config", found.failure)
        report.include(notebook)
