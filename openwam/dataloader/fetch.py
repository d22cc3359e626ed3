"""A worker's side of the loader: from a task to a batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset, get_worker_info

from openwam.dataloader.collate import ClipStack, emptied, stack_samples
from openwam.dataloader.handoff import Parcel
from openwam.dataloader.order import hashed
from openwam.dataloader.progress import Progress
from openwam.dataloader.rings import Rings
from openwam.dataloader.slots import Lender, this_lender
from openwam.dataloader.tree import passes_video_through
from openwam.dataloader.visit import Tally, Visit, visiting
from openwam.errors import ConfigError, DatasetError, ReaderError


class Task(NamedTuple):
    start: Progress  # Where this pass over the loader began.
    positions: range
    stop: int  # The position once every rank has had this step.


@dataclass(frozen=True)
class Skip:
    """A sample that could not be read, and the one that was tried in its place."""

    epoch: int
    index: int
    replacement: int
    error: str


@dataclass(frozen=True)
class Receipt:
    stop: int
    samples: int
    tally: Tally
    skips: list[Skip]
    lender: Lender


class Fetcher(Dataset):
    def __init__(
        self,
        dataset: Any,
        collate: Callable[[list], Any],
        rings: Rings | None,
        max_skipped: int | None,
    ) -> None:
        """With `max_skipped`, samples that fail are replaced."""
        self.dataset, self._collate = dataset, collate
        self._rings, self._max_skipped = rings, max_skipped
        is_ours = passes_video_through(dataset)
        self._draws_in_place = is_ours and collate is stack_samples
        self._sends_as_is = is_ours and collate is list
        has_own_batches = collate is getattr(dataset, "collate", None)
        self._reads_at_once = has_own_batches and hasattr(dataset, "__getitems__")
        self._start: Progress | None = None

    def __getitem__(self, task: Task) -> Any:
        start, samples, skips = task.start, [], list[Skip]()
        if start != self._start:
            self._start, self._order = start, start.order()
            if hasattr(self.dataset, "set_epoch"):
                self.dataset.set_epoch(start.epoch)
        # An empty batch takes its form from some sample.
        positions = task.positions or range(task.stop - 1, task.stop)
        clips = ClipStack(len(positions))
        visit = Visit(
            start.epoch,
            in_runs=start.shuffle == "block",
            is_sent_as_is=self._sends_as_is,
            new_clip=clips.new_clip if self._draws_in_place else None,
        )
        if self._reads_at_once and self._max_skipped is None:
            samples = self.dataset.__getitems__([self._order[position] for position in positions])
        else:
            for clips.row, position in enumerate(positions):
                ring = self._rings.ring_for(start, position) if self._rings else None
                index = self._order[position]
                samples.append(self._sample(index, start, replace(visit, ring=ring), skips))
        if self._max_skipped is not None and len(skips) > self._max_skipped:
            batch = None  # The loader raises.
        elif self._draws_in_place:
            batch = stack_samples(samples, clips.video if _are_drawn(samples) else None)
        else:
            batch = self._collate(samples)
        if not task.positions:
            batch = emptied(batch)
        result = batch, Receipt(task.stop, len(task.positions), visit.tally, skips, this_lender())
        return result if get_worker_info() is None else Parcel(result)

    def _sample(self, index: int, start: Progress, visit: Visit, skips: list[Skip]) -> Any:
        first, attempt = index, 0
        while self._max_skipped is None or len(skips) <= self._max_skipped:
            try:
                with visiting(visit):
                    return self.dataset[index]
            except (DatasetError, OSError) as error:
                if self._max_skipped is None or isinstance(error, ConfigError | ReaderError):
                    raise
                attempt += 1
                other = hashed(start.seed, start.epoch, first, attempt) % start.samples
                skips.append(Skip(start.epoch, index, other, str(error)))
                index, visit = other, replace(visit, ring=None)
        return None


def _are_drawn(samples: list) -> bool:
    return all(isinstance(sample.get("video"), np.ndarray) for sample in samples)
