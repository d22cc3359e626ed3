"""`build_dataloader`: batches in a reproducible order that resumes exactly."""

import math
import operator
import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import distributed
from torch.utils.data import DataLoader

from openwam.config import Settings, one_of
from openwam.dataloader.fetch import Fetcher, Receipt, Skip, Task
from openwam.dataloader.float_video import with_float_video
from openwam.dataloader.order import Sharing, hashed
from openwam.dataloader.outputs import Output, collator, usual_output
from openwam.dataloader.progress import Progress, Shuffle
from openwam.dataloader.rings import Rings
from openwam.dataloader.slots import Lender
from openwam.dataloader.splits import TRAIN
from openwam.dataloader.tree import check_contexts, fingerprint, frame_caches, walk
from openwam.dataloader.visit import Tally
from openwam.errors import ConfigError, DataError, warn

OnError = Literal["raise", "skip"]
_SAMPLES_AHEAD = 16  # For each worker: a miss takes far longer than a hit, and must not stall all.


class _Options(Settings):
    batch_size: PositiveInt
    num_workers: NonNegativeInt
    seed: int
    shuffle: Shuffle
    output: Annotated[Output, one_of(Output)]
    drop_last: bool
    on_error: Annotated[OnError, one_of(OnError)]
    max_skipped: NonNegativeInt
    block_pool_gb: float = Field(gt=0)
    rank: NonNegativeInt
    world_size: PositiveInt


def build_dataloader(
    dataset: Any,
    batch_size: int = 1,
    num_workers: int = 0,
    seed: int = 0,
    shuffle: Shuffle = True,
    *,
    output: Output | None = None,
    collate_fn: Callable[[list], Any] | None = None,
    drop_last: bool = False,
    on_error: OnError = "raise",
    max_skipped: int = 100,
    block_pool_gb: float = 2.0,
    rank: int | None = None,
    world_size: int | None = None,
    **worker_options: Any,
) -> "Loader":
    """A loader of this rank's share of `dataset`. See docs/loader.md.

    Args:
        batch_size: For each rank.
        shuffle: True is uniform. "block" reads runs of neighbouring windows side by side, which
            is far faster on data that no cache holds, but makes nearby batches alike.
        output: "samples" gives lists of samples, and "uint8" a dict of stacked tensors. "float"
            is that dict with video [B, 3, T, H, W] in [-1, 1], converted as it arrives. The
            default is "float" for a RobotVideoDataset, and else "samples".
        collate_fn: Makes the batch from the list of samples, in the worker.
        drop_last: Leave out the samples that do not fill a batch on every rank.
        on_error: With "skip", a sample that cannot be read is reported and replaced, up to
            `max_skipped` times an epoch on each rank.
        block_pool_gb: The most memory, for each rank, in which neighbouring windows share frames.
        rank, world_size: By default from torch.distributed, or else from the launcher's variables.
        worker_options: For torch's DataLoader: pin_memory, prefetch_factor, timeout,
            persistent_workers (here True by default), multiprocessing_context, worker_init_fn.
    """
    rank, world_size = _place_among_ranks(rank, world_size)
    output = output or usual_output(dataset, collate_fn)
    given = locals()
    options = _Options.parse({name: given[name] for name in _Options.model_fields})
    if options.rank >= options.world_size:
        raise ConfigError(f"`rank` is {rank}, but must be less than `world_size`, {world_size}.")
    if ordering := worker_options.keys() & {"sampler", "batch_sampler", "generator", "in_order"}:
        raise ConfigError(
            f"The loader makes its own order from `seed`, and shares it among the ranks. Remove "
            f"`{ordering.pop()}`."
        )
    return Loader(dataset, options, collator(dataset, options.output, collate_fn), worker_options)


def _place_among_ranks(rank: int | None, world_size: int | None) -> tuple[Any, Any]:
    if (rank is None) != (world_size is None):
        raise ConfigError("Give both `rank` and `world_size`, or neither.")
    if rank is not None:
        return rank, world_size
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ:
        return os.environ["RANK"], os.environ.get("WORLD_SIZE", 1)
    return 0, 1


@dataclass
class _Meter:
    """Of one pass over the loader."""

    began: float = field(default_factory=time.perf_counter)
    seconds: float = 0
    waited: float = 0
    samples: int = 0
    frames: Tally = field(default_factory=Tally)
    lenders: set[Lender] = field(default_factory=set)  # Held, so that their slots stay mapped.


class _Tasks:
    """The sampler of the torch DataLoader inside."""

    start: Progress

    def __init__(self, sharing: Sharing, rank: int) -> None:
        self._sharing, self._rank = sharing, rank

    def __iter__(self) -> Iterator[Task]:
        start, position = self.start, self.start.position
        while size := self._sharing.step_size(start.samples - position):
            step, position = range(position, position + size), position + size
            yield Task(start, self._sharing.share(step, self._rank), position)


