"""`openwam convert` beside lerobot's own script and its `add_frame`. Each run is a new process."""

import argparse
import json
import os
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from whole_runs import OPENWAM, compare

CAMERAS, STEPS, SIZE = ("head_camera", "left_camera", "right_camera"), 200, (240, 320)
CONVERT = [*OPENWAM, "convert"]


def repeated_v21(source: Path, target: Path, episodes: int) -> None:
    """The episodes of a v2.1 dataset, over and over."""
    shutil.copytree(source / "meta", target / "meta", copy_function=shutil.copyfile)
    os.chmod(target / "meta", 0o755)
    info = json.loads((source / "meta/info.json").read_text())
    videos = [name for name, feature in info["features"].items() if feature["dtype"] == "video"]
    for name in ("episodes", "episodes_stats"):
        lines = (source / f"meta/{name}.jsonl").read_text().splitlines()
        records = (
            json.loads(lines[n % len(lines)]) | {"episode_index": n} for n in range(episodes)
        )
        (target / f"meta/{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))

    def path(root: Path, template: str, number: int, camera: str = "") -> Path:
        fields = {"episode_chunk": number // 1000, "episode_index": number, "video_key": camera}
        return root / info[template].format(**fields)

    first_row = 0
    for number in range(episodes):
        for template, camera in [("data_path", ""), *(("video_path", name) for name in videos)]:
            path(target, template, number, camera).parent.mkdir(parents=True, exist_ok=True)
        for camera in videos:
            old = path(source, "video_path", number % len(lines), camera)
            shutil.copyfile(old, path(target, "video_path", number, camera))
        table = pq.read_table(path(source, "data_path", number % len(lines)))
        index = first_row + np.arange(len(table))
        for name, values in (("episode_index", np.full_like(index, number)), ("index", index)):
            table = table.set_column(table.column_names.index(name), name, pa.array(values))
        pq.write_table(table, path(target, "data_path", number))
        first_row += len(table)
    info |= {"total_episodes": episodes, "total_frames": first_row}
    (target / "meta/info.json").write_text(
        json.dumps(info | {"splits": {"train": f"0:{episodes}"}})
    )


def robotwin_folder(footage: Path, target: Path, episodes: int) -> None:
    frames = []
    for path in sorted(footage.rglob("*.mp4")):
        with av.open(str(path)) as video:
            pictures = (f.to_ndarray(format="rgb24") for f in video.decode(video=0))
            frames += [
                cv2.imencode(".jpg", cv2.resize(p, SIZE[::-1]))[1].tobytes() for p in pictures
            ]
    jpegs, folder = cycle(frames), target / "task/aloha-agilex_clean_50"
    for name in ("data", "instructions"):
        (folder / name).mkdir(parents=True)
    for number in range(episodes):
        (folder / f"instructions/episode{number}.json").write_text('{"seen": ["Lift the pot."]}')
        with h5py.File(folder / f"data/episode{number}.hdf5", "w") as file:
            file["joint_action/vector"] = np.random.default_rng(number).normal(size=(STEPS, 14))
            for camera in CAMERAS:
                file[f"observation/{camera}/rgb"] = np.array(list(islice(jpegs, STEPS)))


def lerobot_writer(target: Path, fps: int, features: dict, encoder: dict, queue: int | None):
    """`queue` turns streaming on. A full queue drops frames, so it needs room for an episode."""
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    how = {"streaming_encoding": True, "encoder_queue_maxsize": queue}
    return LeRobotDataset.create(
        "speed/conversion",
        fps,
        features,
        root=target,
        rgb_encoder=RGBEncoderConfig(**encoder),
        **(how if queue else {"image_writer_threads": 4}),
    )


def add_frame_contenders(module: str, job: str, source: Path, target: Path) -> dict[str, list]:
    """Commands that call the module's `add_frames`."""
    setup = f"import sys; sys.path.append({str(Path(__file__).absolute().parent)!r})"
    call = f"{setup}; from {module} import *; add_frames(*map(Path, sys.argv[1:]), {job!r}"
    return {
        name: [sys.executable, "-c", f"{call}, {streams})", source, target]
        for name, streams in (("add_frame, streaming", True), ("add_frame", False))
    }


def add_turn_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", type=int, nargs="+", help="some of the contenders, by number")
    parser.add_argument("--rounds", type=int, default=3)


def take_turns(contenders: dict[str, list], reset, arguments: argparse.Namespace) -> None:
    names = [list(contenders)[number] for number in arguments.only or range(len(contenders))]
    compare({name: contenders[name] for name in names}, reset, arguments.rounds)


def add_frames(source: Path, target: Path, codec: str, streams: bool) -> None:
    vector = {"dtype": "float32", "shape": (14,), "names": None}
    video = {"dtype": "video", "shape": (*SIZE, 3), "names": ["height", "width", "channels"]}
    features = {"action": vector, "observation.state": vector} | dict.fromkeys(CAMERAS, video)
    settings = {"h264": {"vcodec": "h264", "crf": 18, "preset": "veryfast"}, "av1": {}}[codec]
    dataset = lerobot_writer(target, 17, features, settings, STEPS if streams else None)
    for path in sorted(source.rglob("*.hdf5")):
        with h5py.File(path) as file:
            joints = file["joint_action/vector"][:].astype(np.float32)
            jpegs = {camera: file[f"observation/{camera}/rgb"][:] for camera in CAMERAS}
        for step, state in enumerate(joints):
            row = {"observation.state": state, "action": joints[min(step + 1, STEPS - 1)]}
            for camera in CAMERAS:
                row[camera] = cv2.imdecode(np.frombuffer(jpegs[camera][step], np.uint8), 1)
            dataset.add_frame(row | {"task": "Lift the pot."})
        dataset.save_episode()
    dataset.finalize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("v21", type=Path, help="a LeRobot v2.1 dataset with video")
    parser.add_argument("work", type=Path, help="where the datasets are kept")
    parser.add_argument("job", choices=["lerobot", "h264", "av1"])
    parser.add_argument("episodes", type=int)
    add_turn_options(parser)
    arguments = parser.parse_args()
    job, out = arguments.job, arguments.work.absolute() / "out"
    source = arguments.work / f"{'v21' if job == 'lerobot' else 'robotwin'}-{arguments.episodes}"
    if not source.exists():
        make = repeated_v21 if job == "lerobot" else robotwin_folder
        make(arguments.v21, source, arguments.episodes)
    if job == "lerobot":
        script = [sys.executable, "-m", "lerobot.scripts.convert_dataset_v21_to_v30"]
        contenders = {
            "openwam": [*CONVERT, "lerobot", source, out / "data"],
            "lerobot's script": [
                *script,
                "--repo-id=a/b",
                "--push-to-hub=false",
                "--root",
                out / "copy",
            ],
        }
    else:
        choices = f"--variant clean_50 --action-mode joint --fps 17 --codec {job}".split()
        contenders = {"openwam": [*CONVERT, "robotwin", source, out / "data", *choices]}
        contenders |= add_frame_contenders("conversion", job, source, out / "data")

    def reset() -> None:
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(source, out / "copy", copy_function=os.link)

    take_turns(contenders, reset, arguments)


if __name__ == "__main__":
    main()
