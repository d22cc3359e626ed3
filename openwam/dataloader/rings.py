"""The bounded pool in which windows that are read one after another share their frames."""

import math
import uuid
from collections.abc import Sequence

from openwam.cache.memory import MemoryStore
from openwam.cache.memory_file import IS_SUPPORTED
from openwam.dataloader.cache_budget import GIGABYTE
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.order import Sharing
from openwam.dataloader.progress import Progress
from openwam.dataloader.visit import Ring
from openwam.errors import ConfigError

_MAX_LANES_A_RANK = 512
_MAX_RANKS_IN_ORDER = 8  # With more, a rank would decode more for the others than it saves.


class Rings:
    """One ring of frames for each lane of a rank. Its workers share them."""

    def __init__(self, count: int, nbytes: int, sharing: Sharing) -> None:
        self._store = MemoryStore(f"pool-{uuid.uuid4().hex}", math.inf)
        self._nbytes, self._sharing = nbytes, sharing
        self.most_lanes = count * sharing.world_size

    @classmethod
    def for_blocks(cls, caches: Sequence[FrameCache], sharing: Sharing, gb: float) -> "Rings":
        if not caches or not IS_SUPPORTED:
            raise ConfigError(
                'shuffle="block" shares video frames between windows, which needs Linux and a '
                "dataset from `build_dataset`. Use shuffle=True."
            )
        nbytes = max(cache.ring_bytes for cache in caches)
        count = int(gb * GIGABYTE // nbytes)
        if count < sharing.batch_size:
            needed = math.ceil(100 * sharing.batch_size * nbytes / GIGABYTE) / 100
            raise ConfigError(
                f"Each sample of a batch comes from a run of its own, and {gb:g} GB holds the "
                f"frames of {count}. For batches of {sharing.batch_size}, set "
                f"block_pool_gb={needed:g} or more."
            )
        return cls(max(min(count, _MAX_LANES_A_RANK), sharing.batch_size), nbytes, sharing)

    @classmethod
    def for_sequence(
        cls, caches: Sequence[FrameCache], sharing: Sharing, steps_in_flight: int, gb: float
    ) -> "Rings | None":
        """One ring that covers the batches in flight, if that is of use and fits."""
        caches = [cache for cache in caches if cache.gigabytes]
        if not caches or not IS_SUPPORTED or sharing.world_size > _MAX_RANKS_IN_ORDER:
            return None
        ahead = steps_in_flight * sharing.full_step
        nbytes = max(cache.ring_bytes + ahead * cache.record_bytes for cache in caches)
        return cls(1, nbytes, sharing) if nbytes <= gb * GIGABYTE else None

    def ring_for(self, start: Progress, position: int) -> Ring | None:
        number, step, batch_size = 0, self._sharing.full_step, self._sharing.batch_size
        if start.shuffle == "block":
            if not start.keeps_lanes(step, self.most_lanes):
                return None
            first, lanes = start.phases[-1]
            lane = (position - first) % lanes
            number = lane // step * batch_size + lane % batch_size
        return Ring(self._store, number * self._nbytes, self._nbytes)
