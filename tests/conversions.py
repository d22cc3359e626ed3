"""A converter of made-up episodes, importable by workers, and ways to compare datasets."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from recordings import code
from videos import SIZE, picture

from openwam.convert.episode import Episode, Recording
from openwam.dataloader import build_dataset
from openwam.errors import DataError

CAMERA, FPS = "observation.images.top", 30


def made_up(number, length=None):
    length = length or 9 + 3 * number
    action, state = np.random.default_rng(number).normal(number, 2, (2, length, 3)).astype("f4")
    return Episode(
        f"任务 {number % 2}",
        {"action": action, "observation.state": state},
        {CAMERA: (picture(code(number, step)) for step in range(length))},
        features={"action": {"names": ["x", "y", "z"]}},
        details={"source_path": f"{number}.raw"},
    )


def recordings(count=4):
    return [Recording(f"{number}.raw", "1", number) for number in range(count)]


def read(notes, recording):
    """Logs each call. A file `<number>.<fault>` in the folder `notes` makes it go wrong."""
    with (notes / "log").open("a") as log:
        log.write(f"{recording.key}\n")
    faults = {path.suffix: path for path in notes.glob(f"{recording.key}.*")}
    if ".bad" in faults:
        raise DataError("the file is cut short.")
    if ".hang" in faults:
        (notes / "hanging").write_text(str(os.getpid()))
        time.sleep(60)
    episode = made_up(recording.key)
    if ".kill" in faults:
        faults[".kill"].unlink()
        episode.videos[CAMERA] = dying(episode.videos[CAMERA])
    return episode


def dying(frames):
    yield next(frames)
    os.kill(os.getpid(), signal.SIGKILL)


def calls(notes):
    return sorted(map(int, (notes / "log").read_text().split()))


def contents(root):
    files = filter(Path.is_file, root.rglob("*"))
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def windows(root, **settings):
    small = {"num_frames": 9, "video_stride": 2, "height": SIZE[0], "width": SIZE[1]}
    return build_dataset({"type": "lerobot", "dataset_dir": root} | small | settings)


def assert_equal_samples(first, second, atol=0, same=np.array_equal, step=1):
    assert len(first) == len(second) > 0
    for index in range(0, len(first), step):
        ours, theirs = first[index], second[index]
        assert (ours["prompt"], ours["start_frame"]) == (theirs["prompt"], theirs["start_frame"])
        for key in ("action", "action_mask", "proprio", "video_mask"):
            np.testing.assert_allclose(ours[key].float(), theirs[key].float(), 0, atol, err_msg=key)
        for pair in zip(ours["video"], theirs["video"], strict=True):
            assert same(*map(np.asarray, pair))
