"""What the policy server adds to a control step, and its memory under clients that drop and reset.

The server is `openwam serve` in a process of its own, with a policy that does no work.
"""

import argparse
import base64
import io
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import psutil
from PIL import Image
from websockets.sync.client import connect

from openwam.benchmarks.robodojo import OpenWAMRoboDojoPolicy
from openwam.benchmarks.utils import WSPolicyClient, build_payload, encode_numpy_b64
from openwam.convert.lerobot_writer import Episode, write_lerobot
from openwam.dataloader.transforms.multiview import assemble_multiview_layout
from openwam.deploy import save_bundle

CAMERAS = ("cam_head", "cam_left_wrist", "cam_right_wrist")
CHUNK = 32
POSES = np.tile([0.3, 0, 0.2, 1, 0, 0, 0, 1], 2)


def idle_policy(bundle: object) -> Callable:
    return lambda observation: observation["proprio"].expand(CHUNK, -1)


def telling_policy(bundle: object) -> Callable:
    """Each action holds the observation's first state number, and the step that it is for."""

    def policy(observation: dict) -> np.ndarray:
        time.sleep(0.005)
        actions = np.zeros((CHUNK, 80))
        actions[:, 0] = observation["proprio"][0, 0].item()
        actions[:, 1] = observation["step"] + np.arange(CHUNK)
        return actions

    return policy


def three_pictures(footage: Path) -> list[np.ndarray]:
    pictures = []
    for path in sorted(footage.rglob("*.mp4")):
        with av.open(path) as video:
            frame = next(video.decode(video=0))
        if (frame.width, frame.height) == (640, 480):
            pictures.append(frame.to_ndarray(format="rgb24"))
    return pictures[:: len(pictures) // 3][:3]


def write_bundle(folder: Path, **settings: object) -> None:
    """RoboDojo's usual settings: three cameras on 384x320, and 20 numbers in the 80 slots."""
    rows = np.random.default_rng(0).uniform(-1, 1, (40, 20)).astype(np.float32)
    names = ("cam_high", *CAMERAS[1:])
    videos = {f"observation.images.{name}": np.zeros((40, 64, 64, 3), np.uint8) for name in names}
    episode = Episode("task", {"action": rows, "observation.state": rows}, videos)
    write_lerobot(folder / "data", [episode], 25)
    config = {"type": "robodojo", "dataset_dir": folder / "data", "multiview": True}
    save_bundle(config | {"unify_action": True, **settings}, folder)


@contextmanager
def serving(folder: Path, policy: str, *options: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "openwam", "serve", str(folder), "--port", "0", *options]
    command += ["--policy", f"{Path(__file__).stem}:{policy}"]
    with subprocess.Popen(
        command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = next(line for line in process.stdout if "ws://" in line).split()[-1]
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()


def report(label: str, step: Callable[[], object], chunks: int) -> None:
    seconds = []
    for _ in range((chunks + 1) * CHUNK):
        began = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - began)
    times = 1000 * np.reshape(seconds, (-1, CHUNK))[1:]
    buffered, decoding = np.median(times[:, 1:]), np.median(times[:, 0])
    print(f"{label:48}{buffered:9.2f}{decoding:9.2f}{decoding / buffered:7.1f}{times.mean():8.2f}")


def time_steps(folder: Path, pictures: list[np.ndarray], chunks: int) -> None:
    payload = build_payload(*map(encode_numpy_b64, pictures), "task", np.zeros(20))
    text, images = json.dumps(payload), dict(zip(CAMERAS, pictures, strict=True))
    print(f"One message is {len(text) / 1e6:.2f} MB. Milliseconds for a round trip:")
    print(f"{'':48}{'buffered':>9}{'decoding':>9}{'ratio':>7}{'mean':>8}")
    with serving(folder, "idle_policy") as (url, _):
        with connect(url, proxy=None, compression=None) as bare:
            report("bare websockets, message ready", lambda: bare.send(text) or bare.recv(), chunks)
        with WSPolicyClient(url) as client:
            report("WSPolicyClient, PNGs ready", lambda: client.predict(payload), chunks)

            def from_arrays() -> None:
                client.predict(build_payload(*map(encode_numpy_b64, pictures), "", np.zeros(20)))

            report("WSPolicyClient, from arrays", from_arrays, max(1, chunks // 8))
        with OpenWAMRoboDojoPolicy(port=int(url.rpartition(":")[2])) as adapter:
            report("adapter, from arrays", lambda: adapter.act(images, POSES, "task"), chunks)

    def decode_plainly() -> None:
        files = {k: io.BytesIO(base64.b64decode(v)) for k, v in json.loads(text)["images"].items()}
        assemble_multiview_layout({k: Image.open(v) for k, v in files.items()}, [*files], 384, 320)

    report("json, base64 and Pillow each step, no socket", decode_plainly, max(1, chunks // 8))


def stress(folder: Path, pictures: list[np.ndarray], mode: str, seconds: float) -> None:
    images = json.dumps(build_payload(*map(encode_numpy_b64, pictures))["images"])
    episodes, deadline = itertools.count(1), 0.0

    def evaluate(seed: int) -> np.ndarray:
        rng, counts = random.Random(seed), np.zeros(4, int)  # Actions, wrong ones, resets, drops.
        while time.monotonic() < deadline:
            with connect(url, proxy=None, compression=None, open_timeout=60) as socket:
                for ending in ["reset"] * rng.randint(0, 2) + ["drop"]:
                    state = [next(episodes), *[0] * 19]
                    message = f'{{"images": {images}, "state": {state}}}'
                    # The last of these steps begins an inference.
                    for step in range(steps := rng.choice([1, 4 if mode == "async" else 5])):
                        socket.send(message)
                        if step == steps - 1 and ending == "drop":
                            break
                        if step == steps - 1:
                            socket.send('{"type": "reset"}')
                        counts[:2] += 1, json.loads(socket.recv())["action"][:2] != [state[0], step]
                    else:
                        assert json.loads(socket.recv()) == {"type": "reset_ack"}
                        counts[2] += 1
                socket.close_socket()
                counts[3] += 1
        return counts

    options = ("--inference-mode", mode, "--inference-horizon", "4")
    with (
        serving(folder, "telling_policy", *options) as (url, server),
        ThreadPoolExecutor(32) as pool,
    ):
        deadline, megabytes = time.monotonic() + seconds, [server.memory_info().rss / 1e6]
        results = pool.map(evaluate, range(32))
        while time.monotonic() < deadline:
            time.sleep(0.1)
            megabytes.append(server.memory_info().rss / 1e6)
        actions, wrong, resets, drops = sum(results)
    print(f"{mode}: {actions} actions, {wrong} wrong, {resets} resets, {drops} drops")
    sixths = [round(statistics.median(part)) for part in np.array_split(megabytes, 6)]
    print(f"  Resident MB: {megabytes[0]:.0f} idle, then {sixths} in each sixth of the run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of 640x480 footage")
    parser.add_argument("--chunks", type=int, default=24, help="of 32 steps, for each timing")
    parser.add_argument("--stress", choices=["sync", "async"], help="run 32 clients, not timings")
    parser.add_argument("--seconds", type=float, default=60, help="the length of --stress")
    arguments = parser.parse_args()
    pictures = three_pictures(arguments.footage)
    with tempfile.TemporaryDirectory() as name:
        if arguments.stress:
            write_bundle(Path(name), normalize_mode=None)
            stress(Path(name), pictures, arguments.stress, arguments.seconds)
        else:
            write_bundle(Path(name))
            time_steps(Path(name), pictures, arguments.chunks)


if __name__ == "__main__":
    main()
