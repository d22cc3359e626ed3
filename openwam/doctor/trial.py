"""Building a config as training would, once the faulty episodes are left out. Nothing is saved."""

import warnings
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.mixture import MixtureDataset
from openwam.dataloader.prompt_sets import prompt_sets
from openwam.dataloader.registry import build_dataset, reader_class
from openwam.doctor.findings import Notebook
from openwam.doctor.report import Report
from openwam.doctor.statistics import MOMENTS, QUANTILES, disagreement
from openwam.doctor.survey import overridden
from openwam.errors import DatasetError, DatasetWarning, MissingFileError
from openwam.rehearsal import rehearsal
from openwam.text.cache import TextCache
from openwam.text.prompts import PREFIX, prompt_keys

# Words of the readers' warnings about what has a check of its own.
_REPORTED_ALREADY = (
    "constant or nearly so",
    "regardless.",
    "its episodes claim only",
    "are skipped",
    "Black-filled",
    "leave these episodes out of training",
    "was not computed for this config",
)


def try_config(report: Report, config: dict[str, Any]) -> None:
    notebook, is_mixture = Notebook(), issubclass(reader_class(config), MixtureDataset)
    exclusions = {Path(folder): episodes for folder, episodes in report.exclusions().items()}
    with rehearsal(exclusions), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DatasetWarning)
        try:
            if is_mixture:
                build_dataset(config)
            else:
                _try_source(notebook, report, config)
        except DatasetError as error:
            notebook.add("config", error)
    for warning in (w for w in caught if issubclass(w.category, DatasetWarning)):
        if not any(words in str(warning.message) for words in _REPORTED_ALREADY):
            notebook.add("reader", warning.message)
    report.include(notebook)


def try_sample(config: dict[str, Any]) -> Any:
    """Build the dataset and read its first sample, which no frame cache keeps."""
    dataset = build_dataset(overridden(config, {"frame_cache_gb": 0, "frame_cache_dir": None}))
    if len(dataset):
        dataset[0]
    return dataset


def _try_source(notebook: Notebook, report: Report, config: dict[str, Any]) -> None:
    without_text = overridden(config, {"text_embedding_cache_dir": None})
    has_text = config.get("text_embedding_cache_dir") and _has_embeddings(notebook, report, config)
    given = _statistics(try_sample(config if has_text else without_text))
    if given and (file := config.get("normalization_stats_path")):
        actual = _statistics(try_sample(without_text | {"normalization_stats_path": None}))
        for vector in given:
            if problem := disagreement(given[vector], actual[vector], MOMENTS + QUANTILES, False):
                notebook.add("given-statistics", f"in the {vector}, {problem}.", str(file))


def _statistics(dataset: Any) -> dict[str, Any]:
    """Those in use, where they are of raw vectors and so can also be computed."""
    reader = dataset.datasets[0] if isinstance(dataset, MultiReader) else dataset
    if getattr(reader, "_found", None) is None:
        return {}
    blocks = {"action": reader._normalization_stats, "state": reader._state_stats}
    return {vector: blocks[vector] for vector in reader._raw_widths if blocks[vector]}


def _has_embeddings(notebook: Notebook, report: Report, config: dict[str, Any]) -> bool:
    ((settings, prompts),) = prompt_sets(config).items()
    prompts, cache = list(dict.fromkeys(prompts)), TextCache(settings)
    try:
        cache.require(prompts)
        return True
    except MissingFileError as error:
        notebook.add("text-embeddings", error)
        missing = compress(prompts, ~cache.check(prompt_keys(prompts)))
    except DatasetError as error:
        notebook.add("text-embeddings", error)
        return False
    summary = notebook.findings[-1]
    for prompt in missing:
        for folder, episodes_of in report.tasks.items():
            task = prompt if prompt in episodes_of else prompt.removeprefix(PREFIX).strip()
            if episodes := episodes_of.get(task):
                problem = f"{settings.text_folder} has no embedding of {prompt!r:.300}."
                found = replace(summary, problem=problem, folder=folder, episodes=tuple(episodes))
                notebook.findings.append(found)
    return False
