"""A small simulated recording: a planar arm reaches for a block, seen by three cameras."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from openwam.convert.episode import Episode

FPS = 20
CAMERAS = [f"observation.images.{name}" for name in ("top", "wrist", "target")]
_BLOCKS = {"red": "#d94f43", "green": "#3f9e5a", "blue": "#3b78d8"}
_SIZE, _BASE, _LINK = (320, 240), np.array([160.0, 225.0]), 95.0


def demo_episodes(count: int = 6) -> Iterator[Episode]:
    rng = np.random.default_rng(0)
    for number in range(count):
        name, color = list(_BLOCKS.items())[number % len(_BLOCKS)]
        start, goal = (
            rng.uniform([2.3, -1.9, 1], [2.9, -1.2, 1]),
            rng.uniform([1.1, -1.3, 0], [1.6, -0.6, 0]),
        )
        progress = (1 - np.cos(np.linspace(0, np.pi, rng.integers(44, 60) + 1)))[:, None] / 2
        joints = (start + (goal - start) * progress).astype(np.float32)
        views = [_render(state, _arm_points(goal)[-1], color) for state in joints[:-1]]
        yield Episode(
            task=f"reach for the {name} block",
            columns={"observation.state": joints[:-1], "action": joints[1:]},
            videos=dict(zip(CAMERAS, zip(*views, strict=True), strict=True)),
        )


def _arm_points(joints: np.ndarray) -> np.ndarray:
    angles = np.cumsum(joints[:2])
    links = _LINK * np.column_stack([np.cos(angles), -np.sin(angles)])
    return np.cumsum([_BASE, *links], axis=0)


def _render(joints: np.ndarray, block: np.ndarray, color: str) -> list[np.ndarray]:
    scene = Image.new("RGB", _SIZE, "#ece7dc")
    draw, points = ImageDraw.Draw(scene), _arm_points(joints)
    draw.rectangle([*(block - 11), *(block + 11)], fill=color)
    draw.line(points.ravel().tolist(), fill="#3c4250", width=12, joint="curve")
    for point, radius in zip(points, (14, 9, 5 + 7 * joints[2]), strict=True):
        draw.ellipse([*(point - radius), *(point + radius)], fill="#f0a63a")
    close_ups = [
        scene.transform(
            (160, 120),
            Image.Transform.EXTENT,
            (x - 48, y - 36, x + 48, y + 36),
            fillcolor="#c9c2b2",
        )
        for x, y in (points[-1], block)
    ]
    return [np.asarray(view) for view in (scene, *close_ups)]
