"""Clips as one picture."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from openwam.preview.clips import Clip

_COLUMNS, _CELL, _GAP = 9, 240, 8
_FONT, _LINE = 22, 28
_LEAST_WIDTH = 1200  # Room for a caption over few or small frames.


def contact_sheet(clips: Sequence[Clip], titles: Sequence[str] = ()) -> Image.Image:
    """A row for each clip: its frames side by side, under its prompt."""
    rows = [
        _row(clip, title) for clip, title in zip(clips, titles or [""] * len(clips), strict=True)
    ]
    tops = np.cumsum([0, *(row.height for row in rows)]).tolist()
    sheet = Image.new("RGB", (max(row.width for row in rows), tops[-1]), "white")
    for row, top in zip(rows, tops, strict=False):
        sheet.paste(row, (0, top))
    return sheet


def _row(clip: Clip, title: str) -> Image.Image:
    numbers = np.unique(np.linspace(0, len(clip.frames) - 1, _COLUMNS).round().astype(int))
    frames = [ImageOps.contain(clip.frames[number], (_CELL, 2 * _CELL)) for number in numbers]
    width, height = frames[0].size
    total = max(_LEAST_WIDTH, len(frames) * (width + _GAP) + _GAP)
    letters = int(total / (0.56 * _FONT))
    prompt = textwrap.wrap(clip.prompt[: 4 * letters], letters, max_lines=2, placeholder=" ...")
    place = ", ".join(filter(None, [" ".join(title.split()), clip.place]))
    lines = [(place, "#666"), *((line, "black") for line in prompt)]
    top = 2 * _GAP + len(lines) * _LINE + _GAP
    row = Image.new("RGB", (total, top + height + _GAP), "white")
    draw = ImageDraw.Draw(row)
    for at, (line, color) in enumerate(lines):
        draw.text((_GAP, 2 * _GAP + at * _LINE), line, color, font_size=_FONT)
    for column, (number, frame) in enumerate(zip(numbers, frames, strict=True)):
        left = _GAP + column * (width + _GAP)
        row.paste(frame, (left, top))
        if not clip.frame_is_real[number]:
            draw.rectangle([left, top, left + 98, top + _LINE], "#f0a63a")
            draw.text((left + _GAP, top), "padding", "black", font_size=_FONT)
    return row
