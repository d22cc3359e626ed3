"""One reader's frames: from a cache where it has them, else decoded, and kept if there is room."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from openwam.cache.disk import DiskStore
from openwam.cache.memory import MemoryStore
from openwam.cache.records import TRAILER_BYTES, Records
from openwam.dataloader.canvas import Canvas, Clip, Frames
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.visit import NewClip, current_visit
from openwam.dataloader.windows import Windows
from openwam.errors import DataError, DatasetError
from openwam.stats.store import digest

_MAX_FILL_FRAMES = 64
_MAX_FILL_BYTES = 256 * 2**20


def empty_clip(shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.uint8)


class FrameCache:
    def __init__(
        self,
        canvas: Canvas,
        windows: Windows,
        settings: ReaderSettings,
        *,
        origin: Path,
        episodes: np.ndarray,
        lengths: np.ndarray,
    ) -> None:
        """`episodes`: the position in the source of each entry of `windows`. `lengths`: the steps
        of every episode in the source at `origin`, so that all splits agree on each one's place."""
        self._canvas, self._windows, self._episodes = canvas, windows, episodes
        self._offsets, self._lengths = settings.video_offsets, lengths
        self._firsts = np.cumsum(lengths) - lengths
        self.gigabytes = settings.frame_cache_gb
        self.record_bytes = math.prod(canvas.shape) + TRAILER_BYTES
        self._fill_frames = max(1, min(_MAX_FILL_FRAMES, _MAX_FILL_BYTES // self.record_bytes))
        self.key = digest([str(origin), canvas.geometry])[:16]
        self.disk = None
        if settings.frame_cache_dir is not None:
            self.disk = DiskStore(settings.frame_cache_dir, f"{origin.name[:40]}-{self.key}")
        self._memory: tuple[MemoryStore, int, np.ndarray] | None = None

    @property
    def extent(self) -> int:
        """The bytes that all episodes of the source would take."""
        return int(self._lengths.sum()) * self.record_bytes

    @property
    def entry_bytes(self) -> np.ndarray:
        """At most what the windows of each entry need."""
        return self._windows.most_frames(self._offsets) * self.record_bytes

    @property
    def ring_bytes(self) -> int:
        """Room for a window, the frames decoded ahead of it, and a few steps of slack."""
        return (self._offsets.stop + self._fill_frames + 8) * self.record_bytes

    def keep_in_memory(self, store: MemoryStore, offset: int, is_kept: np.ndarray) -> None:
        """Use `extent` bytes of `store` from `offset` on, for the entries that `is_kept` marks."""
        self._memory = store, offset, is_kept

    def read(self, entry: int, steps: Sequence[int], new_clip: NewClip = empty_clip) -> Clip:
        episode, pixels = int(self._episodes[entry]), new_clip((len(steps), *self._canvas.shape))
        return self._canvas.read(episode, steps, pixels, partial(self._recall, entry))

    def prepare(self, entry: int) -> None:
        """Put each frame that the entry's windows show on disk, unless it is there and sound."""
        episode, scratch = int(self._episodes[entry]), empty_clip(self._canvas.shape)
        steps = self._windows.shown(entry, range(self._lengths[episode]), self._offsets)
        with ExitStack() as stack:
            shelves = [shelf for shelf in self._shelves(entry, stack) if shelf.store is self.disk]

            def absent(steps: list[int]) -> list[int]:
                return [step for step in steps if not any(s.read(step, scratch) for s in shelves)]

            if (steps := absent(steps)) and shelves:
                self._fill(entry, shelves, dict.fromkeys(steps, scratch), claims=False)
            if steps := absent(steps):
                self._canvas.compose(episode, steps[:1])  # A missing file shows here.
                raise DataError(
                    f"{self._canvas.where(episode)}: {len(steps)} frames were not kept. The folder "
                    "is full or read-only, or the pictures are in files of their own."
                )

    def missing_on_disk(self, disk: DiskStore) -> int:
        """About how many bytes `prepare` has yet to write."""
        numbers = self._canvas.episode_numbers[self._episodes]
        used = np.array([disk.used_bytes(number) for number in numbers], np.int64)
        return int(np.maximum(self.entry_bytes - used, 0).sum())

    def _recall(self, entry: int, frames: Frames) -> Frames:
        with ExitStack() as stack:
            shelves = self._shelves(entry, stack)
            missing = {
                step: frame
                for step, frame in frames.items()
                if not any(shelf.read(step, frame) for shelf in shelves)
            }
            tally = current_visit().tally
            tally.needed += len(frames)
            tally.cached += len(frames) - len(missing)
            if missing and any(shelf.store.has_room(self.record_bytes) for shelf in shelves):
                # A neighbour's damage is not this sample's; its own shows when it is read alone.
                with suppress(DatasetError, OSError):
                    self._fill(entry, shelves, missing)
        return missing

    def _shelves(self, entry: int, stack: ExitStack) -> list[Records]:
        """Where this entry's frames may be, the most lasting place first."""
        episode, size = int(self._episodes[entry]), self.record_bytes
        memory = self._memory if self._memory and self._memory[2][entry] else None
        ring = current_visit().ring
        version = self._canvas.version(episode) if self.disk or memory or ring else None
        if version is None:
            return []
        number, length = int(self._canvas.episode_numbers[episode]), int(self._lengths[episode])
        identity = xxh3_64_intdigest(ascii((self.key, number, length, version)).encode())
        shelves = []
        if self.disk and (descriptor := stack.enter_context(self.disk.open(number))) is not None:
            shelves.append(Records(self.disk, descriptor, 0, size, length, identity))
        if memory:
            store, offset, _ = memory
            offset += int(self._firsts[episode]) * size
            shelves.append(Records(store, store.file.descriptor, offset, size, length, identity))
        if ring and (places := ring.nbytes // size):
            descriptor = ring.store.file.descriptor
            shelves.append(Records(ring.store, descriptor, ring.offset, size, places, identity))
        return shelves

    def _fill(
        self, entry: int, shelves: list[Records], missing: Frames, claims: bool = True
    ) -> None:
        """Decode and keep missing frames with their neighbours, and take them out of `missing`."""
        episode, steps = int(self._episodes[entry]), list(missing)
        spans = dict.fromkeys(map(self._span, steps, self._canvas.groups(episode, steps)))
        keep = partial(self._keep, entry, shelves, missing, claims)
        for batch in self._batches(filter(None, spans)):
            with suppress(DatasetError, OSError):
                if len(batch) > 1 and keep(batch):
                    continue
            # One by one, those before the damage or the end of the room are still kept.
            if not all(keep([span]) for span in batch):
                return

    def _keep(
        self, entry: int, shelves: list[Records], missing: Frames, claims: bool, spans: list[range]
    ) -> bool:
        """False if there is no room."""
        episode, nbytes = int(self._episodes[entry]), sum(map(len, spans)) * self.record_bytes
        shelf = next((shelf for shelf in shelves if shelf.store.has_room(nbytes)), None)
        if shelf is None:
            return False
        with ExitStack() as held:
            wanted = {  # The spans of different cameras may overlap.
                step
                for span in spans
                if held.enter_context(shelf.claim(span.start)) or not claims
                for step in self._windows.shown(entry, span, self._offsets)
                if step in missing or not shelf.seems_to_hold(step)
            }
            if steps := sorted(wanted):
                steps = list(compress(steps, self._canvas.groups(episode, steps)))
                for step, frame in self._canvas.compose(episode, steps).items():
                    shelf.write(step, frame)
                    if step in missing:
                        missing.pop(step)[:] = frame
        return True

    def _batches(self, spans: Iterable[range]) -> Iterator[list[range]]:
        """Short spans go together: for a frame or two, opening the videos costs as much again."""
        batch: list[range] = []
        for span in spans:
            if batch and sum(map(len, batch)) + len(span) > self._fill_frames:
                yield batch
                batch = []
            batch.append(span)
        if batch:
            yield batch

    def _span(self, step: int, group: range) -> range:
        first = (step - group.start) // self._fill_frames * self._fill_frames
        return group[first : first + self._fill_frames]
