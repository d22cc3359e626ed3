"""One thing found, and the notebook in which a folder's findings are written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from openwam.doctor.checks import CHECKS, Level

# A reader ends an error by saying how to leave the episode out. Here the remedy says that.
_LEAVING_OUT = re.compile(
    r" (?:(?:Repair|Export) the episode|Restore or re-encode it|To leave the episode out).*", re.S
)


@dataclass(frozen=True)
class Finding:
    level: Level
    check: str
    folder: str | None  # None for what concerns the config as a whole.
    file: str | None  # Relative to the folder.
    episodes: tuple[int, ...]  # Their numbers.
    camera: str | None
    problem: str
    remedy: str

    @property
    def faulty_episodes(self) -> tuple[int, ...]:
        """Those without which the error would be gone."""
        is_cure = self.level == "error" and CHECKS[self.check].blames_episodes
        return self.episodes if is_cure else ()

    def tolerated(self) -> "Finding":
        """As it stands where the config reads on regardless."""
        if self.level != "error":
            return self
        return replace(self, level="warning", remedy="Repair it, unless you can do without it.")


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Findings that differ only in their episodes become one."""
    episodes: dict[Finding, set[int]] = {}
    for finding in findings:
        episodes.setdefault(replace(finding, episodes=()), set()).update(finding.episodes)
    return [replace(found, episodes=tuple(sorted(numbers))) for found, numbers in episodes.items()]


@dataclass
class Notebook:
    folder: Path | None = None
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # By position.
    findings: list[Finding] = field(default_factory=list)

    def add(
        self,
        check: str,
        problem: object,
        file: str | None = None,
        episodes: Iterable[int] = (),
        camera: str | None = None,
    ) -> None:
        """`episodes` are positions in the source. `problem` may be a reader's error."""
        text = _LEAVING_OUT.sub("", str(problem))
        folder = str(self.folder) if self.folder else None
        if folder:
            text = re.sub(rf"^(?:\w+ dataset )?{re.escape(folder)}, episode \d+: ", "", text)
            text = text.replace(f"{folder}/", "").removeprefix(f"{file}: ")
        numbers = tuple(self.numbers[list(episodes)].tolist())
        level, remedy, _ = CHECKS[check]
        self.findings.append(Finding(level, check, folder, file, numbers, camera, text, remedy))

    def blank(self) -> "Notebook":
        """For the same folder."""
        return Notebook(self.folder, self.numbers)

    def sound(self, episodes: np.ndarray) -> np.ndarray:
        """Those of `episodes` that no error blames."""
        faulty = [number for finding in self.findings for number in finding.faulty_episodes]
        return episodes[~np.isin(self.numbers[episodes], faulty)]
