"""The RoboDojo adapter. Payload and lifecycle: docs/adapters.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from openwam.benchmarks.utils.adapter import Adapter
from openwam.conventions import robodojo


class OpenWAMRoboDojoPolicy(Adapter):
    """`variant` is "sim" for poses in the world frame, or "real" for each arm's base frame.

    By default an episode's first poses tell, as they do for the reader.
    """

    CONVENTION = robodojo.CONVENTION
    REPRESENTATIONS = ("eef", "joint")
    RELEASES = ("joint",)
    OPENWAM_RESIZES = False

    def __init__(
        self, *arguments: Any, variant: robodojo.Variant | None = None, **keywords: Any
    ) -> None:
        if variant not in (None, *get_args(robodojo.Variant)):
            raise ValueError(f"Unknown variant {variant!r}. Valid: sim, real.")
        super().__init__(*arguments, **keywords)
        self._stated_variant = self._variant = variant

    def reset(self) -> None:
        super().reset()
        self._variant = self._stated_variant

    def act(self, images: Mapping[str, ArrayLike], state: ArrayLike, prompt: str) -> np.ndarray:
        """The state to move to, in the form of `state`.

        Args:
            images: RGB, under cam_head, cam_left_wrist and cam_right_wrist.
            state: xyz, quaternion w, x, y, z and gripper of the left arm, then of the right.
                For a policy that was trained on joints, the joints.
        """
        if self.gives_joints:
            return self.step(images.__getitem__, prompt, state)
        if np.shape(state) != (16,):
            raise ValueError(
                "The policy needs both arms' poses and grippers, 16 numbers, but the state has "
                f"shape {list(np.shape(state))}."
            )
        variant = self._variant = self._variant or robodojo.variant_of(state)
        action = self.step(images.__getitem__, prompt, robodojo.to_state(state, variant))
        return robodojo.to_command(action, variant)
