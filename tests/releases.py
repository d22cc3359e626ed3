"""Small LeRobot releases of the benchmarks, laid out as their descriptions say.

Poses are drawn first, as SciPy rotations. Both the stored numbers and the vectors that a reader
should give are worked out from them, with none of the package's code.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from recordings import edit_table, record
from scipy.spatial.transform import Rotation

from openwam.dataloader import build_dataset

LENGTHS = (12, 20, 7)
PREFIX = "A video recorded from a robot's point of view executing the following instruction: "
TILES = [(0, 0, 96, 64), (0, 64, 48, 96), (48, 64, 96, 96)]  # Head, left, right, as crop boxes.
IMAGES = "observation.images."


@dataclass
class Release:
    """Each list has an entry for each episode. Camera c shows `code(episode, step, c)`."""

    type: str
    root: Path
    cameras: tuple  # Head, left, right.
    actions: list  # As a reader should give them, before normalization.
    states: list
    native_actions: list  # As the simulator takes them.
    native_states: list  # As the simulator gives them.
    prompts: list
    settings: dict = field(default_factory=dict)

    def config(self, **settings):
        small = {"num_frames": 9, "video_stride": 2, "height": 96, "width": 96, "multiview": True}
        return {"type": self.type, "dataset_dir": str(self.root)} | small | self.settings | settings

    def build(self, split=None, **settings):
        return build_dataset(self.config(**settings), split)


def join(*parts):
    return np.column_stack(parts)


def columns6(rotation):
    matrix = rotation.as_matrix()
    return join(matrix[:, :, 0], matrix[:, :, 1])


def rows6(rotation):
    return rotation.as_matrix()[:, :2].reshape(-1, 6)


def pose(rng, steps):
    return rng.uniform(-0.3, 0.3, (steps, 3)), Rotation.random(steps, rng)


def switch(rng, steps):
    """Zeros and ones, with some of each."""
    return rng.permutation(np.arange(steps) % 2).astype(float)


def libero(root, release="openwam", lengths=LENGTHS, seed=0):
    """`release` is "openwam", "lerobot" (lerobot/libero) or "easywam"."""
    rng, episodes = np.random.default_rng(seed), []
    for steps in lengths:
        command, action = _arm_command(rng, steps)
        (xyz, rotation), (fingers, opening) = pose(rng, steps), _fingers(rng, steps, 0.08)
        native = join(xyz, rotation.as_rotvec(), fingers)
        episodes.append((action, join(xyz, columns6(rotation), opening), command, native))
    actions, states, commands, natives = vectors = _by_kind(episodes)
    stored = {
        "openwam": (actions, states),
        "lerobot": (commands, natives),
        "easywam": ([join(c[:, :6], c[:, 6] < 0) for c in commands], natives),
    }[release]
    cameras = (IMAGES + "image", IMAGES + ("wrist_image" if release == "easywam" else "image2"))
    _write(root, cameras, *stored)
    if release == "openwam":
        notes = {"output_representation": "native_delta_eef10"}
        (root / "meta/conversion.json").write_text(json.dumps(notes))
    return Release("libero", root, cameras, *vectors, _tasks(lengths))


def robocasa365(root, release="openwam", lengths=LENGTHS, seed=0):
    """`release` is "openwam" or "native"."""
    rng, episodes = np.random.default_rng(seed), []
    for steps in lengths:
        command, action = _arm_command(rng, steps)
        base = join(rng.uniform(-1, 1, (steps, 4)), 2 * switch(rng, steps) - 1)
        (xyz, hand), (base_xyz, heading) = pose(rng, steps), pose(rng, steps)
        fingers, opening = _fingers(rng, steps, 0.1)
        state = join(xyz, columns6(hand), opening, base_xyz, columns6(heading))
        native = join(base_xyz, heading.as_quat(), xyz, hand.as_quat(), fingers)
        episodes.append((join(action, base), state, join(base, command), native))
    vectors, prompts = _by_kind(episodes), _tasks(lengths)
    views = ("agentview_left", "eye_in_hand", "agentview_right")
    cameras = tuple(f"{IMAGES}robot0_{view}" for view in views)
    made = _write(root, cameras, *(vectors[:2] if release == "openwam" else vectors[2:]))
    if release == "openwam":
        prompts = [f"Open drawer {episode}." for episode in range(len(lengths))]
        made.set_episodes(
            {
                "tasks": [[prompt, "OpenDrawer"] for prompt in prompts],
                "source_prefix": "pretrain/atomic/OpenDrawer/20250819",
            }
        )
    return Release("robocasa365", root, cameras, *vectors, prompts)


def vlabench(root, release="native", lengths=LENGTHS, seed=0):
    """`release` is "native", with its wrong episode table, or "canonical"."""
    rng, episodes, by_rows = np.random.default_rng(seed), [], []
    for steps in lengths:
        (goal, aim), (xyz, hand) = pose(rng, steps), pose(rng, steps)
        opens, is_open = switch(rng, steps), switch(rng, steps)
        episodes.append(
            (
                join(goal, columns6(aim), opens),
                join(xyz, columns6(hand), is_open),
                join(goal, aim.as_euler("xyz"), opens),
                join(xyz, hand.as_euler("xyz"), 1 - is_open),
            )
        )
        by_rows.append((join(goal, rows6(aim), opens), join(xyz, rows6(hand), 1 - is_open)))
    vectors, cameras = _by_kind(episodes), ("image", "wrist_image", "second_image")
    if release == "canonical":
        cameras = tuple(IMAGES + camera for camera in cameras)
        _write(root, cameras, *_by_kind(by_rows))
    else:
        made = _write(root, cameras, *vectors[2:], names=("actions", "state"), per_file=1)
        _misplace_rows(made)
    return Release("vlabench", root, cameras, *vectors, _tasks(lengths))


def two_arm_joints(root, benchmark="robotwin", lengths=LENGTHS, seed=0):
    """The LeRobot release of "robotwin" or "robodojo". RoboTwin has two: `clean` and `random`."""
    rng = np.random.default_rng(seed)
    actions, states = ([rng.uniform(-2, 2, (steps, 14)) for steps in lengths] for _ in range(2))
    cameras = tuple(IMAGES + name for name in ("cam_high", "cam_left_wrist", "cam_right_wrist"))
    _write(root, cameras, actions, states)
    prompts = [PREFIX + task for task in _tasks(lengths)]
    return Release(benchmark, root, cameras, actions, states, actions, states, prompts)


def _arm_command(rng, steps):
    """A robosuite command, whose +1 closes the gripper, and the action that stands for it."""
    xyz, turn, opens = *rng.uniform(-1, 1, (2, steps, 3)), 2 * switch(rng, steps) - 1
    return join(xyz, turn, -opens), join(xyz, columns6(Rotation.from_rotvec(turn)), opens)


def _fingers(rng, steps, open_metres):
    share = rng.uniform(0, 1.1, steps)  # Fingers overshoot.
    half = share * open_metres / 2
    return join(half, -half), np.minimum(2 * share - 1, 1)


def _by_kind(episodes):
    return [list(kind) for kind in zip(*episodes, strict=True)]


def _tasks(lengths):
    return [f"task {episode % 2}" for episode in range(len(lengths))]


def _write(root, cameras, actions, states, names=("action", "observation.state"), per_file=2):
    made = record(root, [len(rows) for rows in actions], cameras=cameras, per_file=per_file)
    stored = dict(zip(names, (actions, states), strict=True))

    def replace_vectors(frame):
        frame = frame.drop(columns=["action", "observation.state"])
        for name, episodes in stored.items():
            rows = np.concatenate(episodes).astype(np.float32)
            frame[name] = list(rows[frame["index"]])
        return frame

    for path in root.glob("data/*/*.parquet"):
        edit_table(path, replace_vectors)
    features = {camera: made.info["features"][camera] for camera in cameras}
    for name, episodes in stored.items():
        features[name] = {"dtype": "float32", "shape": [episodes[0].shape[1]], "names": None}
    made.set_info(features=features)
    return made


def _misplace_rows(made):
    """Two episodes in each data file, while the table points elsewhere."""
    paths = sorted(made.root.glob("data/*/*.parquet"))
    frames = [pd.read_parquet(path) for path in paths]
    for path in paths:
        path.unlink()
    for path, first in zip(paths, range(0, len(frames), 2), strict=False):
        pd.concat(frames[first : first + 2]).to_parquet(path, index=False)
    lengths = np.array(list(made.lengths.values()))
    starts = lengths * np.arange(len(lengths))
    made.set_episodes(
        {"dataset_from_index": starts, "dataset_to_index": starts + lengths, "data/file_index": 0}
    )
