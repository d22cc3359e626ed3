"""Worker processes that do not outlive the one that started them."""

import multiprocessing
import os
import threading
from functools import cache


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
