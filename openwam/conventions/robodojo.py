"""RoboDojo: two arms' absolute poses, each in its own base frame. Grippers are 0 closed, 1 open."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from openwam.conventions import two_arms
from openwam.conventions.spaces import TWO_ARMS, VIDEO_PROMPT_PREFIX, Convention

CONVENTION = Convention(
    "RoboDojo",
    action=TWO_ARMS,
    state=TWO_ARMS,
    cameras=two_arms.cameras("cam_head", "cam_left_wrist", "cam_right_wrist"),
    prompt_prefix=VIDEO_PROMPT_PREFIX,
)

# Real robots record poses in each arm's base frame, and the simulator in the world frame.
Variant = Literal["sim", "real"]
_SIM_BASES = np.array([[-0.3, -0.45, 0.765], [0.3, -0.45, 0.765]])
_QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # Of both bases, about z.
# It turns the position and both columns of rot6d, and leaves the gripper.
_TURN = np.eye(10)
_TURN[:9, :9] = np.kron(np.eye(3), _QUARTER_TURN)
_SHIFT = np.pad(_SIM_BASES, [(0, 0), (0, 7)])


def to_state(arms: ArrayLike, variant: Variant) -> np.ndarray:
    """xyz in metres, quaternion w, x, y, z and gripper, left then right [..., 16] as [..., 20].

    An action is the state of the next step.
    """
    state = two_arms.apart(two_arms.to_eef20(arms))
    state[..., 9] = state[..., 9].clip(0, 1)
    return two_arms.together((state - _SHIFT) @ _TURN if variant == "sim" else state)


def to_command(action: ArrayLike, variant: Variant) -> np.ndarray:
    """The inverse of `to_state`."""
    if variant == "sim":
        action = two_arms.together(two_arms.apart(action) @ _TURN.T + _SHIFT)
    return two_arms.from_eef20(action)


def variant_of(arms: ArrayLike) -> Variant:
    """Which frame recorded poses [n, 16] are in: a hand stays near its own base."""
    xyz = two_arms.apart(arms)[..., :3]
    from_sim_bases, from_origin = (np.linalg.norm(xyz - base, axis=-1) for base in (_SIM_BASES, 0))
    return "sim" if np.nansum(from_sim_bases - from_origin) < 0 else "real"
