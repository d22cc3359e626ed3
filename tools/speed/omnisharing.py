"""`openwam convert omnisharing` beside lerobot's `add_frame`, and `type: omnisharing`.

The files have the real layout, sizes and bit rates, and show real footage.
"""

import argparse
import io
import itertools
import shutil
import sys
import time
from fractions import Fraction
from functools import cache, partial
from pathlib import Path

import av
import h5py
import numpy as np
from conversion import CONVERT, add_frame_contenders, add_turn_options, lerobot_writer, take_turns

HERE = Path(__file__).absolute().parent
SIZES = {"RGBD": (720, 1280), "RGB": (1200, 1920)}
ROWS, REPEATS = 207, 10  # A long episode repeats a short one's video.
RGB_NUMBERS = (0, 1, 2, 3, 4, 6, 8, 9, 10, 11, 12)
# Each job: its cameras, our options, and lerobot's encoder. A copy meets lerobot's default, AV1.
H264 = {"vcodec": "h264", "crf": 18, "preset": "veryfast"}
X265 = {"x265-params": "open-gop=0:psy-rd=0"}  # Those of ours that change the pictures.
HEVC = {"vcodec": "hevc", "crf": 18, "preset": "ultrafast", "extra_options": X265}
JOBS = {
    "copy": (["RGBD_0"], [], {}),
    "copy-two": (["RGBD_0", "RGB_Camera0"], [], {}),
    "copy-h264": (["RGBD_0"], [], H264),
    "h264": (["RGBD_0"], ["--codec=h264"], H264),
    "hevc": (["RGBD_0"], ["--no-copy"], HEVC),
    "hevc-veryfast": (["RGBD_0"], ["--preset=veryfast"], HEVC | {"preset": "veryfast"}),
    "av1": (["RGBD_0"], ["--codec=av1"], {}),
    "h264-small": (["RGB_Camera0"], ["--codec=h264", "--height=400"], H264),
}


@cache
def stream(footage: Path, work: Path, kind: str, count: int) -> np.ndarray:
    from omnisharing_files import encoded
    from workloads import _looped

    path = work / f"{kind}-{count}.bin"
    if not path.exists():
        pictures = itertools.islice(_looped(sorted(footage.rglob("*.mp4")), 0, SIZES[kind]), count)
        settings = "pools=2:keyint=30:bframes=0:open-gop=0:bitrate=3000"
        encoded(pictures, settings, is_raw=kind == "RGB").tofile(path)
    return np.fromfile(path, np.uint8)


def repeated(data: np.ndarray, kind: str) -> np.ndarray:
    if kind == "RGB":
        return np.tile(data, REPEATS)
    output = io.BytesIO()
    with av.open(io.BytesIO(data.tobytes())) as source, av.open(output, "w", "matroska") as target:
        track = target.add_stream_from_template(source.streams.video[0], opaque=True)
        packets = [bytes(packet) for packet in source.demux(video=0) if packet.size]
        for step, packet in enumerate(map(av.Packet, packets * REPEATS)):
            packet.stream, packet.time_base = track, Fraction(1, 25)
            packet.pts = packet.dts = step
            target.mux(packet)
    return np.frombuffer(output.getvalue(), np.uint8)


