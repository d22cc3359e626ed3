"""OmniSharing files, built to the real layout or the documented one.

Each picture carries its episode, camera and frame number, so a test can tell which frame it got.
"""

import json
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import av
import h5py
import numpy as np
from scipy.spatial.transform import Rotation
from videos import encode, number_in, picture, x265

TASK = "拿起桌上的杯子，放到托盘里"  # noqa: RUF001
EPOCH_MS = 1_765_459_895_000
DATA_ID = "gARdlC4="
GLOVE_PADS = {"palm_sensor1": 219, "J32L": 219, "J42L": 282, "M6L": 378}
GLOVE_PADS |= {f + n: w for f in "SZW" for n, w in (("22L", 195), ("32L", 105), ("6L", 318))}
GLOVE_PADS |= {"X22L": 195, "X6L": 318}
INTRINSICS = np.array([[80, 0, 47.5], [0, 82, 31.5], [0, 0, 1]], np.float32)


@dataclass(frozen=True)
class Cam:
    """A stream: when it starts beside the rows, how fast it runs, how it is coded."""

    start_ms: float = 0
    period_ms: float = 100 / 3
    extra_frames: int = 0
    parameters: str = "keyint=8:bframes=0:open-gop=0"


B_FRAMES = "keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop=1"
CAMERAS = {
    "RGBD_0": Cam(),
    "RGBD_0_left": Cam(start_ms=-70, extra_frames=3),
    "RGB_Camera0": Cam(start_ms=-344, extra_frames=14, parameters=B_FRAMES),  # Row 0 is frame 10.
    "RGB_Camera4": Cam(start_ms=-130, period_ms=31, extra_frames=12),  # Frames are skipped.
    "RGB_Camera10": Cam(start_ms=-20, period_ms=37, parameters=B_FRAMES),  # Frames repeat.
}


def joint_names(model, side):
    if model == "glove":
        fingers = "MXSZW" if side == "left" else "MSZWX"
        return [f"J{n}J" for n in range(1, 5)] + [f"{f}{n}J" for f in fingers for n in range(1, 6)]
    if model == "mano":
        return [f"joint{n}" for n in range(20)]
    return [f"{side}_{f}_joint_{n}" for f in ("index", "middle", "ring", "thumb") for n in range(4)]


def pads(model, side):
    if model == "glove":
        return GLOVE_PADS
    return {f"{side}_tactile_link_{n}": 390 if n < 8 else 210 for n in range(11)}


def stamp(tag, camera, frame):
    return tag << 16 | [*CAMERAS, camera].index(camera) << 12 | frame


@dataclass
class Written:
    """What went into a file."""

    path: Path
    tag: int
    clock: np.ndarray
    camera_clocks: dict = field(default_factory=dict)
    joints: dict = field(default_factory=dict)  # Side -> name -> [rows]
    poses: dict = field(default_factory=dict)
    tactile: dict = field(default_factory=dict)  # Side -> pad -> [rows, width]
    objects: list = field(default_factory=list)

    def stamps(self, camera, clock=None):
        """What each row's picture should carry, by brute force."""
        clock = self.clock if clock is None else clock
        nearest = np.abs(self.camera_clocks[camera] - clock[:, None]).argmin(axis=1)
        return [stamp(self.tag, camera, frame) for frame in nearest.tolist()]


def stamps_in(images):
    return [number_in(image) for image in images]


@cache
def payload(tag, camera, count, parameters):
    """Matroska that claims 25 fps, or raw H.265 with 3-byte start codes."""
    pictures = (picture(stamp(tag, camera, frame)) for frame in range(count))
    return encoded(pictures, parameters, is_raw=camera.startswith("RGB_"))


def encoded(pictures, parameters, is_raw, **options):
    with tempfile.TemporaryDirectory() as folder:
        container = "hevc" if is_raw else "matroska"
        path = Path(folder) / "clip"
        data = encode(path, pictures, x265(parameters), 25, container=container, **options)
        data = data.read_bytes()
    return np.frombuffer(data.replace(b"\0\0\0\1", b"\0\0\1") if is_raw else data, np.uint8)


