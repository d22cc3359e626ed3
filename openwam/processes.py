"""How many workers to start, and how they end with the process that started them."""

import multiprocessing
import os
import sys
import threading
from functools import cache


def cores() -> int:
    """Those that a job scheduler has left to this process, on systems that tell."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def die_with_parent() -> None:
    """From now on, this process ends as soon as its parent does, even if that is killed."""
    _watch(os.getpid())


@cache
def _watch(pid: int) -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
