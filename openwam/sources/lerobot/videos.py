"""A camera whose frames are in MP4 files."""

import uuid
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xxhash import xxh3_64_hexdigest

from openwam.caching import ThreadCache
from openwam.errors import DataError, MissingFileError
from openwam.files import file_version
from openwam.shared import WarnOnce
from openwam.sources.lerobot.info import INFO_FILE
from openwam.sources.lerobot.placement import Claim, place_episodes
from openwam.sources.lerobot.root import LeRobotRoot
from openwam.video.decoder import VideoFile
from openwam.video.scale import draw_frame

_REMEDY = "Export the episode again or leave it out of `episodes`."
_UNLISTED = "the episode table gives no video"
_placements: ThreadCache[dict[int, range | str]] = ThreadCache(
    50_000, lambda places: 50 + len(places)
)
_claim_digests: ThreadCache[str] = ThreadCache(10_000)


class VideoCamera:
    def __init__(
        self, root: LeRobotRoot, name: str, row_seconds: Callable[[int], np.ndarray]
    ) -> None:
        if root.info.video_path is None:
            raise DataError(
                f"{root.folder.path(INFO_FILE)} declares the video {name!r}, but its video_path "
                "is null. Add the template of the video files."
            )
        self.name, self._root, self._row_seconds = name, root, row_seconds
        table, template, prefix = root.episodes, root.template("video_path"), f"videos/{name}"
        self._is_absent = table.has_nulls(prefix)
        self._files = table.files(template, prefix, name)
        if template.is_per_episode and f"{prefix}/from_timestamp" not in table.frame:
            self.from_seconds, self._to = np.zeros(len(table)), np.full(len(table), np.inf)
        else:
            self.from_seconds = table.reals(f"{prefix}/from_timestamp", self._is_absent)
            self._to = table.reals(f"{prefix}/to_timestamp", self._is_absent)
        order = np.lexsort((self.from_seconds, self._files.file_of))
        self._in_file_order = order[((table.lengths > 0) & ~self._is_absent)[order]]
        self._sorted_files = self._files.file_of[self._in_file_order]
        self._cache_key = uuid.uuid4().int
        self.report: Callable[[str, int], None] = WarnOnce(2)  # An oddity, and which of the two.

    def missing(self, episodes: np.ndarray) -> dict[int, str]:
        files, folder = self._files, self._root.folder
        absent = [
            at for at in np.unique(files.file_of[episodes]) if not folder.has(files.names[at])
        ]
        lost = episodes[np.isin(files.file_of[episodes], absent)]
        unlisted = dict.fromkeys(episodes[self._is_absent[episodes]].tolist(), _UNLISTED)
        return {episode: files.name(episode) for episode in lost.tolist()} | unlisted

    def version(self, episode: int) -> str:
        name, file = self.file_name(episode), int(self._files.file_of[episode])
        # Where an episode lies depends on what every episode of its file claims.
        claims = _claim_digests.get((self._cache_key, file), lambda: self._claim_digest(file))
        return f"{name} {file_version(self._root.folder.path(name))} {claims}"

    def groups(self, episode: int, steps: Sequence[int]) -> list[range]:
        with self.video(episode) as video:
            first, length = self.span(video, episode).start, self._root.episodes.lengths[episode]
            groups = video.index.groups([first + step for step in steps])
        return [range(max(start - first, 0), min(stop - first, length)) for start, stop in groups]

    def draw(self, episode: int, tiles: Mapping[int, np.ndarray]) -> None:
        with self.video(episode) as video:
            first = self.span(video, episode).start
            for frame, picture in video.decode([first + step for step in tiles]):
                draw_frame(picture, tiles[frame - first])

    def file_name(self, episode: int) -> str:
        if self._is_absent[episode]:
            raise MissingFileError(f"{_UNLISTED}. {_REMEDY}")
        return self._files.name(episode)

    def video(self, episode: int) -> VideoFile:
        return VideoFile(self._root.folder.file(self.file_name(episode)))

    def _episodes_in(self, file: int) -> np.ndarray:
        first, stop = self._sorted_files.searchsorted([file, file + 1])
        return self._in_file_order[first:stop]

    def _claim_digest(self, file: int) -> str:
        table, episodes = self._root.episodes, self._episodes_in(file)
        claims = [
            part[episodes] for part in (table.numbers, self.from_seconds, self._to, table.lengths)
        ]
        return xxh3_64_hexdigest(np.append(claims, self._root.info.fps).astype("<f8").tobytes())

    def span(self, video: VideoFile, episode: int) -> range:
        """The episode's frames: one for each row, and then any tail of a discarded take."""
        file = int(self._files.file_of[episode])
        key = (self._cache_key, file, video.version)
        place = _placements.get(key, lambda: self._place(video, file))[episode]
        if isinstance(place, str):
            raise DataError(f"in {video.path}, {place}. {_REMEDY}")
        length = self._root.episodes.lengths[episode]
        if len(place) != length and not (
            len(place) > length and self._is_tail(video, episode, place)
        ):
            detail = ", whose times do not match the rows'" if len(place) > length else ""
            raise DataError(
                f"the episode has {length} rows, but {video.path} holds {len(place)} frames for "
                f"it{detail}. {_REMEDY}"
            )
        return place

    def _is_tail(self, video: VideoFile, episode: int, place: range) -> bool:
        """Whether the surplus frames all come after the last row."""
        row_seconds = self._row_seconds(episode)
        frame_seconds = video.index.pts_seconds[place.start :][: len(row_seconds)]
        gaps = np.abs(frame_seconds - frame_seconds[0] - row_seconds)
        return bool(gaps.max() * self._root.info.fps < 0.75)

    def _place(self, video: VideoFile, file: int) -> dict[int, range | str]:
        episodes = self._episodes_in(file)
        table, times, fps = self._root.episodes, video.index.pts_seconds, self._root.info.fps
        columns = (
            column[episodes].tolist() for column in (self.from_seconds, self._to, table.lengths)
        )
        places = place_episodes(video.index, list(map(Claim, *columns)), fps)

        # After a bad merge, two episodes claim the same frames, and nothing says whose they are.
        reach = 0
        for at in range(1, len(episodes)):
            earlier, later = episodes[reach], episodes[at]
            if self.from_seconds[later] < self._to[earlier] - 0.5 / fps:
                places[reach] = places[at] = (
                    f"episodes {table.numbers[earlier]} and {table.numbers[later]} both claim the "
                    f"frames from {self.from_seconds[later]:.3f} s on"
                )
            reach = at if self._to[later] > self._to[earlier] else reach

        if isinstance(last := places[-1], range) and last.stop < len(times) and len(places) > 1:
            self.report(
                f"{video.path} has {len(times)} frames, but its episodes claim only the first "
                f"{last.stop}. That is right if later episodes were removed from the metadata.",
                1,
            )
        seconds = times[-1] - times[0]
        if seconds and abs(seconds * fps - (len(times) - 1)) > max(0.5, len(times) / 2000):
            self.report(
                f"{video.path} runs at {(len(times) - 1) / seconds:.5g} fps, but {INFO_FILE} says "
                f"{fps:g}. Where their counts agree, row k is paired with frame k regardless.",
                0,
            )
        return dict(zip(episodes.tolist(), places, strict=True))
