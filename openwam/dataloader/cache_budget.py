"""One memory budget for the frames of several readers."""

from collections.abc import Sequence
from itertools import accumulate

import av
import cv2
import numpy as np
import PIL

from openwam.cache.memory import MemoryStore, auto_budget
from openwam.cache.memory_file import IS_SUPPORTED
from openwam.dataloader.frame_cache import FrameCache
from openwam.errors import ConfigError, listing
from openwam.stats.store import digest

GIGABYTE = 10**9


def share_memory(caches: Sequence[FrameCache], visits: Sequence[float] | None = None) -> None:
    """Give `caches` one store, and choose the episodes that it keeps.

    The choice is fixed, because under a uniform shuffle eviction gains nothing. `visits` says how
    often an epoch reads each one's windows; those read most go first.
    """
    pairs = zip(caches, visits or [1.0] * len(caches), strict=True)
    rank_of = {cache: -often for cache, often in pairs if cache.gigabytes}
    caches = list(rank_of)
    stated = {cache.gigabytes for cache in caches if not isinstance(cache.gigabytes, str)}
    if len(stated) > 1:
        raise ConfigError(
            f"The sources share one frame cache, but set `frame_cache_gb` to "
            f"{listing(sorted(stated))}. Set it once, on the mixture."
        )
    if stated and not IS_SUPPORTED:
        raise ConfigError("`frame_cache_gb` needs Linux. Remove it, and set `frame_cache_dir`.")
    if not caches or not IS_SUPPORTED:
        return
    budget = stated.pop() * GIGABYTE if stated else None

    sizes = [cache.entry_bytes for cache in caches]
    counts, size = list(map(len, sizes)), np.concatenate(sizes)
    lots = np.random.default_rng(0).random(len(size))
    order = np.lexsort((lots, np.repeat(list(rank_of.values()), counts)))
    is_kept = np.zeros(len(size), bool)
    is_kept[order] = np.cumsum(size[order]) - size[order] < (budget or auto_budget())

    # Other releases of these libraries may round a pixel differently.
    libraries = [av.__version__, cv2.__version__, PIL.__version__]
    name = digest([libraries, budget, [[cache.key, cache.extent] for cache in caches]])
    store = MemoryStore(f"frames-{name[:32]}", budget)
    offsets = accumulate((cache.extent for cache in caches), initial=0)
    for cache, kept in zip(caches, np.split(is_kept, np.cumsum(counts)[:-1]), strict=True):
        cache.keep_in_memory(store, next(offsets), kept)
