"""`openwam doctor`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from openwam.cli.arguments import FollowLinks, Modules, Overrides, error_line, import_modules
from openwam.cli.work_options import Workers
from openwam.errors import ConfigError, DatasetError, listing

_FAULTY, _UNFINISHED = 1, 2


def doctor(
    target: Annotated[str, typer.Argument(help="A dataset's folder, or a config.")],
    overrides: Overrides = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Decode every frame; find black or frozen cameras.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    shows_all: Annotated[
        bool, typer.Option("--all", help="List every finding, not the first few of each kind.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    excludes: Annotated[
        bool, typer.Option("--exclude", help="Add faulty episodes to meta/excluded_episodes.json.")
    ] = False,
    write_config: Annotated[
        Path | None, typer.Option(help="A new YAML file for a starter config of the folder.")
    ] = None,
    follow_links: FollowLinks = False,
    modules: Modules = None,
    workers: Workers = None,
) -> None:
    """Find what is wrong with a dataset: all of a folder, or what a config reads.

    Exit status: 0 if no error remains, 1 if one does, 2 if the work could not be done.
    """
    from openwam.doctor import examine
    from openwam.doctor.examination import FolderOptions, named_folder
    from openwam.doctor.exclusions import exclude
    from openwam.doctor.report import printable
    from openwam.doctor.starter import check_free, write_starter

    def say(line: str) -> None:
        print(printable(line), file=sys.stderr if as_json else sys.stdout)

    overrides = (overrides or []) + ["follow_links=true"] * follow_links
    write_config = write_config and write_config.expanduser()
    try:
        import_modules(modules)
        folder = named_folder(target, overrides)
        if write_config:
            if folder is None:
                raise ConfigError("--write-config is for a folder, and this is a config already.")
            check_free(write_config)
        report = examine(target, overrides, deep=deep, workers=workers)
        print(json.dumps(report.as_json(), indent=2) if as_json else report.as_text(shows_all))
        sys.stdout.flush()
        exclusions = report.exclusions() if excludes else {}
        for root, episodes in exclusions.items():
            path = exclude(root, episodes)
            say(f"Excluded in {path}: {listing(episodes)}.")
        errors = len(report.lasting_errors()) if excludes else report.counts()["error"]
        if excludes and errors:
            say(f"Errors that no exclusion cures, or that would exclude every episode: {errors}.")
        if write_config and folder:
            write_starter(write_config, folder, FolderOptions.given(overrides), report, excludes)
            say(f"Config: {write_config}")
    except (DatasetError, OSError) as error:
        print(printable(error_line(error)), file=sys.stderr)
        raise typer.Exit(_UNFINISHED) from None
    if errors or (strict and report.counts()["warning"]):
        raise typer.Exit(_FAULTY)