def depth_map(row):
    return np.full((64, 96), 500 + 100 * row % 3500, np.uint16)


def write_episode(
    folder,
    model="glove",
    tag=1,
    rows=24,
    *,
    name=None,
    layout="real",
    cameras=CAMERAS,
    objects=0,
    unit=1,
    task=TASK,
    video=payload,
    **storage,
):
    """`model` "raw" is DF-1. `unit` is clock ticks in a millisecond; `storage` goes to h5py."""
    suffix = "" if model == "raw" else f"_{model}"
    path = Path(folder) / (name or f"episode_{tag}_2131{tag:02d}_115_110092{suffix}.hdf5")
    path.parent.mkdir(parents=True, exist_ok=True)
    rng, is_real = np.random.default_rng(tag), layout == "real"
    has_clocks = is_real or model == "raw"
    written = Written(path, tag, _clock(Cam(), rows))
    with h5py.File(path, "w") as file:
        root = file.create_group("dataset")
        root.attrs.update(generated_time="2025-12-11-21:31:35", data_id=DATA_ID)
        seen = root.create_group("observation")
        seen["audio"] = rng.uniform(-1, 1, (800, 1))
        seen["audio"].attrs.update(
            samplerate=8000, txt=task if is_real else np.bytes_(task.encode())
        )
        if is_real:
            root.create_group("meta").attrs.update(
                {"vendor": "paxini", "任务物品": ["杯子", "托盘"]}
            )
        for camera, cam in cameras.items():
            cam = cam if has_clocks else Cam(parameters=cam.parameters)
            clock = written.camera_clocks[camera] = _clock(cam, rows + cam.extra_frames)
            data = video(tag, camera, len(clock), cam.parameters)
            ticks = clock * unit if has_clocks else None
            _write_camera(seen, camera, data, ticks, model, is_real, storage)
        if model == "raw":
            _write_raw(seen, rng, rows, is_real)
            return written
        if is_real:
            seen["aligned_timestamp"] = written.clock * unit
            seen["image"].attrs["checked_cam_name"] = "Camera4"
            seen["image/RGBD_0/aligned_depth"] = np.stack([depth_map(row) for row in range(rows)])
        for side in ("left", "right"):
            _write_hand(root, side, model, rng, written)
        for number in range(1, objects + 1):
            written.objects.append(rng.normal(size=(rows, 17)).astype(np.float32))
            seen[f"obj{number}/data"] = written.objects[-1]
            holder = seen[f"obj{number}/data" if is_real else f"obj{number}"]
            holder.attrs.update(obj_name=f"物品{number}", obj_id=number)
    return written


def _clock(cam, count):
    return EPOCH_MS + np.round(cam.start_ms + cam.period_ms * np.arange(count)).astype(np.int64)


def _write_camera(seen, camera, data, ticks, model, is_real, storage):
    kind, number, *eye = camera.split("_")
    name = f"{kind}_{number}"
    if kind == "RGBD" and model == "raw" and not is_real:
        name = f"RGBD_Camera{number}"
    outer = group = seen.require_group(f"image/{name}")
    if kind == "RGBD" and (is_real or model == "raw" or eye):
        group = outer.create_group(eye[0] if eye else "color")
    group.create_dataset("data", data=data, **storage)
    group["intrinsics"] = INTRINSICS
    sized = group["intrinsics"] if is_real or kind == "RGB" else group
    sized.attrs.update(width=96, height=64, distortion="[0.1, -0.2, 0.0, 0.0, 1e-3]")
    if ticks is not None:
        outer[f"{eye[0]}_timestamp" if eye else "timestamp"] = ticks
    if not eye:
        holder = outer if model == "raw" else group
        holder["extrinsics"] = 2 * np.eye(4)
        holder["extrinsics"].attrs.update(calib_date="2025-12-01", relative_to_who="RGB_Camera6")
        if kind == "RGBD":
            inner = json.dumps({"left_to_color": np.eye(4).tolist()}).encode()
            outer["inner_extrinsic" if is_real else "inner_extrinsics"] = np.array([inner])


