"""Tasks on a Ray cluster, whose nodes must see the same files under the same paths."""

import logging
import os
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray import cloudpickle
from ray.exceptions import NodeDiedError, OutOfMemoryError, RayError, WorkerCrashedError

from openwam.errors import ConfigError
from openwam.executors.base import (
    ATTEMPTS,
    LOOKAHEAD,
    WORKER_DIED,
    Failure,
    Item,
    Result,
    attempt,
)

_loaded: dict[str, Callable[[Any], Any]] = {}  # In a worker: the function of the latest `map`.


class RayCluster:
    def __init__(self, workers: int | None) -> None:
        self._workers = workers

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result | Failure]:
        run: Any = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(_run)
        job = (uuid.uuid4().hex, os.getcwd(), [ray.put(cloudpickle.dumps(function))])
        size = self._workers or max(1, int(ray.cluster_resources().get("CPU", 0)))
        pending: deque[Any] = deque()
        running: list[Any] = []
        try:
            for item in items:
                if self._workers and len(running) == size:
                    _, running = ray.wait(running)
                pending.append(run.remote(*job, item))
                if self._workers:
                    running.append(pending[-1])
                while pending and (
                    len(pending) >= LOOKAHEAD * size or ray.wait([pending[0]], timeout=0)[0]
                ):
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            for task in pending if ray.is_initialized() else ():
                ray.cancel(task, force=True)


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[RayCluster]:
    """A connection that the caller made is used, and left open."""
    if ray.is_initialized():
        yield RayCluster(workers)
        return
    try:
        if address:
            ray.init(address, logging_level=logging.ERROR)
        else:
            # With the dashboard and reporting both off, Ray would still start their process, and
            # that asks the clouds' metadata addresses where it runs. No option prevents it.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init("local", include_dashboard=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise ConfigError(
            f"Ray cannot be reached at {address or 'localhost'}: {error} Give the HOST:PORT that "
            "`ray start --head` printed, and run this command on one of the cluster's nodes."
        ) from None
    try:
        yield RayCluster(workers)
    finally:
        ray.shutdown()


def _result(task: Any) -> Any:
    try:
        return ray.get(task)
    except (WorkerCrashedError, NodeDiedError, OutOfMemoryError):
        return WORKER_DIED
    except RayError as error:
        raise ConfigError(
            "A Ray worker could not start its task. Every node needs the same openwam, your own "
            f"modules and the same folders. Ray says: {error}"
        ) from None


def _run(key: str, folder: str, pickled: list[Any], item: Any) -> Any:
    """In a list, the function is fetched only by a worker that lacks it."""
    if key not in _loaded:
        if os.path.isdir(folder):
            os.chdir(folder)  # Relative paths then mean what they do for the caller.
        _loaded.clear()
        _loaded[key] = cloudpickle.loads(ray.get(pickled[0]))
    return attempt(_loaded[key], item)
