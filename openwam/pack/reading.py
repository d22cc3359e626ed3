"""Reading a PACK folder, in whichever layout it has."""

from collections import Counter
from math import isqrt
from pathlib import Path
from typing import cast, get_args

import numpy as np

from openwam.config import choose
from openwam.errors import ConfigError, DataError, MissingFileError, listing
from openwam.pack.faults import find_faults, likeliest_arm_size
from openwam.pack.folders import (
    BLOCKS,
    CONTAINERS,
    FILES,
    LARGE,
    MOVE,
    POSITIONS,
    SMALL,
    existing_folder,
    named_folders,
    parse_name,
)
from openwam.pack.instances import (
    MAX_BLOCKS,
    MAX_COORDINATE,
    ROTATIONS,
    Instances,
    Layout,
    pack_matrices,
    part_length,
    reoriented_move,
    rotated,
    unpack_matrices,
    vectors_from_lines,
)
from openwam.pack.text import locate, read_table
from openwam.sources.folder import DatasetFolder

_LAYOUTS: tuple[Layout, ...] = get_args(Layout)
_SMALLEST = {BLOCKS: 1, POSITIONS: -MAX_COORDINATE, CONTAINERS: 0}
_PER_ROTATION = (BLOCKS, SMALL, LARGE)
_REMEDY = "Correct or restore the file."


