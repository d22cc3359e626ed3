"""Run one function over many items, on local processes or on a Ray cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from openwam.errors import ConfigError
from openwam.executors.base import Executor, Failure, InProcess
from openwam.executors.local import LocalProcesses
from openwam.extras import import_extra

__all__ = ["Executor", "Failure", "InProcess", "LocalProcesses", "open_executor"]


@contextmanager
def open_executor(
    name: str | None = None, workers: int | None = None, ray_address: str | None = None
) -> Iterator[Executor]:
    """The executor that the command line's options describe.

    Args:
        name: "local" or "ray". By default "ray" if there is an address, else "local".
        workers: How many items run at once: by default one for each core; 0 for this process.
        ray_address: A running cluster. Without it, Ray is started on this machine.
    """
    name = name or ("ray" if ray_address else "local")
    if name not in ("local", "ray"):
        raise ConfigError(f"The executor is local or ray, not {name!r}.")
    if name == "local":
        if ray_address:
            raise ConfigError("--ray-address needs --executor ray, not local.")
        yield InProcess() if workers == 0 else LocalProcesses(workers)
        return
    if workers == 0:
        raise ConfigError("--workers 0 means this process alone, so it cannot go with Ray.")
    ray_address = ray_address or os.environ.get("RAY_ADDRESS")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not ray_address:  # Despite its name, this keeps a Ray of our own on loopback on any system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import_extra("ray", "ray")
    from openwam.executors.ray_cluster import connected

    with connected(ray_address, workers) as cluster:
        yield cluster
