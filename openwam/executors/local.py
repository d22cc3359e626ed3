"""Processes on this machine.

The standard library's pools give up, or hang, when one worker is killed, and do not say which item
it held.
"""

import multiprocessing
import signal
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, cast

from openwam.executors.base import (
    ATTEMPTS,
    LOOKAHEAD,
    WORKER_DIED,
    Failure,
    Item,
    Result,
    attempt,
)
from openwam.processes import cores, die_with_parent


class LocalProcesses:
    def __init__(self, workers: int | None = None) -> None:
        self._workers = workers or cores()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result | Failure]:
        pool = _Pool(function, items, self._workers)
        try:
            yield from map(pool.result, range(len(items)))
        finally:
            pool.close()


class _Pool:
    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any], size: int) -> None:
        self._function, self._items, self._size = function, items, size
        self._waiting = deque(range(len(items)))
        self._processes: dict[Connection, multiprocessing.Process] = {}
        self._running: dict[Connection, int] = {}
        self._results: dict[int, Any] = {}
        self._deaths: Counter[int] = Counter()

    def result(self, position: int) -> Any:
        horizon = position + LOOKAHEAD * self._size
        self._hand_out(horizon)
        while position not in self._results:
            for pipe in wait(list(self._running)):
                self._collect(cast(Connection, pipe))
            self._hand_out(horizon)
        return self._results.pop(position)

    def close(self) -> None:
        for pipe in list(self._processes):
            self._stop(pipe)

    def _hand_out(self, horizon: int) -> None:
        while self._waiting and self._waiting[0] < horizon and len(self._running) < self._size:
            pipe = next(iter(self._processes.keys() - self._running.keys()), None) or self._start()
            self._running[pipe] = self._waiting.popleft()
            with suppress(ConnectionError):  # A death shows when the result is read.
                pipe.send(self._items[self._running[pipe]])

    def _collect(self, pipe: Connection) -> None:
        position = self._running.pop(pipe)
        try:
            self._results[position] = pipe.recv()
        except (EOFError, OSError):
            self._stop(pipe)
            self._deaths[position] += 1
            if self._deaths[position] < ATTEMPTS:
                self._waiting.appendleft(position)
            else:
                self._results[position] = WORKER_DIED

    def _start(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=_work, args=(self._function, theirs), daemon=True)
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def _stop(self, pipe: Connection) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()


def _work(function: Callable[[Any], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    die_with_parent()
    while True:
        pipe.send(attempt(function, pipe.recv()))
