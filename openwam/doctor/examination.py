"""From what the user names, a folder or a config, to a report."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt

from openwam.config import Settings, load_config, plain, shipped_configs
from openwam.doctor.lerobot import Scope, examine_root
from openwam.doctor.recognition import other_configs
from openwam.doctor.report import Report
from openwam.doctor.work import Effort
from openwam.errors import ConfigError, MissingFileError
from openwam.executors import InProcess, LocalProcesses
from openwam.sources.hub import local_folder
from openwam.sources.lerobot.discovery import roots_in


class FolderOptions(Settings):
    """The overrides that a folder takes."""

    follow_links: bool = False
    episodes: Annotated[
        list[NonNegativeInt] | None, BeforeValidator(lambda v: v if isinstance(v, list) else [v])
    ] = None

    @classmethod
    def given(cls, overrides: Sequence[str]) -> "FolderOptions":
        values = plain(load_config({"follow_links": False}, overrides))
        for key in (key for key in values if key not in cls.model_fields):
            raise ConfigError(
                f"A folder takes only `episodes` and `follow_links`. For `{key}`, name a config, "
                f"as in: openwam doctor lerobot dataset_dir=FOLDER {key}=..."
            )
        return cls.parse(values)


def examine(
    target: Any, overrides: Sequence[str] = (), *, deep: bool = False, workers: int | None = None
) -> Report:
    """Check a dataset, and write nothing into it.

    Args:
        target: A folder, of which everything is checked; or a config, of which what it reads is.
        overrides: Settings as key=value.
        deep: Decode every frame.
        workers: Processes: by default one for each core; 0 for this one alone.
    """
    report = Report()
    effort = Effort(InProcess() if workers == 0 else LocalProcesses(workers), deep)
    if (folder := named_folder(target, overrides)) is None:
        configs = [plain(load_config(target, overrides))]
    else:
        options = FolderOptions.given(overrides)
        roots = roots_in(folder, options.follow_links)
        for root in roots:
            examine_root(report, root, options.follow_links, Scope(options.episodes), effort)
        given = options.model_dump(exclude_defaults=True)
        configs = [] if roots else [c | given for c in other_configs(folder, options.follow_links)]
    for config in configs:
        from openwam.doctor.configs import examine_config  # Readers import torch, which is slow.

        examine_config(report, config, effort, is_named_folder=folder is not None)
    return report


def named_folder(target: Any, overrides: Sequence[str]) -> Path | None:
    """None if `target` is a config."""
    if not isinstance(target, str | os.PathLike):
        return None
    path = local_folder(target)
    names_data = any(override.lstrip("+").startswith("dataset_dir") for override in overrides)
    if str(target) in shipped_configs() and (names_data or not path.is_dir()):
        return None
    if not path.exists():
        raise MissingFileError(f"There is no folder or config {path}. Correct the path.")
    if not path.is_dir() and path.suffix.lower() not in (".yaml", ".yml", ".json", ""):
        raise ConfigError(f"{path} is no YAML config. Name one, or the dataset's folder.")
    return path if path.is_dir() else None
