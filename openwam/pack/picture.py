"""A picture of one instance: its pile, and a graph for each kind of precedence."""

import colorsys

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from openwam.pack.instances import Instances
from openwam.pack.precedence import side_rows

_PANEL, _MARGIN = 640, 64
_INK, _WALL, _FLOOR = (40, 40, 40), (200, 30, 30), (225, 225, 225)
_SHADES = np.array([0.7, 0.85, 1.0])  # Of faces across x, y and z.


def _graphs(instance: Instances) -> dict[str, np.ndarray]:
    """The distinct precedence matrices of the first instance, by where the arm comes from."""
    matrices = instance.precedences()[0]
    named = {"above": matrices[0]}
    for axis, letter in enumerate("xy"[: instance.axes - 1]):
        small, large = side_rows(instance.axes, axis)
        named |= {f"-{letter}": matrices[small[0]], f"+{letter}": matrices[large[0]]}
    return named


def describe(instance: Instances) -> str:
    """A line for each block of the first instance, with what obstructs it from each side."""
    graphs, lines = _graphs(instance), []
    for block, (size, at) in enumerate(zip(instance.sizes[0], instance.positions[0], strict=True)):
        line = f"Block {block}: {'x'.join(map(str, size))} at {tuple(at.tolist())}"
        for side, matrix in graphs.items():
            names = ["wall" if i == block else str(i) for i in np.flatnonzero(matrix[:, block])]
            line += f"; {side}: {' '.join(names) or 'free'}"
        lines.append(line)
    return "\n".join(lines)


