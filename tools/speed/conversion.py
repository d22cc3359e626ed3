"""`openwam convert` beside lerobot's own script and its `add_frame`. Each run is a new process."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import h5py
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

CAMERAS, STEPS, SIZE = ("head_camera", "left_camera", "right_camera"), 200, (240, 320)
OPENWAM = [sys.executable, "-m", "openwam", "convert"]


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


def add_frames(source: Path, target: Path, codec: str, streams: bool) -> None:
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    vector = {"dtype": "float32", "shape": (14,), "names": None}
    video = {"dtype": "video", "shape": (*SIZE, 3), "names": ["height", "width", "channels"]}
    features = {"action": vector, "observation.state": vector} | dict.fromkeys(CAMERAS, video)
    settings = {"h264": {"vcodec": "h264", "crf": 18, "preset": "veryfast"}, "av1": {}}[codec]
    # Its queue drops frames when it is full, so it gets room for a whole episode.
    how = {"streaming_encoding": True, "encoder_queue_maxsize": STEPS}
    dataset = LeRobotDataset.create(
        "speed/conversion",
        17,
        features,
        root=target,
        rgb_encoder=RGBEncoderConfig(**settings),
        **(how if streams else {"image_writer_threads": 4}),
    )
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


def measure(name: str, command: list) -> None:
    """Wall time, and the most memory of the process and its children, shared pages once."""
    began, most = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(
        list(map(str, command)), env=os.environ | {"HF_HUB_OFFLINE": "1"}, **quiet
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            most = max(most, sum(one.memory_full_info().pss for one in family))
            process.wait(0.5)
    assert not process.returncode, command
    print(f"{name}: {time.perf_counter() - began:.1f} s, {most / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("v21", type=Path, help="a LeRobot v2.1 dataset with video")
    parser.add_argument("work", type=Path, help="where the datasets are kept")
    parser.add_argument("job", choices=["lerobot", "h264", "av1"])
    parser.add_argument("episodes", type=int)
    parser.add_argument("--only", nargs="*", help="some of the contenders, by number")
    arguments = parser.parse_args()
    job, out = arguments.job, arguments.work.absolute() / "out"
    source = arguments.work / f"{'v21' if job == 'lerobot' else 'robotwin'}-{arguments.episodes}"
    if not source.exists():
        make = repeated_v21 if job == "lerobot" else robotwin_folder
        make(arguments.v21, source, arguments.episodes)
    if job == "lerobot":
        script = [sys.executable, "-m", "lerobot.scripts.convert_dataset_v21_to_v30"]
        contenders = {
            "openwam": [*OPENWAM, "lerobot", source, out / "data"],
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
        contenders = {"openwam": [*OPENWAM, "robotwin", source, out / "data", *choices]}
        for name, streams in (("add_frame", False), ("add_frame, streaming", True)):
            call = f"add_frames(*map(Path, sys.argv[1:]), {job!r}, {streams})"
            setup = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
            program = f"{setup}; from conversion import *; {call}"
            contenders[name] = [sys.executable, "-c", program, source, out / "data"]
    for number, (name, command) in enumerate(contenders.items()):
        if arguments.only is None or str(number) in arguments.only:
            shutil.copytree(source, out / "copy", copy_function=os.link)
            os.sync()
            measure(name, command)
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
