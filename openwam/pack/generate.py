"""Generating training and validation folders."""

import os
import secrets
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING

from filelock import FileLock
from tqdm import tqdm

from openwam.errors import ConfigError
from openwam.extras import import_extra
from openwam.pack.folders import FolderName
from openwam.pack.instances import Layout
from openwam.pack.settings import PpsgRecipe, Recipe
from openwam.pack.writing import file_texts, is_written, write_folder
from openwam.processes import cores

if TYPE_CHECKING:
    from openwam.pack.batches import Batch

_MAX_WORKERS = 1024


def create_dataset(
    blocks_num: int,
    train_size: int,
    valid_size: int,
    obj_dim: int,
    initial_container_width: int,
    initial_container_height: int,
    arm_size: int,
    size_range: Sequence[int],
    seed: int | None = None,
    *,
    root: str | Path = "./data",
    layout: str = "reference",
    workers: int | None = None,
    progress: bool = False,
) -> tuple[str, str]:
    """Writes RAND instances, and gives the training and the validation folder.

    A seed gives the same files as it does in TAP-Net. A folder that was generated with these
    settings is kept, one with other settings is an error, and a size of 0 writes none.

    Args:
        initial_container_width: 0 draws one from 5 to 10 for each instance.
        size_range: The shortest side, and one more than the longest.
        seed: By default a random one, which the folder records.
        layout: "reference", which TAP-Net's code reads, or "document".
        workers: Threads; by default one for each core. The files do not depend on it.
    """
    return _generate(Recipe.parse(_settings(Recipe, locals())), root, workers, progress)


def create_dataset_gt(
    blocks_num: int,
    train_size: int,
    valid_size: int,
    obj_dim: int,
    target_container_width: int,
    target_container_height: int,
    initial_container_width: int,
    initial_container_height: int,
    input_type: str,
    arm_size: int,
    size_range: Sequence[int],
    seed: int | None = None,
    *,
    root: str | Path = "./data",
    layout: str = "reference",
    workers: int | None = None,
    progress: bool = False,
) -> tuple[str, str]:
    """As `create_dataset`, for PPSG: taken from last to first, the blocks pack with no gap.

    Args:
        target_container_height: The greatest height of that packing.
        input_type: All but "simple" also keep a side of each block free for the arm.
    """
    return _generate(PpsgRecipe.parse(_settings(PpsgRecipe, locals())), root, workers, progress)


def _settings(recipe: type[Recipe], arguments: dict[str, object]) -> dict[str, object]:
    return {key: arguments[key] for key in recipe.model_fields}


def _generate(
    recipe: Recipe, root: str | Path, workers: int | None, progress: bool
) -> tuple[str, str]:
    if workers is None:
        workers = cores()
    if not 1 <= workers <= _MAX_WORKERS:
        raise ConfigError(f"`workers` is {workers}, but it must be from 1 to {_MAX_WORKERS}.")
    kind = f"{'gt' if isinstance(recipe, PpsgRecipe) else 'rand'}_{recipe.obj_dim}d"
    parent = os.path.join(os.path.expanduser(root), kind)
    counts = {"train": recipe.train_size, "valid": recipe.valid_size}
    shape = recipe.initial_container_width, *recipe.size_range
    names = {
        split: str(FolderName(split, recipe.blocks_num, count, *shape))
        for split, count in counts.items()
    }

    def absent() -> dict[str, Path]:
        folders = {split: Path(parent, names[split]) for split in counts if counts[split]}
        return {
            split: folder
            for split, folder in folders.items()
            if not is_written(folder, recipe.record(split))
        }

    if absent():
        import_extra("numba", "pack")  # Before any folder is made.
        with FileLock(Path(parent, ".lock")):  # Every rank of a training job may get here.
            for abandoned in Path(parent).glob(".pack-*.partial"):  # By a run that was killed.
                rmtree(abandoned)
            if folders := absent():
                _write_splits(recipe, folders, counts, workers, progress)
    return os.path.join(parent, names["train"], ""), os.path.join(parent, names["valid"], "")


def _write_splits(
    recipe: Recipe, folders: dict[str, Path], counts: dict[str, int], workers: int, progress: bool
) -> None:
    from openwam.pack.batches import PpsgBatches, RandBatches

    seed = secrets.randbits(32) if recipe.seed is None else recipe.seed
    recipe = recipe.model_copy(update={"seed": seed})
    batches: PpsgBatches | RandBatches
    if isinstance(recipe, PpsgRecipe):
        batches = PpsgBatches(recipe, seed)
    else:
        batches = RandBatches(recipe, seed)
        if "train" not in folders:  # Or validation would repeat the training instances.
            deque(batches("train", recipe.train_size), maxlen=0)
    for split, folder in folders.items():
        with (
            tqdm(desc=split, total=counts[split], unit=" instances", disable=not progress) as bar,
            closing(_texts(batches(split, counts[split]), recipe.layout, workers, bar)) as texts,
        ):
            write_folder(folder, texts, recipe.record(split))


def _texts(
    batches: Iterator["Batch"], layout: Layout, workers: int, bar: tqdm
) -> Generator[dict[str, bytes], None, None]:
    """Each batch's lines, in order, with a bounded number under way."""

    def finish(batch: "Batch") -> tuple[int, dict[str, bytes]]:
        instances = batch()
        return len(instances), file_texts(instances, layout)

    pool = ThreadPoolExecutor(workers)
    try:
        futures = (pool.submit(finish, batch) for batch in batches)
        pending = deque(islice(futures, 2 * workers))
        while pending:
            count, texts = pending.popleft().result()
            pending.extend(islice(futures, 1))
            yield texts
            bar.update(count)
    finally:
        pool.shutdown(cancel_futures=True)