class Loader:
    """Each pass over it is the next epoch, or the rest of the one whose state was loaded.

    It is not a torch DataLoader, so that Accelerate and Lightning do not share it out again.
    """

    def __init__(
        self, dataset: Any, options: _Options, collate: Callable, worker_options: dict[str, Any]
    ) -> None:
        self.dataset, self.batch_size, self._options = dataset, options.batch_size, options
        self.skipped: list[Skip] = []
        check_contexts(dataset)
        is_held_out = any(getattr(part, "split", TRAIN) != TRAIN for part in walk(dataset))
        self._sharing = sharing = Sharing(
            options.batch_size,
            options.world_size,
            options.drop_last,
            keep_all=is_held_out or not options.shuffle,
        )
        self._progress = Progress(
            dataset=fingerprint(dataset),
            samples=len(dataset),
            seed=options.seed,
            shuffle=options.shuffle,
        )
        if not len(self):
            raise ConfigError(
                f"{len(dataset)} samples make no batch for each of {options.world_size} ranks, "
                f"with batch_size={options.batch_size} and drop_last={options.drop_last}."
            )
        if options.num_workers:
            ahead = max(2, math.ceil(_SAMPLES_AHEAD / options.batch_size))
            worker_options = {"persistent_workers": True, "prefetch_factor": ahead} | worker_options
        self._worker_options = worker_options
        self._rings, caches, gb = None, frame_caches(dataset), options.block_pool_gb
        if options.shuffle == "block":
            self._rings = Rings.for_blocks(caches, sharing, gb)
        elif not options.shuffle:
            in_flight = options.num_workers * (worker_options.get("prefetch_factor") or 2)
            self._rings = Rings.for_sequence(caches, sharing, in_flight, gb)
        max_skipped = options.max_skipped if options.on_error == "skip" else None
        self._fetcher = Fetcher(dataset, collate, self._rings, max_skipped)
        self._tasks = _Tasks(sharing, options.rank)
        self._workers = self._new_workers()
        self._meter = _Meter()
        self._skips_this_epoch = 0
        self._pass: object | None = None  # Stands for the pass that has begun and not finished.

    @property
    def epoch(self) -> int:
        return self._progress.epoch

    def __len__(self) -> int:
        """The batches of a whole epoch, the same on every rank."""
        return self._sharing.steps(self._progress.samples)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A state just loaded for it keeps its position."""
        if operator.index(epoch) < 0:
            raise ConfigError(f"The epoch is {epoch}; epochs count from 0.")
        if self._pass or epoch != self.epoch:
            self._move_to(self._progress.at_start_of(int(epoch)))

    def state_dict(self) -> dict[str, Any]:
        """Just past the last batch handed out. It is plain JSON, and the same on every rank."""
        return self._progress.model_dump(mode="json")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`, whatever its batch size, workers and ranks."""
        self._move_to(self._progress.resumed(state))

    def stats(self) -> dict[str, float]:
        """Of this rank's current or last pass. The hit rate counts frames."""
        meter = self._meter
        return {
            "samples_per_second": meter.samples / (meter.seconds or math.inf),
            "wait_share": meter.waited / (meter.seconds or math.inf),
            "cache_hit_rate": meter.frames.cached / (meter.frames.needed or math.inf),
        }

    def __iter__(self) -> Iterator[Any]:
        """A pass begins with its first batch, so an iterator that is never used costs no epoch."""
        yield from self._batches(self._begin_pass())

    def _move_to(self, progress: Progress) -> None:
        self._progress, self._pass, self._skips_this_epoch = progress, None, 0

    def _begin_pass(self) -> object:
        if self._pass:
            self.set_epoch(self.epoch + 1)
        if self._rings and self._options.shuffle == "block":
            step, most = self._sharing.full_step, self._rings.most_lanes
            self._progress = self._progress.in_lanes(step, most)
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self.epoch)
        self._tasks.start, self._pass, self._meter = self._progress, object(), _Meter()
        return self._pass

    def _batches(self, this_pass: object) -> Iterator[Any]:
        results, meter, asked = None, self._meter, time.perf_counter()
        while self._pass is this_pass:
            try:
                results = iter(self._workers) if results is None else results
                batch, receipt = next(results)
                self._account_for(receipt)
            except StopIteration:
                meter.lenders.clear()
                self.set_epoch(self.epoch + 1)
                return
            except BaseException as error:
                # The workers may be dead. New ones go on from the batch that failed.
                self._workers, self._pass, results = self._new_workers(), None, None
                if self._options.num_workers:
                    # Stopped later, by the garbage collector, each would hold it up for 5 s.
                    traceback.clear_frames(error.__traceback__)
                raise
            if self._options.output == "float":
                batch = with_float_video(batch)
            now = time.perf_counter()
            meter.waited, meter.seconds = meter.waited + now - asked, now - meter.began
            yield batch
            del batch  # Its slots can then go back to the workers.
            asked = time.perf_counter()
        raise RuntimeError("This pass is over: the loader has begun another, or has been moved.")

    def _account_for(self, receipt: Receipt) -> None:
        for skip in receipt.skips:
            self.skipped.append(skip)
            warn(f"Sample {skip.index} is skipped for {skip.replacement}: {skip.error}")
        limit = self._options.max_skipped
        self._skips_this_epoch += len(receipt.skips)
        if receipt.skips and self._skips_this_epoch > limit:
            raise DataError(
                f"More than max_skipped={limit} samples have failed in epoch {self.epoch}; "
                f"`loader.skipped` lists them. The last: {receipt.skips[-1].error}"
            )
        self._progress = self._progress.at(receipt.stop)
        self._meter.lenders.add(receipt.lender)
        self._meter.samples += receipt.samples
        self._meter.frames.needed += receipt.tally.needed
        self._meter.frames.cached += receipt.tally.cached

    def _new_workers(self) -> DataLoader:
        # With a generator of its own, starting the workers draws nothing from the model's.
        seed = hashed(self._options.seed, self._options.rank) >> 1
        return DataLoader(
            self._fetcher,
            batch_size=None,
            sampler=self._tasks,
            num_workers=self._options.num_workers,
            collate_fn=_unchanged,
            generator=torch.Generator().manual_seed(seed),
            **self._worker_options,
        )


def _unchanged(result: Any) -> Any:
    return result
