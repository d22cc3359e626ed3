"""Local processes, and a real Ray cluster of two nodes on loopback."""

import io
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
from conversions import FPS, calls, contents, read, recordings
from recordings import record

from openwam import DatasetError
from openwam.cli import app
from openwam.convert.episode import Output
from openwam.convert.lerobot_writer import convert
from openwam.errors import DataError
from openwam.executors import Failure, open_executor
from openwam.executors.base import WORKER_DIED

cluster = None  # In the driver's process.
needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
new_process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))


def behave(folder, item):
    with (folder / "log").open("a") as log:
        log.write(f"{item}\n")
    if item == 0:
        time.sleep(0.2)
    if item == 1:
        raise DataError("It is damaged.")
    if item == 2:
        raise KeyError("rgb")
    if item == 3 or (item == 4 and calls(folder).count(4) == 1):
        os.kill(os.getpid(), signal.SIGKILL)
    return item * 10


def behaviours(folder, *where):
    with open_executor(*where) as executor:
        return list(executor.map(partial(behave, folder), range(40)))


def assert_behaviours(results, folder):
    failures = [Failure("It is damaged."), Failure("KeyError: 'rgb'"), WORKER_DIED]
    assert results == [0, *failures, *range(40, 400, 10)]
    assert calls(folder) == sorted([*range(40), 3, 3, 4])


def converted(folder, name, *where):
    with open_executor(*where) as executor:
        convert(folder / name, recordings(6), partial(read, folder), Output(FPS), executor)
    return contents(folder / name)


def command(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        app(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


def test_local_results_come_in_order_whatever_befalls_other_items(tmp_path):
    before = multiprocessing.active_children()
    assert_behaviours(behaviours(tmp_path, "local", 2), tmp_path)
    assert multiprocessing.active_children() == before


def test_local_processes_write_the_same_bytes_when_one_is_killed(tmp_path):
    expected = converted(tmp_path, "alone", "local", 0)
    (tmp_path / "2.kill").touch()
    assert converted(tmp_path, "pool", "local", 3) == expected
    assert calls(tmp_path).count(2) == 3


@pytest.mark.parametrize(
    ("where", "message"),
    [(["dask"], "local or ray"), (["local", 1, "auto"], "needs --executor"), (["ray", 0], "alone")],
)
def test_options_that_contradict_each_other(where, message):
    with pytest.raises(DatasetError, match=message), open_executor(*where):
        pass


def keep_ray_on_loopback(home, paths):
    # Even with reporting off, a head asks cloud metadata addresses who it runs on unless it has
    # this file, and posts one report unless the URL is unusable.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="nowhere",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        PYTHONPATH=os.pathsep.join(paths),
    )


def start_cluster(home, paths):
    keep_ray_on_loopback(home, paths)
    from ray.cluster_utils import Cluster

    global cluster
    cluster = Cluster()
    cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
    cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
    return cluster.address


def stop_cluster():
    cluster.shutdown()


@pytest.fixture(scope="module")
def on_ray():
    """The cluster's address, and a way to call a function in a process that may connect to it.

    Ray's threads stay out of this process, which other tests fork.
    """
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    home = Path(tempfile.mkdtemp())  # pytest's folders are too long for Ray's sockets.
    with new_process() as driver:
        address = driver.submit(start_cluster, home, sys.path).result()
        yield address, lambda *call: driver.submit(*call).result()
        driver.submit(stop_cluster).result()
    shutil.rmtree(home)


def node_once_both_are_busy(folder, item):
    import ray

    (folder / str(item)).touch()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.02)
    return ray.get_runtime_context().get_node_id()


def nodes_used(folder, address):
    with open_executor("ray", 2, address) as executor:
        return set(executor.map(partial(node_once_both_are_busy, folder), range(4)))


def test_ray_uses_both_nodes(on_ray, tmp_path):
    address, call = on_ray
    assert len(call(nodes_used, tmp_path, address)) == 2


def test_ray_results_come_in_order_whatever_befalls_other_items(on_ray, tmp_path):
    address, call = on_ray
    assert_behaviours(call(behaviours, tmp_path, "ray", None, address), tmp_path)


def test_ray_writes_the_same_bytes_as_local_when_a_worker_is_killed(on_ray, tmp_path):
    address, call = on_ray
    expected = converted(tmp_path, "local", "local", 2)
    (tmp_path / "2.kill").touch()
    assert call(converted, tmp_path, "ray", "ray", None, address) == expected
    assert calls(tmp_path).count(2) == 3


def ray_of_our_own(home, paths):
    keep_ray_on_loopback(home, paths)
    del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    with open_executor("ray") as executor:
        import ray

        return list(executor.map(abs, [-1, -2])), [n["NodeManagerAddress"] for n in ray.nodes()]


@needs_ray
def test_a_ray_of_our_own_is_on_loopback_and_has_no_reporting_process():
    with tempfile.TemporaryDirectory() as home, new_process() as driver:
        results, addresses = driver.submit(ray_of_our_own, Path(home), sys.path).result()
        logs = {path.name for path in Path(home).glob("ray/session_2*/logs/*")}
    assert results == [1, 2] and addresses in (["127.0.0.1"], ["::1"])
    assert "raylet.out" in logs and "dashboard.log" not in logs


def commands(folder, address):
    import ray

    os.chdir(folder)
    with open_executor("ray", None, address):  # One connection keeps the workers alive.
        outputs = run_commands("ray", "--ray-address", address)
        assert ray.is_initialized()
    return outputs


def run_commands(name, *where):
    source = ("lerobot", "dataset_dir=source", "height=64", "width=96")
    command("convert", "lerobot", "source", f"{name}/dataset", *where)
    command("prepare", *source, "normalize_mode=null", f"frame_cache_dir={name}/frames", *where)
    table = command("stats", *source, f"normalization_stats_path={name}/stats.npy", *where)
    os.remove("source/meta/normalization_stats.npy")
    return table.splitlines()[:-1], contents(Path(name))


def test_the_commands_give_the_same_files_on_ray(on_ray, tmp_path, monkeypatch):
    address, call = on_ray
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "source", version="v2.1", codec="h264-bframes")
    table, files = call(commands, tmp_path, address)
    assert {name.split("/")[0] for name in files} == {"dataset", "frames", "stats.npy"}
    assert (table, files) == run_commands("local", "--workers", "2")