class PackFolder:
    """The contents of one folder.

    Args:
        layout: "reference" or "document". By default, the one that the geometry shows.
        follow_links: Allow files that are symbolic links to somewhere outside the folder.

    Attributes:
        instances: All of them.
        layout: The layout that they were read in.
        name: What the folder's name says, or None if it has another kind of name.
    """

    def __init__(
        self, path: str | Path, layout: str | None = None, follow_links: bool = False
    ) -> None:
        asked = cast(Layout, choose(layout, _LAYOUTS, "layout")) if layout is not None else None
        self.path = existing_folder(path)
        self.name = parse_name(self.path)
        self._paths = _find_files(DatasetFolder(self.path, follow_links))
        tables, columns = {}, {}
        for file, full_path in self._paths.items():
            tables[file], columns[file] = _read(file, full_path)
        self._blocks, self._axes = self._measure(columns)
        count = self._count({file: len(table) for file, table in tables.items()})
        tables = {file: table.reshape(count, -1, table.shape[1]) for file, table in tables.items()}

        layouts = self._layouts_of_rotations(tables[BLOCKS], asked)
        tables[BLOCKS] = tables[BLOCKS][:, :1].copy()
        readings = {layout: self._interpret(tables, layout) for layout in layouts}
        self.layout = self._by_geometry(readings) if len(layouts) > 1 else layouts[0]
        self.instances = readings[self.layout]
        self._check_direction_of_move()

    def locate(self, file: str, row: int) -> str:
        return locate(self._paths[file], row)

    @property
    def has_geometric_precedences(self) -> bool:
        return self.name is None or self.name.width >= 0

    def _measure(self, columns: dict[str, int]) -> tuple[int, int]:
        """The numbers of blocks and axes that most of the files agree on."""

        def expected(blocks: int, axes: int) -> dict[str, int]:
            vectors = dict.fromkeys((BLOCKS, POSITIONS), blocks * axes)
            return dict.fromkeys(FILES, blocks**2) | vectors | {CONTAINERS: blocks}

        def misfits(shape: tuple[int, int]) -> list[str]:
            return [file for file in columns if columns[file] != expected(*shape)[file]]

        shapes = [(isqrt(columns[file]), axes) for file in (MOVE, SMALL) for axes in ROTATIONS]
        blocks, axes = min(shapes, key=lambda shape: len(misfits(shape)))
        for file in misfits((blocks, axes)):
            raise DataError(
                f"{self.locate(file, 0)} has {columns[file]} values, but {blocks} blocks in "
                f"{axes}D need {expected(blocks, axes)[file]}. {_REMEDY}"
            )
        if blocks > MAX_BLOCKS:
            raise DataError(f"{self.path} has {blocks} blocks; the limit is {MAX_BLOCKS}.")
        return blocks, axes

    def _count(self, rows: dict[str, int]) -> int:
        """The number of instances that most of the files agree on."""
        each = {file: len(ROTATIONS[self._axes]) if file in _PER_ROTATION else 1 for file in rows}
        count = Counter(max(rows[file] // each[file], 1) for file in rows).most_common(1)[0][0]
        for file in (file for file in rows if rows[file] != count * each[file]):
            raise DataError(
                f"{self.locate(file, rows[file] - 1)} is the last of {rows[file]} rows, but the "
                f"folder's {count} instances need {count * each[file]}. {_REMEDY}"
            )
        return count

    def _layouts_of_rotations(self, lines: np.ndarray, asked: Layout | None) -> list[Layout]:
        """Those in which each line of blocks.txt is the right rotation of its instance's first."""
        wrong = {}
        for layout in _LAYOUTS:
            places = vectors_from_lines(np.arange(lines.shape[2]), self._axes, layout)
            sources = np.empty(lines.shape[1:], int)
            sources[:, places] = rotated(places[None])[0]
            differs = [(lines[:, r] != lines[:, 0, row]).any(1) for r, row in enumerate(sources)]
            wrong[layout] = np.flatnonzero(np.stack(differs, axis=1))
        fitting = [layout for layout in _LAYOUTS if not len(wrong[layout])]
        if not fitting:
            layout = asked or min(_LAYOUTS, key=lambda layout: len(wrong[layout]))
            instance, rotation = divmod(int(wrong[layout][0]), lines.shape[1])
            first = self.locate(BLOCKS, instance * lines.shape[1]).rpartition(", ")[2]
            raise DataError(
                f"{self.locate(BLOCKS, wrong[layout][0])} is not rotation {rotation} of the sizes "
                f"on {first}, in the {layout} layout. {_REMEDY}"
            )
        if asked and asked not in fitting:
            raise ConfigError(
                f"`layout` is {asked!r}, but {self.locate(BLOCKS, wrong[asked][0])} fits only the "
                f"{fitting[0]} layout. Leave `layout` out."
            )
        return [asked] if asked else fitting

    def _interpret(self, tables: dict[str, np.ndarray], layout: Layout) -> Instances:
        bits = np.concatenate([tables[file] for file in (MOVE, SMALL, LARGE)], axis=1)
        step = part_length(self._blocks)
        for start in range(0, len(bits), step):
            move = bits[start : start + step, 0]
            move[:] = pack_matrices(reoriented_move(unpack_matrices(move, self._blocks), layout))
        sizes, positions = (
            np.ascontiguousarray(vectors_from_lines(tables[file][:, 0], self._axes, layout))
            for file in (BLOCKS, POSITIONS)
        )
        containers = tables[CONTAINERS][:, 0] if CONTAINERS in tables else None
        return Instances(sizes, positions, bits, containers)

    def _by_geometry(self, readings: dict[Layout, Instances]) -> Layout:
        def is_sound(instances: Instances) -> bool:
            width = self.name.width if self.name else 0
            faults = find_faults(instances, width, None, likeliest_arm_size(instances, width))
            return next(faults, None) is None

        one, other = (vars(instances).values() for instances in readings.values())
        if all(map(np.array_equal, one, other)):
            return _LAYOUTS[0]
        if self.has_geometric_precedences:
            sound = [layout for layout, instances in readings.items() if is_sound(instances)]
            if len(sound) == 1:
                return sound[0]
        raise ConfigError(
            f"The geometry in {self.path} does not tell its layout. Set `layout` to `reference` "
            "(axis by axis, as TAP-Net's code writes) or `document` (block by block)."
        )

    def _check_direction_of_move(self) -> None:
        """A folder converted by hand may have dep_move.txt in the other layout."""
        _, part = next(self.instances.parts())
        rows, uppers, lowers = np.nonzero(part.precedences()[:, 0])
        downward = part.positions[rows, uppers, -1] < part.positions[rows, lowers, -1]
        if len(rows) and downward.all() and self.has_geometric_precedences:
            raise DataError(
                f"{self.locate(MOVE, rows[0])}: in the {self.layout} layout, which {BLOCKS} is "
                "read in, blocks obstruct those above them. Transpose the file's matrices."
            )


def _find_files(folder: DatasetFolder) -> dict[str, str]:
    names = {file: file for file in FILES if file != CONTAINERS or folder.has(file)}
    if not folder.has(BLOCKS):
        if folder.has("block.txt"):  # As the example in TAP-Net's document calls it.
            names[BLOCKS] = "block.txt"
        elif inner := named_folders(folder.root):
            raise MissingFileError(
                f"{folder.root} has no {BLOCKS}. Give one of its folders: "
                f"{listing(path.name for path in inner)}."
            )
    return {file: folder.file(name) for file, name in names.items()}


def _read(file: str, path: str) -> tuple[np.ndarray, int]:
    if file in _SMALLEST:
        return read_table(path, _SMALLEST[file], MAX_COORDINATE, lambda rows: rows.astype(np.int16))
    return read_table(path, 0, 1, lambda rows: np.packbits(rows != 0, axis=1))