def draw_instance(instance: Instances, width: int) -> Image.Image:
    """The first instance, on a floor that is at least `width` wide."""
    low = instance.positions[0].astype(float)
    high = low + instance.sizes[0]
    width = max(width, int(high[:, :-1].max()))
    hues = np.arange(instance.blocks) * 0.618 % 1
    colors = np.array([colorsys.hsv_to_rgb(hue, 0.45, 250) for hue in hues], int)
    if instance.axes == 2:
        panels = [_pile("Pile", low, high, width, colors)]
    else:
        turn, shift = np.array([-1, -1, 1]), np.array([width, width, 0])
        corners = low * turn + shift, high * turn + shift
        panels = [
            _pile("Pile from +x (left) and +y (right)", low, high, width, colors),
            _pile("Pile from -x and -y", np.minimum(*corners), np.maximum(*corners), width, colors),
        ]
    panels += [_graph(side, matrix, colors) for side, matrix in _graphs(instance).items()]
    if instance.axes == 3:
        panels.insert(3, Image.new("RGB", (_PANEL, _PANEL), "white"))

    columns = len(panels) // 2
    sheet = Image.new("RGB", (columns * _PANEL, 2 * _PANEL))
    for number, panel in enumerate(panels):
        sheet.paste(panel, (number % columns * _PANEL, number // columns * _PANEL))
    return sheet


def _pile(
    title: str, low: np.ndarray, high: np.ndarray, width: int, colors: np.ndarray
) -> Image.Image:
    axes, blocks = low.shape[1], len(low)
    floor = np.array([[0] * (axes - 1) + [-width / 40], [width] * (axes - 1) + [0]])
    low, high = np.vstack([low, floor[0]]), np.vstack([high, floor[1]])
    seen, faces = _front_view(low, high) if axes == 2 else _corner_view(low, high)

    palette = np.vstack([colors, _FLOOR, (255, 255, 255)])
    pixels = palette[seen] * _SHADES[faces, None]
    edges = (np.diff(seen, axis=0, append=-1) != 0) | (np.diff(seen, axis=1, append=-1) != 0)
    pixels[edges] = _INK
    panel = Image.fromarray(pixels.astype(np.uint8))
    draw = ImageDraw.Draw(panel)
    for block in range(blocks):
        room = cv2.distanceTransform((seen == block).astype(np.uint8), cv2.DIST_L2, 3)
        if room.any():
            roomiest = np.argwhere(room > room.max() - 1)[:, ::-1]
            middle = np.square(roomiest - roomiest.mean(axis=0)).sum(axis=1).argmin()
            _write(draw, roomiest[middle], str(block), 18)
    _write(draw, np.array([_PANEL / 2, 24]), title, 22)
    return panel


def _screen(left: float, right: float, bottom: float, top: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's coordinates, across and up, with this rectangle in the middle."""
    steps = (
        (np.arange(_PANEL) - _PANEL / 2) * max(right - left, top - bottom) / (_PANEL - 2 * _MARGIN)
    )
    return (left + right) / 2 + steps[None], (bottom + top) / 2 - steps[:, None]


def _front_view(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box at each pixel, or -1, and the axis that its face lies across."""
    x, z = _screen(low[:, 0].min(), high[:, 0].max(), low[:, 1].min(), high[:, 1].max())
    seen = np.full((_PANEL, _PANEL), -1)
    for box, ((x0, z0), (x1, z1)) in enumerate(zip(low, high, strict=True)):
        seen[(x0 <= x) & (x < x1) & (z0 <= z) & (z < z1)] = box
    return seen, np.full_like(seen, 2)


def _corner_view(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_front_view`, by casting a ray along (1, 1, 1) through each pixel."""
    width, slant = high[:, :2].max(), 3**0.5 / 2
    top = (high[:, 2] - low[:, :2].mean(axis=1)).max()
    across, up = _screen(-width * slant, width * slant, low[:, 2].min() - width, top)
    origins = np.stack(np.broadcast_arrays(-across / slant / 2, across / slant / 2, up))
    seen, faces = np.full((_PANEL, _PANEL), -1), np.full((_PANEL, _PANEL), 2)
    nearest = np.full((_PANEL, _PANEL), -np.inf)
    for box in range(len(low)):
        exits = high[box, :, None, None] - origins
        distance = exits.min(axis=0)
        hit = distance > np.maximum(nearest, (low[box, :, None, None] - origins).max(axis=0))
        seen[hit], faces[hit], nearest[hit] = box, exits[:, hit].argmin(axis=0), distance[hit]
    return seen, faces


def _graph(side: str, matrix: np.ndarray, colors: np.ndarray) -> Image.Image:
    panel = Image.new("RGB", (_PANEL, _PANEL), "white")
    draw = ImageDraw.Draw(panel)
    ring = _PANEL / 2 - _MARGIN - 24
    radius = min(22, 0.8 * np.pi * ring / len(matrix))
    angles = 2 * np.pi * np.arange(len(matrix)) / len(matrix)
    nodes = _PANEL / 2 + ring * np.stack([np.sin(angles), -np.cos(angles)], axis=1)
    for i, j in np.argwhere(matrix):
        if i != j:
            along = (nodes[j] - nodes[i]) / np.linalg.norm(nodes[j] - nodes[i])
            tip, barb = nodes[j] - radius * along, np.array([-along[1], along[0]]) * 6
            draw.line([*nodes[i], *tip], _INK, 2)
            draw.polygon([*tip, *(tip - 16 * along + barb), *(tip - 16 * along - barb)], _INK)
    for block, node in enumerate(nodes):
        outline, thickness = (_WALL, 6) if matrix[block, block] else (_INK, 1)
        draw.ellipse([*(node - radius), *(node + radius)], tuple(colors[block]), outline, thickness)
        _write(draw, node, str(block), max(0.9 * radius, 6))
    _write(draw, np.array([_PANEL / 2, 24]), f"Obstacles from {side}", 22)
    legend = "Arrow: from obstacle to block" + ("" if side == "above" else ". Red ring: wall")
    _write(draw, np.array([_PANEL / 2, _PANEL - 32]), legend, 16)
    return panel


def _write(draw: ImageDraw.ImageDraw, centre: np.ndarray, text: str, size: float) -> None:
    draw.text(tuple(centre.tolist()), text, _INK, ImageFont.load_default(size), anchor="mm")
