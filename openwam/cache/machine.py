"""How much memory this process really has: the machine's, or its container's."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

SYSTEM = Path("/")


@dataclass(frozen=True)
class Memory:
    """In bytes."""

    total: int
    shared: int  # Every frame cache is in here, whichever process filled it.
    available: int


def memory_limits() -> list[Memory]:
    """The machine, and each control group around this process that allows less."""
    return [_machine(SYSTEM), *(_group(*group) for group in _limiting_groups(SYSTEM))]


def _machine(system: Path) -> Memory:
    sizes = _table(system / "proc/meminfo")
    return Memory(*(sizes[name] * 1024 for name in ("MemTotal", "Shmem", "MemAvailable")))


def _group(limit: int, usage_file: Path, prefix: str) -> Memory:
    sizes = _table(usage_file.with_name("memory.stat"))
    reclaimable = sum(sizes.get(prefix + name, 0) for name in ("active_file", "inactive_file"))
    available = limit - int(usage_file.read_text()) + reclaimable
    return Memory(limit, sizes.get(prefix + "shmem", 0), available)


@cache
def _limiting_groups(system: Path) -> list[tuple[int, Path, str]]:
    groups, physical = [], _machine(system).total
    for line in _text(system / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            mount, limits, usage, prefix = "", ["max", "high"], "current", ""
        elif "memory" in controllers.split(","):
            mount, limits, usage, prefix = "memory", ["limit_in_bytes"], "usage_in_bytes", "total_"
        else:
            continue
        # A container sees its own group at the top; under Slurm, a limit may be on any level.
        for level in (Path(name), *Path(name).parents):
            folder = system / "sys/fs/cgroup" / mount / level.relative_to("/")
            for limit in (_text(folder / f"memory.{file}").strip() for file in limits):
                if limit.isdigit() and int(limit) < physical:
                    groups.append((int(limit), folder / f"memory.{usage}", prefix))
    return groups


def _table(path: Path) -> dict[str, int]:
    rows = (line.split() for line in _text(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
