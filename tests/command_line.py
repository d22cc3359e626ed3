"""The `openwam` command, run in the test's process."""

import sys
import warnings

import pytest

from openwam.cli import main
from openwam.dataloader import DATASET_REGISTRY


@pytest.fixture
def openwam(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder. Returns its exit status or error, and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    registered = dict(DATASET_REGISTRY)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["openwam", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    yield run
    DATASET_REGISTRY.clear()
    DATASET_REGISTRY.update(registered)
