"""Frames in memory."""

from openwam.cache.machine import memory_limits
from openwam.cache.memory_file import MemoryFile

AUTO_SHARE = 0.5  # Of the memory, for all frame caches of the machine together.
_AUTO_RESERVE = 0.25  # Of the memory, left available to everything else.


def auto_budget() -> int:
    return int(AUTO_SHARE * min(memory.total for memory in memory_limits()))


class MemoryStore:
    def __init__(self, name: str, budget: float | None) -> None:
        """`budget` is in bytes; None goes by what the machine has."""
        self.file, self._budget = MemoryFile(f"openwam-{name}"), budget

    def has_room(self, nbytes: int) -> bool:
        if self._budget is not None:
            return self.file.used_bytes + nbytes <= self._budget
        return all(
            memory.shared + nbytes <= AUTO_SHARE * memory.total
            and memory.available - nbytes >= _AUTO_RESERVE * memory.total
            for memory in memory_limits()
        )

    def give_up(self, reason: str) -> None:
        self._budget = 0
