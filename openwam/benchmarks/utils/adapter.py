"""What the adapters share: one episode on the server, in the conventions that it reports."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from openwam.benchmarks.utils.client import (
    as_picture,
    encode_numpy_b64,
    encode_picture_b64,
    resize_for_lshape_slot,
)
from openwam.benchmarks.utils.transport import WSPolicyClient
from openwam.conventions import Convention
from openwam.pictures import stretched
from openwam.wire import CAMERA_SLOTS, DEFAULT_HOST, DEFAULT_PORT

if TYPE_CHECKING:
    from typing import Self


class PolicyMismatchError(RuntimeError):
    """The server's policy was not trained for this adapter."""


class Adapter:
    """Connects when first used. An observation is never sent twice: a drop raises.

    Args:
        release: Only for a policy that was trained on a release's columns as they are stored,
            with `type: robot_video` or `type: lerobot`: which release that was.
    """

    CONVENTION: ClassVar[Convention]
    REPRESENTATIONS: ClassVar[Sequence[str]] = ("eef",)
    RELEASES: ClassVar[Sequence[str]] = ()
    # For a server that does not describe its policy, which is taken for OpenWAM's.
    OPENWAM_CONVENTIONS: ClassVar[dict[str, Any]] = {}
    OPENWAM_RESIZES = True

    def __init__(
        self,
        host: str = DEFAULT_HOST,
        port: int = DEFAULT_PORT,
        request_timeout: float = 300,
        *,
        token: str | None = None,
        release: str | None = None,
    ) -> None:
        if release not in (None, *self.RELEASES):
            raise ValueError(f"Unknown release {release!r}. Valid: {', '.join(self.RELEASES)}.")
        self.release = release
        address = f"[{host}]" if ":" in host and "[" not in host else host
        self._client = WSPolicyClient(f"ws://{address}:{port}", request_timeout, token=token)
        self._pong: dict[str, Any] = {}
        self._buffered_prompt: str | None = None  # While the server needs no pictures for it.

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._pong, self._buffered_prompt = {}, None
        self._client.reset()
        self._pong = self._checked(self._client.ping(describe=True))

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def server(self) -> dict[str, Any]:
        """The server's pong. A new connection may be to another policy, so it is asked again."""
        if not (self._pong and self._client.is_connected):
            self.reset()
        return self._pong

    @property
    def conventions(self) -> dict[str, Any]:
        policy = self.server.get("policy")
        return policy["conventions"] if policy else self.OPENWAM_CONVENTIONS

    @property
    def gives_joints(self) -> bool:
        return self.server["representation"] == "joint" or self.release == "joint"

    def step(self, camera: Callable[[str], ArrayLike], prompt: str, state: ArrayLike) -> np.ndarray:
        """The action in the reader's space.

        `camera` gives the picture for a camera's name in the dataset. It is called only on the
        steps at which the server may run the policy.
        """
        policy, prefix = self.server.get("policy"), self.CONVENTION.prompt_prefix
        payload: dict[str, Any] = {"prompt": prompt, "state": np.asarray(state, float).tolist()}
        if not policy:
            payload["prompt"] = prompt if prompt.startswith(prefix) else prefix + prompt
            payload["images"] = self._openwam_images(camera)
        else:
            payload["report_needs"] = True
            if prompt != self._buffered_prompt:
                payload["images"] = self._tiles(camera, policy["cameras"])
        self._buffered_prompt = None
        reply = self._client.predict_once(payload)
        if not reply.get("needs_images", True):
            self._buffered_prompt = prompt
        return np.array(reply["action"])

    def _tiles(self, camera: Callable[[str], ArrayLike], views: dict[str, Any]) -> dict[str, str]:
        """Resized just as the server would, because a tile is quicker to encode and send."""
        tiles, usual_names = {}, set(filter(None, self.CONVENTION.default_cameras()))
        for slot, view in views.items():
            picture = as_picture(camera(self.CONVENTION.stored_camera(view["name"], usual_names)))
            tiles[slot] = encode_picture_b64(stretched(picture, view["height"], view["width"]))
        return tiles

    def _openwam_images(self, camera: Callable[[str], ArrayLike]) -> dict[str, str]:
        places = zip(CAMERA_SLOTS, self.CONVENTION.default_cameras())
        images = {slot: camera(name) for slot, name in places if name}
        if self.OPENWAM_RESIZES:
            images = {slot: resize_for_lshape_slot(image, slot) for slot, image in images.items()}
        return {slot: encode_numpy_b64(image) for slot, image in images.items()}

    def _checked(self, pong: dict[str, Any]) -> dict[str, Any]:
        name, policy = self.CONVENTION.name, pong.get("policy")
        trained_on = policy.get("benchmark") if policy else name
        if trained_on not in (name, None):
            raise PolicyMismatchError(
                f"This adapter is for {name}, but the server's policy was trained on {trained_on}."
            )
        if trained_on and self.release:
            raise PolicyMismatchError(
                f"The server's policy has the action space of the {name} reader, which is the "
                "same for all releases. Leave `release` out."
            )
        if not (trained_on or self.release):
            raise PolicyMismatchError(
                "The server's policy was trained on a dataset's columns as they are stored. If "
                f"that was {name}, give the adapter its `release`: {' or '.join(self.RELEASES)}."
            )
        known = {alias for names in self.CONVENTION.cameras for alias in names}
        if self.release and policy:
            for camera in sorted({view["name"] for view in policy["cameras"].values()} - known):
                raise PolicyMismatchError(f"The policy's camera {camera!r} is not one of {name}.")
        elif pong.get("representation") not in self.REPRESENTATIONS:
            raise PolicyMismatchError(
                f"This adapter needs actions as {' or '.join(self.REPRESENTATIONS)}, but the "
                f"server gives {pong.get('representation')!r}."
            )
        return pong