def write(footage: Path, work: Path, folder: Path, episodes: int, rows: int) -> None:
    """Long episodes have all 20 streams, and their depth maps."""
    sys.path.append(str(HERE.parents[1] / "tests"))
    from omnisharing_files import Cam, write_episode

    is_long, early = rows > ROWS, Cam(start_ms=-344, extra_frames=14 * rows // ROWS)
    cameras = {f"RGB_Camera{n}": early for n in RGB_NUMBERS[: None if is_long else 2]}
    eyes = itertools.product(range(3), ("", "_left", "_right")) if is_long else [(0, "")]
    cameras |= {f"RGBD_{number}{eye}": Cam() for number, eye in eyes}

    def video(tag: int, camera: str, count: int, parameters: str) -> np.ndarray:
        kind = camera.split("_")[0]
        data = stream(footage, work, kind, count * ROWS // rows)
        return repeated(data, kind) if is_long else data

    for tag in range(episodes):
        name = f"episode_{tag}_120000_115_110092_dh13.hdf5"
        path = write_episode(
            folder, "dh13", tag, rows, name=name, cameras=cameras, video=video
        ).path
        with h5py.File(path, "a") as file:
            camera = file["dataset/observation/image/RGBD_0"]
            del camera["aligned_depth"]
            if is_long:
                depth = camera.create_dataset("aligned_depth", (rows, *SIZES["RGBD"]), np.uint16)
                for row in range(rows):
                    depth[row] = np.full(SIZES["RGBD"], 500 + row, np.uint16)


def nearest_frames(seen: h5py.Group, camera: str, size: tuple[int, int]):
    group = seen[f"image/{camera}"]
    gaps = np.abs(group["timestamp"][:] - seen["aligned_timestamp"][:][:, None])
    uses = np.bincount(gaps.argmin(axis=1))
    with av.open(io.BytesIO(group.get("color", group)["data"][:].tobytes())) as container:
        container.streams.video[0].thread_type = "AUTO"
        for count, frame in zip(uses, container.decode(video=0), strict=False):
            for _ in range(count):
                yield frame.to_ndarray(height=size[0], width=size[1], format="rgb24")


def add_frames(source: Path, target: Path, job: str, streams: bool) -> None:
    cameras, options, encoder = JOBS[job]
    sizes = {
        n: (400, 640) if "--height=400" in options else SIZES[n.split("_")[0]] for n in cameras
    }
    widths = {"observation.state": 48, "action": 48, "left": 3750, "right": 3750}
    features = {n: {"dtype": "float32", "shape": (w,), "names": None} for n, w in widths.items()}
    axes = ["height", "width", "channels"]
    features |= {n: {"dtype": "video", "shape": (*s, 3), "names": axes} for n, s in sizes.items()}
    dataset = lerobot_writer(target, 30, features, encoder, ROWS if streams else None)
    parts = [f"{side}hand/{p}/data" for side in ("left", "right") for p in ("handpose", "joints")]
    for path in sorted(source.rglob("*.hdf5")):
        with h5py.File(path) as file:
            seen, actions = file["dataset/observation"], file["dataset/action"]
            columns = {side: seen[f"{side}hand/tactile/data"][:] for side in ("left", "right")}
            for name, group in (("observation.state", seen), ("action", actions)):
                columns[name] = np.hstack([group[part][:] for part in parts])
            columns |= {name: nearest_frames(seen, name, sizes[name]) for name in cameras}
            task = {"task": seen["audio"].attrs["txt"]}
            for row in zip(*columns.values(), strict=True):
                dataset.add_frame(dict(zip(columns, row, strict=True)) | task)
        dataset.save_episode()
    dataset.finalize()


def train(source: Path) -> None:
    from openwam.dataloader import build_dataloader, build_dataset

    three = {"multiview": True, "camera_layout": ["RGBD_0", "RGB_Camera0", "RGB_Camera1"]}
    cases = {"RGBD_0": {}, "RGBD_0, tactile": {"tactile": True}, "three cameras": three}
    for case, settings in cases.items():
        config = {"type": "omnisharing", "dataset_dir": source, "unify_action": True} | settings
        dataset, rates = build_dataset(config), []
        loader = build_dataloader(dataset, batch_size=4, num_workers=2, output="uint8")
        for _ in range(2):
            began = time.perf_counter()
            rates.append(sum(len(b["video"]) for b in loader) / (time.perf_counter() - began))
        print(f"{case}: {rates[0]:.0f} samples/s in the first epoch, then {rates[1]:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with .mp4 files of real footage")
    parser.add_argument("work", type=Path, help="where the files are written and kept")
    parser.add_argument("job", choices=[*JOBS, "memory", "train"])
    parser.add_argument("episodes", type=int)
    add_turn_options(parser)
    arguments = parser.parse_args()
    job, work = arguments.job, arguments.work.absolute()
    rows = ROWS * REPEATS if job == "memory" else ROWS
    source, out = work / f"{arguments.episodes}x{rows}", work / "out"
    if not source.exists():
        work.mkdir(parents=True, exist_ok=True)
        write(arguments.footage, work, source, arguments.episodes, rows)
    ours = [*CONVERT, "omnisharing", source, out]
    if job == "train":
        return train(source)
    if job == "memory":
        contenders = {
            "14 cameras copied": ours,
            "1920x1200 re-encoded": [
                *ours,
                "--camera=RGB_Camera0",
                "--codec=h264",
                "--preset=ultrafast",
            ],
        }
    else:
        cameras, options, _ = JOBS[job]
        contenders = {"openwam": [*ours, "--camera", ",".join(cameras), *options]}
        contenders |= add_frame_contenders("omnisharing", job, source, out)
    take_turns(contenders, partial(shutil.rmtree, out, ignore_errors=True), arguments)


if __name__ == "__main__":
    main()
