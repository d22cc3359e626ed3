"""Each command on each kind of dataset, with few episodes and with many.

The pictures are tiny, so this shows what each episode and row costs, and not the codecs.
"""

import argparse
import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from conversion import repeated_v21
from whole_runs import OPENWAM, measure

sys.path.append(str(Path(__file__).absolute().parents[2] / "tests"))
import hdf5_releases
import omnisharing_files
import recordings
import releases

STEPS, DISTINCT = 60, 10
LENGTHS = [STEPS] * DISTINCT
CONVERTED = ("lerobot", "vlabench", "robotwin", "robodojo", "omnisharing")


def repeat_v3(root: Path, episodes: int) -> None:
    """Further copies of the episodes, in files of their own."""
    table, copies = pd.read_parquet(root / recordings.EPISODES), range(episodes // DISTINCT)
    steps = {"episode_index": DISTINCT} | dict.fromkeys(table.filter(like="file_index"), DISTINCT)
    steps |= dict.fromkeys(["index", "dataset_from_index", "dataset_to_index"], sum(LENGTHS))

    def shifted(frame: pd.DataFrame, copy: int) -> pd.DataFrame:
        return frame.assign(
            **{k: frame[k] + copy * step for k, step in steps.items() if k in frame}
        )

    pd.concat(shifted(table, copy) for copy in copies).to_parquet(root / recordings.EPISODES)
    for path in [*root.glob("data/*/*"), *root.glob("videos/*/*/*")]:
        for copy in copies[1:]:
            target = path.with_stem(f"file-{int(path.stem[5:]) + copy * DISTINCT:03d}")
            if path.suffix == ".mp4":
                os.link(path, target)
            else:
                shifted(pd.read_parquet(path), copy).to_parquet(target)


def repeat_files(root: Path, episodes: int, templates: list[str]) -> None:
    for number in range(DISTINCT, episodes):
        for template in templates:
            os.link(root / template.format(number % DISTINCT), root / template.format(number))


def lerobot(root: Path, episodes: int) -> dict:
    seed = root.with_name(f"{root.name}-seed")
    made = recordings.record(seed, LENGTHS, version="v2.1", cameras=("head", "left", "right"))
    lines = (json.dumps({"episode_index": n, "stats": {}}) + "\n" for n in range(DISTINCT))
    (seed / "meta/episodes_stats.jsonl").write_text("".join(lines))
    repeated_v21(seed, root, episodes)
    return made.config(dataset_dir=str(root), target_camera="head")


def v3_release(write, root: Path, episodes: int) -> dict:
    config = write(root, lengths=LENGTHS).config()
    repeat_v3(root, episodes)
    return config


def robot_video(root: Path, episodes: int) -> dict:
    v3_release(releases.libero, root, episodes)
    vectors = [{"key": "default", "raw_shape": 10, "shape": 10}]
    images = [{"key": key, "shape": [3, 64, 96]} for key in ("image", "image2")]
    return {
        "type": "robot_video",
        "dataset_dir": str(root),
        "shape_meta": {"images": images, "action": vectors, "state": vectors},
        "video_size": [64, 192],
        "is_training_set": True,
    }


def robotwin(root: Path, episodes: int) -> dict:
    config = hdf5_releases.robotwin(root, lengths=LENGTHS).config()
    [leaf] = root.glob("*/*")
    repeat_files(leaf, episodes, ["data/episode{}.hdf5", "instructions/episode{}.json"])
    return config


def robodojo(root: Path, episodes: int) -> dict:
    config = hdf5_releases.robodojo(root, lengths=LENGTHS).config()
    [leaf] = root.glob("*/*")
    repeat_files(leaf, episodes, ["data/episode_{:07d}.hdf5"])
    return config


def omnisharing(root: Path, episodes: int) -> dict:
    name = "episode_{}_120000_115_110092_glove.hdf5"
    cameras = {"RGBD_0": omnisharing_files.Cam(), "RGB_Camera0": omnisharing_files.Cam()}
    for tag in range(DISTINCT):
        omnisharing_files.write_episode(
            root, tag=tag, rows=STEPS, name=name.format(tag), cameras=cameras
        )
    repeat_files(root, episodes, [name])
    return {"type": "omnisharing", "dataset_dir": str(root), "height": 64, "width": 96}


WRITERS = {
    "lerobot": lerobot,
    "robot_video": robot_video,
    "libero": partial(v3_release, releases.libero),
    "robocasa365": partial(v3_release, releases.robocasa365),
    "vlabench": partial(v3_release, releases.vlabench),
    "robotwin": robotwin,
    "robodojo": robodojo,
    "omnisharing": omnisharing,
}


def time_commands(kind: str, work: Path, episodes: int) -> dict[str, tuple[float, float]]:
    root, config, out = work / f"{kind}-{episodes}", work / f"{kind}-{episodes}.yaml", work / "out"
    if not config.exists():
        config.write_text(yaml.safe_dump(WRITERS[kind](root, episodes)))
    for path in root.rglob("*_stats*"):
        if path.name.startswith(("normalization", "dataset")):
            path.unlink()
    shutil.rmtree(out, ignore_errors=True)
    os.environ["OPENWAM_CACHE_DIR"] = str(out / "cache")
    commands = {
        "stats": ["stats", config],
        "again": ["stats", config],
        "doctor": ["doctor", config],
        "preview": ["preview", config, "--output", out / "preview.html"],
        "prepare": ["prepare", config, f"frame_cache_dir={out / 'frames'}"],
    }
    if kind in CONVERTED:
        variant = ["--variant", "clean_50"] * (kind == "robotwin")
        commands["convert"] = ["convert", kind, root, out / "converted", *variant]
    return {name: measure([*OPENWAM, *command]) for name, command in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where the datasets are written and kept")
    parser.add_argument("--episodes", type=int, nargs="+", default=[20, 5000])
    parser.add_argument("--only", nargs="+", choices=WRITERS, default=list(WRITERS))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for kind in arguments.only:
        for episodes in arguments.episodes:
            results = time_commands(kind, arguments.work.absolute(), episodes)
            cells = (f"{name} {s:.1f} s {mb:.0f} MB" for name, (s, mb) in results.items())
            print(f"{kind}, {episodes} episodes: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
