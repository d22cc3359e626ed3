"""Bounded caches that are safe under threads, fork and spawn."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")


class ThreadCache(threading.local, Generic[Value]):
    """A least-recently-used cache for each thread. It has no lock that a fork could strand."""

    def __init__(self, capacity: int, weigh: Callable[[Value], int] = lambda _: 1) -> None:
        # An oversized value displaces all others rather than being loaded anew on each use.
        self._values: LRUCache[Hashable, Value] = LRUCache(
            capacity, getsizeof=lambda value: min(weigh(value), capacity)
        )

    def get(self, key: Hashable, load: Callable[[], Value]) -> Value:
        value = self._values.get(key)
        if value is None:
            value = self._values[key] = load()
        return value

    def discard(self, key: Hashable) -> None:
        self._values.pop(key, None)
