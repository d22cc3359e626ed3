"""Stand-ins for the simulators: each shows a recorded step to an adapter, and notes its command."""

import io
from types import SimpleNamespace

import av
import h5py
import numpy as np
from PIL import Image
from releases import PREFIX
from scipy.spatial.transform import Rotation

from openwam.benchmarks import robotwin as robotwin_script
from openwam.benchmarks.libero import OpenWAMLiberoPolicy
from openwam.benchmarks.robocasa365 import OpenWAMRoboCasa365Policy
from openwam.benchmarks.robodojo import OpenWAMRoboDojoPolicy
from openwam.benchmarks.vlabench import OpenWAMVLABenchPolicy

BASE = np.array([0.1, -0.5, 0.7])


def footage(made, episode):
    """The recorded pictures [step][camera], by a plain decode."""
    by_camera = []
    for camera in made.cameras:
        if files := sorted(made.root.rglob("*.hdf5")):
            name = (
                f"observation/{camera}/rgb"
                if made.type == "robotwin"
                else f"vision/{camera}/colors"
            )
            with h5py.File(files[episode]) as file:
                by_camera.append([_true_rgb(bytes(jpeg)) for jpeg in file[name]])
            continue
        frames = []
        for path in sorted(made.root.glob(f"videos/{camera}/*/*.mp4")):
            with av.open(path) as video:
                frames += [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        by_camera.append(frames[sum(map(len, made.states[:episode])) :])
    return list(zip(*by_camera, strict=True))


def _true_rgb(jpeg):
    image = Image.open(io.BytesIO(jpeg))
    return np.asarray(image)[..., :: 1 if image.info.get("comment") == b"XPL-RGB1" else -1]


def libero(adapter, images, state, prompt):
    observation = {
        "agentview_image": images[0][::-1, ::-1],
        "robot0_eye_in_hand_image": images[1][::-1, ::-1],
        "robot0_eef_pos": state[:3],
        "robot0_eef_quat": Rotation.from_rotvec(state[3:6]).as_quat(),
        "robot0_gripper_qpos": state[6:],
    }
    return adapter.act(observation, prompt)


def robocasa365(adapter, images, state, prompt):
    action = adapter.act(
        {
            "video.robot0_agentview_left": images[0],
            "video.robot0_eye_in_hand": images[1],
            "video.robot0_agentview_right": images[2],
            "state.base_position": state[:3],
            "state.base_rotation": state[3:7],
            "state.end_effector_position_relative": state[7:10],
            "state.end_effector_rotation_relative": state[10:14],
            "state.gripper_qpos": state[14:],
            "annotation.human.task_description": prompt,
        }
    )
    arm = ("end_effector_position", "end_effector_rotation", "gripper_close")
    return np.concatenate([action[f"action.{k}"] for k in ("base_motion", "control_mode", *arm)])


def vlabench(adapter, images, state, prompt):
    quaternion = Rotation.from_euler("xyz", state[3:6]).as_quat(scalar_first=True)
    observation = {
        "rgb": np.stack([images[2], 0 * images[0], images[0], images[1]]),
        "ee_state": np.concatenate([state[:3] + BASE, quaternion, state[6:]]),
        "robot_frame": BASE,
        "instruction": prompt,
    }
    xyz, euler, fingers = adapter.predict(observation, unnorm_key=None)
    assert fingers.tolist() in ([0, 0], [0.04, 0.04])
    return np.concatenate([xyz - BASE, euler, fingers[:1] / 0.04])


def robotwin(adapter, images, state, prompt):
    names, taken = ("head_camera", "left_camera", "right_camera"), []
    observation = {"observation": {n: {"rgb": i} for n, i in zip(names, images, strict=True)}}
    if len(state) == 14:
        observation["joint_action"] = {"vector": state}
    else:
        observation["endpose"] = {
            "left_endpose": state[:7].tolist(),
            "left_gripper": state[7],
            "right_endpose": state[8:15].tolist(),
            "right_gripper": state[15],
        }
    environment = SimpleNamespace(
        get_instruction=lambda: prompt.removeprefix(PREFIX),
        take_action=lambda action, action_type: taken.append((action, action_type)),
    )
    robotwin_script.eval(environment, adapter, observation)
    [(action, action_type)] = taken
    assert action_type == ("qpos" if len(state) == 14 else "ee")
    return action


def robodojo(adapter, images, state, prompt):
    names = ("cam_head", "cam_left_wrist", "cam_right_wrist")
    return adapter.act(dict(zip(names, images, strict=True)), state, prompt.removeprefix(PREFIX))


# For each benchmark: how to make its adapter for a port, and how to take a step with it.
SIMULATORS = {
    "libero": (OpenWAMLiberoPolicy, libero),
    "robocasa365": (OpenWAMRoboCasa365Policy, robocasa365),
    "vlabench": (OpenWAMVLABenchPolicy, vlabench),
    "robotwin": (lambda **given: robotwin_script.get_model(given | {"seed": 0}), robotwin),
    "robodojo": (OpenWAMRoboDojoPolicy, robodojo),
}


def command_error(found, recorded):
    """The largest difference. A quaternion and its negative are one command."""
    error = abs(found - recorded)
    for dims in (slice(3, 7), slice(11, 15)) if len(found) == 16 else ():
        error[dims] = min(error[dims].max(), abs(found + recorded)[dims].max())
    return error.max()
