"""Small HDF5 releases of RoboTwin and RoboDojo, made like those of `releases`."""

import io
import json

import cv2
import h5py
import numpy as np
from PIL import Image
from recordings import code
from releases import LENGTHS, PREFIX, Release, columns6, join, pose
from scipy.spatial.transform import Rotation
from videos import picture

RED, BLUE = 200, 60  # Of every pixel. Green holds the picture's number.
SIDES = ("left", "right")
ROBOTWIN_CAMERAS = ("head_camera", "left_camera", "right_camera")
ROBODOJO_CAMERAS = ("cam_head", "cam_left_wrist", "cam_right_wrist")


def tinted(number):
    pixels = picture(number)
    pixels[..., 0], pixels[..., 2] = RED, BLUE
    return pixels


def jpeg(rgb, marked=False):
    """Older recorders gave RGB to OpenCV, which swaps it. Newer ones do not, and say so."""
    if not marked:
        return cv2.imencode(".jpg", rgb)[1].tobytes()
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=95, comment=b"XPL-RGB1")
    return file.getvalue()


def store_jpegs(file, name, jpegs, storage="fixed"):
    """`storage` is "fixed" (strings), "padded" (rows of bytes), "compressed" or "ragged"."""
    fixed = np.array(jpegs, f"S{max(map(len, jpegs))}")
    if storage == "ragged":
        dataset = file.create_dataset(name, (len(jpegs),), h5py.vlen_dtype(np.uint8))
        for step, data in enumerate(jpegs):
            dataset[step] = np.frombuffer(data, np.uint8)
    elif storage == "padded":
        file[name] = fixed.view(np.uint8).reshape(len(jpegs), -1)
    else:
        file.create_dataset(name, data=fixed, compression="gzip" if storage != "fixed" else None)


def robotwin(root, task="lift_pot", leaf="aloha-agilex_clean_50", lengths=LENGTHS, seed=0):
    """One folder of `<root>/<task>/<leaf>`. Call it again for more. Odd steps have marked JPEGs."""
    rng, folder, states, natives = np.random.default_rng(seed), root / task / leaf, [], []
    (folder / "instructions").mkdir(parents=True)
    prompts = [f"Do {task} {episode}." for episode in range(len(lengths))]
    for episode, steps in enumerate(lengths):
        arms = [(*pose(rng, steps), rng.uniform(0, 1, steps)) for _ in SIDES]
        states.append(_eef20(arms))
        natives.append(_poses16(arms))
        with _new_file(folder / f"data/episode{episode}.hdf5") as file:
            for side, arm in zip(SIDES, np.hsplit(natives[-1], 2), strict=True):
                file[f"endpose/{side}_endpose"] = arm[:, :7]
                file[f"endpose/{side}_gripper"] = arm[:, 7]
            file["joint_action/vector"] = rng.uniform(-2, 2, (steps, 14))
            for place, camera in enumerate(ROBOTWIN_CAMERAS):
                store_jpegs(file, f"observation/{camera}/rgb", _jpegs(episode, steps, place))
                file[f"observation/{camera}/intrinsic_cv"] = np.zeros((steps, 3, 3))
        texts = {"seen": [prompts[episode]], "unseen": ["Never shown."]}
        (folder / f"instructions/episode{episode}.json").write_text(json.dumps(texts))
    (folder / "scene_info.json").write_text("{}")
    settings = dict(zip(("embodiment", "variant"), leaf.split("_", 1), strict=True))
    return _release("robotwin", root, ROBOTWIN_CAMERAS, states, natives, prompts, settings)


def robodojo(
    root,
    task="stack_bowls",
    embodiment="arx_x5",
    variant="sim",
    storage="fixed",
    lengths=LENGTHS,
    seed=0,
):
    """One folder of `<root>/<task>/<embodiment>`. The simulator stores poses in the world frame."""
    rng, folder, states, natives = np.random.default_rng(seed), root / task / embodiment, [], []
    prompts = [f"Do {task} {episode}." for episode in range(len(lengths))]
    turn = Rotation.from_euler("z", 90, degrees=True)
    for episode, steps in enumerate(lengths):
        arms = [(*pose(rng, steps), rng.uniform(0, 1, steps)) for _ in SIDES]
        states.append(_eef20(arms))
        if variant == "sim":
            arms = [
                (turn.apply(xyz) + np.array([x, -0.45, 0.765]), turn * rotation, gripper)
                for (xyz, rotation, gripper), x in zip(arms, (-0.3, 0.3), strict=True)
            ]
        natives.append(_poses16(arms))
        with _new_file(folder / f"data/episode_{episode:07d}.hdf5") as file:
            for side, arm in zip(SIDES, np.hsplit(natives[-1], 2), strict=True):
                file[f"state/{side}_ee_poses"] = arm[:, :7]
                file[f"state/{side}_ee_joint_states"] = arm[:, 7:]
            file["instruction"] = f" {prompts[episode]}\n"
            for place, camera in enumerate(ROBODOJO_CAMERAS):
                store_jpegs(file, f"vision/{camera}/colors", _jpegs(episode, steps, place), storage)
    settings = {"embodiment": embodiment}
    return _release("robodojo", root, ROBODOJO_CAMERAS, states, natives, prompts, settings)


def _eef20(arms):
    return join(*(join(xyz, columns6(rotation), gripper) for xyz, rotation, gripper in arms))


def _poses16(arms):
    return join(*(join(xyz, r.as_quat(scalar_first=True), gripper) for xyz, r, gripper in arms))


def _jpegs(episode, steps, place):
    return [jpeg(tinted(code(episode, step, place)), marked=step % 2) for step in range(steps)]


def _new_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return h5py.File(path, "w")


def _release(kind, root, cameras, states, natives, prompts, settings):
    """An action is the next state, so each episode has one fewer."""
    actions, commands = ([rows[1:] for rows in episodes] for episodes in (states, natives))
    prompts = [PREFIX + prompt for prompt in prompts]
    return Release(kind, root, cameras, actions, states, commands, natives, prompts, settings)
