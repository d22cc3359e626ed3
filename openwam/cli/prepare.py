"""`openwam prepare`."""

import warnings
from contextlib import suppress
from typing import Annotated, Any

import typer

from openwam.cli.arguments import Config, Modules, Overrides, read_settings
from openwam.cli.work_options import ExecutorName, RayAddress, Workers
from openwam.errors import DataError, EmptySplitError, listing
from openwam.executors import open_executor


def prepare(
    config: Config,
    overrides: Overrides = None,
    modules: Modules = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the size.")] = False,
    executor: ExecutorName = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """Decode the training and validation frames into frame_cache_dir. Run it again to resume."""
    settings = read_settings(config, overrides, modules)

    from tqdm import tqdm

    from openwam.dataloader.cache_budget import GIGABYTE
    from openwam.dataloader.prepare import Preparation
    from openwam.dataloader.registry import build_dataset

    _leave_out_text(settings)
    datasets = [build_dataset(settings)]
    if not settings.get("split"):
        with suppress(EmptySplitError), warnings.catch_warnings(action="ignore"):
            datasets.append(build_dataset(settings, "val"))
    job = Preparation(datasets)
    total, missing, free = (
        f"{size / GIGABYTE:.2f} GB" for size in (job.total_bytes, job.missing_bytes, job.free_bytes)
    )
    print(f"{len(job)} episodes take {total}: {missing} to write, {free} to spare.", flush=True)
    if dry_run:
        return
    failures = 0
    with open_executor(executor, workers, ray_address) as pool:
        outcomes = job.run(pool)
        with tqdm(total=job.total_bytes, unit="B", unit_scale=True) as progress:
            for outcome in outcomes:
                progress.update(outcome.nbytes)
                if outcome.error:
                    failures += 1
                    progress.write(f"Failed: {outcome.error}")
    if failures:
        raise DataError(f"{failures} of {len(job)} episodes failed. The others are prepared.")
    print(f"Frames: {listing(job.folders)}")


def _leave_out_text(config: dict[str, Any]) -> None:
    """Also of a mixture's sources: those caches may not be filled yet."""
    config.pop("text_embedding_cache_dir", None)
    sources = config.get("datasets")
    sources = list(sources.values()) if isinstance(sources, dict) else sources
    for source in sources if isinstance(sources, list) else ():
        if isinstance(source, dict):
            _leave_out_text(source)
