"""Checking a folder against its own geometry."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from openwam.errors import ConfigError
from openwam.pack.faults import find_faults, likeliest_arm_size
from openwam.pack.reading import PackFolder

_SHOWN_PER_FILE = 5


@dataclass(frozen=True)
class Report:
    summary: str
    """What was checked, and with which width and arm."""
    fault_count: int
    faults: list[str]
    """The first few of each file, with their lines."""


def check_folder(
    path: str | Path,
    layout: str | None = None,
    width: int | None = None,
    height: int | None = None,
    arm_size: int | None = None,
    follow_links: bool = False,
) -> Report:
    """Recomputes bounds, overlap, support and precedences. An unreadable file raises `DataError`.

    Args:
        width: The container's. By default the one in the folder's name; without one, or if it is
            0, each instance gets the one that its wall marks imply.
        height: The container's. By default, any.
        arm_size: In 2D. By default, the one that explains the files best.
    """
    folder = PackFolder(path, layout, follow_links)
    instances = folder.instances
    if width is None:
        width = folder.name.width if folder.name else 0
    if width < 0:
        raise ConfigError(
            f"{folder.path}: a negative width stands for random precedences, which follow from no "
            "geometry. If these do, give the container's width."
        )
    if arm_size is not None and (arm_size < 1 or (instances.axes == 3 and arm_size != 1)):
        raise ConfigError(f"`arm_size` is {arm_size}, but it is at least 1 in 2D and 1 in 3D.")
    arm_size = arm_size or likeliest_arm_size(instances, width)

    counts: Counter[str] = Counter()
    shown = []
    for fault in find_faults(instances, width, height, arm_size):
        counts[fault.file] += 1
        if counts[fault.file] <= _SHOWN_PER_FILE:
            shown.append(f"{folder.locate(fault.file, fault.row)}: {fault.problem}.")
    summary = (
        f"{len(instances)} instances of {instances.blocks} blocks in {instances.axes}D, "
        f"{folder.layout} layout, width {width or 'from the wall marks'}, arm size {arm_size}"
    )
    return Report(summary, counts.total(), shown)
