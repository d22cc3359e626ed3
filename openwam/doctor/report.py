"""What an examination found, for people and for programs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from openwam.doctor.checks import CHECKS, LEVELS
from openwam.doctor.findings import Finding, Notebook, merged
from openwam.errors import listing

FORMAT_VERSION = 1
_SHOWN = 8


@dataclass(frozen=True)
class Examined:
    folder: str
    format: str
    episodes: tuple[int, ...]  # Their numbers. PACK has none.
    size: str
    frames: int = 0

    @classmethod
    def of(
        cls, notebook: Notebook, form: str, episodes: np.ndarray, lengths: np.ndarray
    ) -> "Examined":
        numbers, frames = tuple(notebook.numbers[episodes].tolist()), int(lengths[episodes].sum())
        size = f"{len(numbers):,} episode{'s' * (len(numbers) != 1)}, {frames:,} frames"
        return cls(str(notebook.folder), form, numbers, size, frames)


@dataclass
class Report:
    examined: list[Examined] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    tasks: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # Folder, text, episodes.

    def note_prompts(self, notebook: Notebook, prompts: dict[int, list[str]]) -> None:
        """Kept so that a missing embedding can be traced to its episodes."""
        by_text = self.tasks[str(notebook.folder)] = {}
        for episode, texts in prompts.items():
            for text in texts:
                by_text.setdefault(text, []).append(int(notebook.numbers[episode]))

    def include(self, notebook: Notebook, examined: Examined | None = None) -> None:
        self.extend(Report([examined] if examined else [], merged(notebook.findings)))

    def extend(self, other: "Report") -> None:
        """A mixture's sources may share a folder, and what they both find counts once."""
        known = set(self.findings)
        self.findings += [found for found in dict.fromkeys(other.findings) if found not in known]
        self.examined += [part for part in other.examined if part not in self.examined]

    def exclusions(self) -> dict[str, list[int]]:
        """By folder, the episodes to leave out. Never all of them: that would cure nothing."""
        faulty: dict[str | None, set[int]] = {}
        for finding in self.findings:
            faulty.setdefault(finding.folder, set()).update(finding.faulty_episodes)
        return {
            part.folder: sorted(faulty[part.folder])
            for part in self.examined
            if faulty.get(part.folder) and not faulty[part.folder].issuperset(part.episodes)
        }

    def lasting_errors(self) -> list[Finding]:
        """Those that the exclusions do not cure."""
        curable = self.exclusions()
        return [
            finding
            for finding in self.findings
            if finding.level == "error"
            and not (finding.faulty_episodes and finding.folder in curable)
        ]

    def counts(self) -> dict[str, int]:
        counts = Counter(finding.level for finding in self.findings)
        return {level: counts[level] for level in LEVELS}

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "counts": self.counts(),
            "examined": [asdict(part) | {"episodes": len(part.episodes)} for part in self.examined],
            "findings": list(map(vars, self._ranked())),
        }

    def as_text(self, shows_all: bool = False) -> str:
        return "\n".join(map(printable, self._lines(None if shows_all else _SHOWN)))

    def _ranked(self) -> list[Finding]:
        order = list(CHECKS)
        return sorted(self.findings, key=lambda f: (LEVELS.index(f.level), order.index(f.check)))

    def _lines(self, limit: int | None) -> Iterator[str]:
        titles = {part.folder: f": {part.format}, {part.size}" for part in self.examined}
        groups: dict[str | None, dict[tuple, list[Finding]]] = {folder: {} for folder in titles}
        for finding in self._ranked():
            kind = finding.level, finding.check, finding.remedy
            groups.setdefault(finding.folder, {}).setdefault(kind, []).append(finding)
        for folder, kinds in groups.items():
            yield f"{folder}{titles.get(folder, '')}" if folder else "The config"
            for (level, check, remedy), findings in kinds.items():
                yield f"  {level}: {check}"
                shown = findings[: None if check == "layout" else limit]
                yield from (f"    {_described(finding, limit)}" for finding in shown)
                if rest := len(findings) - len(shown):
                    yield f"    ... and {rest} more, which --all shows."
                yield f"    Remedy: {remedy}"
        counts = (f"{n} {level}{'s' * (n != 1)}" for level, n in self.counts().items())
        yield f"{', '.join(counts)}."


def _described(finding: Finding, limit: int | None) -> str:
    count = len(finding.episodes)
    places = (
        count and f"episode{'s' * (count > 1)} {listing(finding.episodes, limit or count)}",
        finding.camera and f"camera {finding.camera!r}",
        finding.file not in (None, *finding.problem.replace(",", " ").split()) and finding.file,
    )
    where = ", ".join(map(str, filter(None, places)))
    return f"{where}: {finding.problem}" if where else finding.problem


def printable(line: str) -> str:
    """A dataset's names must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
