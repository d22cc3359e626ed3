"""A folder of episodes, as the rows and cameras that a reader asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from openwam.caching import ThreadCache
from openwam.errors import DataError
from openwam.files import file_version
from openwam.sources.folder import EXCLUSIONS_FILE, DatasetFolder
from openwam.sources.hdf5 import Hdf5Source
from openwam.sources.omnisharing.cameras import CoverageError, Stream
from openwam.sources.omnisharing.episode import Episode, opened_episode
from openwam.sources.omnisharing.layout import Layout
from openwam.sources.omnisharing.names import EpisodeName
from openwam.video.scale import draw_frame

_RULES_VERSION = 1  # Of which rows an episode has, and which frame each row gets.
_LISTED_FAILURES = 10
_alignments: ThreadCache[tuple[Stream, np.ndarray]] = ThreadCache(
    32 * 2**20, lambda alignment: 2000 + 2 * alignment[1].nbytes
)


@dataclass(frozen=True)
class Needs:
    """What every episode must have."""

    cameras: tuple[str, ...]  # The head camera first.
    max_gap_ms: float
    skip_uncovered: bool  # An episode that its cameras do not cover then has no rows.
    layout: Layout
    read: Callable[[Episode], dict[str, np.ndarray]]  # Gives the "action" and the "state".
    needs_task: bool


class OmniSharingSource(Hdf5Source):
    def __init__(self, folder: DatasetFolder, files: Mapping[int, str], needs: Needs) -> None:
        self.needs = needs
        self.rules = f"omnisharing {_RULES_VERSION} {needs.cameras} {needs.max_gap_ms}"
        key = f"{self.rules} {needs.skip_uncovered} {needs.layout} {needs.needs_task}"
        columns = dict.fromkeys(("action", "state") if needs.layout.joints else ())
        super().__init__(folder, files, columns, clock=key)

    def episode(self, episode: int) -> Episode:
        return Episode(self.path(episode))

    def damaged(self, episode: int, problem: str) -> DataError:
        return super().damaged(episode, f"{problem} Its number is {self.numbers[episode]}.")

    def _describe(self, failures: Mapping[str, DataError]) -> str:
        causes = "".join(f"\n  {error}" for error in list(failures.values())[:_LISTED_FAILURES])
        numbers = [EpisodeName.parse(name).number for name in failures]
        remedy = (
            "Choose other cameras, raise `max_camera_gap_ms`, or set `skip_missing_episodes: true`."
            if all(isinstance(error, CoverageError) for error in failures.values())
            else f"To leave them out, add their numbers to {self.folder.path(EXCLUSIONS_FILE)}: "
            f'{{"episode_indices": {numbers}}}.'
        )
        return f"{len(failures)} of {len(self.names)} episodes cannot be used:{causes}\n{remedy}"

    def _count_steps(self, name: str) -> int:
        needs = self.needs
        try:
            with opened_episode(self.folder.path(name)) as episode:
                needs.read(episode)
                needs.layout.pad_columns(episode)
                if needs.needs_task and not episode.task:
                    raise DataError(f"{episode.path} has no task text. Set `prompt`.")
                clock, rows = episode.timeline(needs.cameras)
                for camera in needs.cameras:
                    episode.camera(camera).aligned_to(clock, rows, needs.max_gap_ms)
                return rows
        except CoverageError:
            if needs.skip_uncovered:
                return 0
            raise

    def _read(self, episode: int) -> dict[str, np.ndarray]:
        with opened_episode(self.path(episode)) as recording:
            return self.needs.read(recording)


class AlignedCamera:
    """Shows, for each row, the frame that is nearest in time."""

    def __init__(self, source: OmniSharingSource, name: str) -> None:
        self._source, self.name = source, name

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        """Nothing: the pictures come with the rows."""
        return {}

    def version(self, episode: int) -> str:
        source = self._source
        return f"{source.names[episode]} {file_version(source.path(episode))} {source.rules}"

    def groups(self, episode: int, steps: Sequence[int]) -> list[range]:
        stream, frames = self._alignment(episode)
        with stream.video() as video:
            groups = video.index.groups(frames[list(steps)].tolist())
        return [range(*frames.searchsorted(group)) for group in groups]

    def draw(self, episode: int, tiles: Mapping[int, np.ndarray]) -> None:
        stream, frames = self._alignment(episode)
        steps = sorted(tiles)
        for step, picture in zip(steps, stream.pictures(frames[steps].tolist()), strict=True):
            draw_frame(picture, tiles[step])

    def _alignment(self, episode: int) -> tuple[Stream, np.ndarray]:
        def align() -> tuple[Stream, np.ndarray]:
            recording, needs = self._source.episode(episode), self._source.needs
            stream = recording.camera(self.name)
            return stream, stream.aligned_to(*recording.timeline(needs.cameras), needs.max_gap_ms)

        return _alignments.get((self._source.key, self.name, self.version(episode)), align)