def _write_raw(seen, rng, rows, is_real):
    for side in ("left", "right"):
        hand = seen.create_group(f"state/{side}hand" if is_real else f"state/{side}_hand")
        hand["encoder/data"] = rng.normal(size=(3 * rows, 29))
        hand["encoder/timestamp"] = _clock(Cam(period_ms=11), 3 * rows)
        hand["tactile/data"] = rng.integers(0, 256, 999, np.uint8)
        hand["tactile/timestamp"] = _clock(Cam(period_ms=20), rows)
    seen["image/rgbd_rgb_extrinsic"] = np.array([b'{"RGBD_0": [1, 2]}'])
    frames = [av.VideoFrame(96, 64, "gray12le") for _ in range(rows)]
    for row, frame in enumerate(frames):
        level = depth_map(row)[0, :1].astype("<u2").tobytes()
        frame.planes[0].update(level * (frame.planes[0].buffer_size // 2))
    camera = "RGBD_0" if is_real else "RGBD_Camera0"
    seen[f"image/{camera}/depth/data"] = encoded(frames, "lossless=1", False, pix_fmt="gray12le")


def _write_hand(root, side, model, rng, written):
    rows, names, widths = len(written.clock), joint_names(model, side), pads(model, side)
    joints = rng.normal(size=(rows, len(names) + (model == "dh13"))).astype(np.float32)
    turns = Rotation.random(rows, rng).as_quat(scalar_first=True)
    pose = np.hstack([rng.normal(size=(rows, 3)), turns]).astype(np.float32)
    touch = rng.normal(size=(rows, sum(widths.values()))).astype(np.float32)
    written.joints[side] = dict(zip([*names, "joint_16"], joints.T, strict=False))
    written.poses[side] = pose
    ends = np.cumsum(list(widths.values()))[:-1]
    written.tactile[side] = dict(zip(widths, np.split(touch, ends, axis=1), strict=True))
    described = {"glove": "exoskeleton_hand", "dh13": "dexh13", "dh5": "dexh5"}.get(model, model)
    following = np.minimum(np.arange(rows) + 1, rows - 1)
    for part, steps in (("observation", slice(None)), ("action", following)):
        hand = root.require_group(f"{part}/{side}hand")
        hand.attrs["description"] = f"{described}_{side}_2_0_description"
        hand["joints/data"], hand["handpose/data"] = joints[steps], pose[steps]
        hand["joints/data"].attrs["joint_names"] = names
        hand["handpose"].attrs.update(order="[x, y, z, qw, qx, qy, qz]", source_camera="RGBD_0")
    tactile = root.create_dataset(f"observation/{side}hand/tactile/data", data=touch)
    tactile.attrs["sensor_names"] = np.array(list(widths), "S")
    tactile.attrs["sensor_lengths"] = list(widths.values())


def rewrite(path, name, values=None, **attributes):
    """Replace a dataset under /dataset, keeping its attributes; with no values, delete it."""
    with h5py.File(path, "a") as file:
        kept = dict(file["dataset"][name].attrs)
        del file["dataset"][name]
        if values is not None:
            file["dataset"][name] = values
            if isinstance(values, np.ndarray):
                file["dataset"][name].attrs.update(kept | attributes)


def reverse_columns(written, side="left"):
    """Store one hand's joints and pads in the opposite order."""
    joints, tactile = (
        dict(reversed(part[side].items())) for part in (written.joints, written.tactile)
    )
    values = np.stack(list(joints.values()), axis=1)
    following = np.vstack([values[1:], values[-1:]])
    for part, rows in (("observation", values), ("action", following)):
        rewrite(written.path, f"{part}/{side}hand/joints/data", rows, joint_names=list(joints))
    rewrite(
        written.path,
        f"observation/{side}hand/tactile/data",
        np.hstack(list(tactile.values())),
        sensor_names=list(tactile),
        sensor_lengths=[pad.shape[1] for pad in tactile.values()],
    )
