"""A LeRobot dataset as a source of episodes. Its videos are never encoded again."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from openwam.caching import ThreadCache
from openwam.convert import statistics
from openwam.convert.episode import Episode, Output, Recording, StoredVideo
from openwam.convert.lerobot_meta import SourceMeta
from openwam.convert.staging import BOOKKEEPING, CLOCK
from openwam.errors import ConfigError, DataError, MissingFileError, listing, suggestion
from openwam.files import file_version
from openwam.sources.lerobot import open_root
from openwam.sources.lerobot.locator import wrong_length
from openwam.sources.lerobot.pictures import PictureCamera
from openwam.sources.lerobot.rows import is_out_of_order, order_counter
from openwam.sources.lerobot.videos import VideoCamera
from openwam.sources.parquet import BadCellError, numeric_layout, open_parquet, to_numpy

_row_groups: ThreadCache[pa.Table] = ThreadCache(1)  # One may hold thousands of episodes.


class LeRobotEpisodes:
    def __init__(
        self, path: Path, cameras: Sequence[str] | None = None, follow_links: bool = False
    ) -> None:
        self.root = root = open_root(path.expanduser(), follow_links)
        everything, features = np.arange(len(root.episodes)), root.info.features
        root.locator.locate(everything)
        declared = [name for name, kind in features.items() if kind.is_camera]
        for name in (name for name in cameras or () if name not in declared):
            raise ConfigError(f"{path} has no camera {name!r}. {suggestion(name, declared)}")
        self._unwanted = set(declared) - set(cameras or declared)
        wanted = [name for name in declared if name not in self._unwanted]
        self._pictures = [name for name in wanted if features[name].dtype == "image"]
        self._videos = {
            name: VideoCamera(root, name, self._row_seconds)
            for name in wanted
            if name not in self._pictures
        }
        for name, camera in self._videos.items():
            if len(missing := camera.missing(everything)) == len(everything):
                others = listing(other for other in declared if other != name)
                raise MissingFileError(
                    f"{root.folder.root} has no video of {name!r}, such as {missing[0]}. Complete "
                    f"the download, or choose with --camera among: {others}."
                )
        self.meta = SourceMeta(root, wanted)

    def recordings(self) -> list[Recording]:
        root, meta = self.root, self.meta.version()

        def version(episode: int) -> str:
            with suppress(OSError):  # Reading says what is missing.
                rows = file_version(root.folder.path(root.locator.file(episode)))
                return str([meta, rows, *(one.version(episode) for one in self._videos.values())])
            return "incomplete"

        numbers = enumerate(root.episodes.numbers.tolist())
        return [Recording(f"episode {number}", version(at), at) for at, number in numbers]

    def output(self) -> Output:
        return Output(
            self.root.info.fps,
            robot_type=self.root.info_document.get("robot_type"),
            tasks=self.meta.task_texts(),
            options={"converter": "lerobot", "without_cameras": sorted(self._unwanted)},
            finish=self.meta.carry_over,
        )

    def read(self, recording: Recording) -> Episode:
        at = recording.key
        rows = self._rows(at)
        names = [name for name in rows.column_names if name not in {*BOOKKEEPING, *self._unwanted}]
        columns = {name: self._column(at, rows, name) for name in names}
        clock = columns.pop(CLOCK, None)
        if clock is None and "timestamp" in rows.column_names:
            clock = self._column(at, rows, "timestamp")
        videos = {name: _stored(camera, at) for name, camera in self._videos.items()}
        features = {
            name: self.meta.feature(name, isinstance(values, np.ndarray | StoredVideo))
            for name, values in (columns | videos).items()
        }
        known = self.meta.camera_statistics(at)
        known |= {name: self._sample(at, name) for name in self._pictures if name not in known}
        return Episode(
            self._tasks(at, rows), columns, videos, features, self.meta.details(at), known, clock
        )

    def _rows(self, episode: int) -> pa.Table:
        root = self.root
        if missing := root.locator.missing(np.array([episode])):
            raise MissingFileError(f"{root.folder.path(missing[episode])} is missing.")
        root.locator.check(np.array([episode]))
        start, length = int(root.locator.first_row[episode]), int(root.episodes.lengths[episode])
        with open_parquet(root.rows.path(episode)) as file:
            if not length or (root.locator.is_per_episode and file.num_rows != length):
                raise DataError(wrong_length(length, file.num_rows, file.path))
            groups = file.group_starts.searchsorted([start, start + length - 1], side="right")
            span = range(file.group_starts[groups[0] - 1], file.group_starts[groups[1]])

            def read() -> pa.Table:
                batches = file.batches(file.schema.names, span, len(span))
                return pa.Table.from_batches(batch for _, batch in batches)

            rows = _row_groups.get((file.path, file_version(file.path), span), read)
        rows = rows.slice(start - span.start, length)
        self._check_order(episode, rows)
        return rows

    def _check_order(self, episode: int, rows: pa.Table) -> None:
        """Rows are numbered anew, which would hide these faults for good."""
        path, names = self.root.rows.path(episode), rows.column_names
        if "episode_index" in names:
            owners = self._column(episode, rows, "episode_index")
            if (strays := owners[owners != self.root.episodes.numbers[episode]]).size:
                raise DataError(f"{path} holds rows of episode {strays[0]}.")
        counter = order_counter(names)
        if counter and is_out_of_order(counter, self._column(episode, rows, counter)):
            raise DataError(f"in {path}, the rows are not in the order of {counter!r}.")

    def _column(self, episode: int, rows: pa.Table, name: str) -> Any:
        cells = rows[name].combine_chunks()
        if name in self._pictures:
            return self._embedded(cells)
        if (layout := numeric_layout(cells)) is None:
            return cells
        try:
            return to_numpy(cells, layout)
        except BadCellError as bad:
            path = self.root.rows.path(episode)
            raise DataError(f"in {path}, {name!r} holds {bad.found} at step {bad.row}.") from None

    def _embedded(self, cells: pa.Array) -> pa.Array:
        """Pictures in files of their own move into the rows."""
        pictures = [one if isinstance(one, dict) else {"bytes": one} for one in cells.to_pylist()]
        for picture in (picture for picture in pictures if picture.get("bytes") is None):
            picture["bytes"] = Path(self.root.folder.file(str(picture.get("path")))).read_bytes()
        return pa.array(pictures, pa.struct({"bytes": pa.binary(), "path": pa.string()}))

    def _sample(self, episode: int, camera: str) -> dict[str, Any]:
        if self.root.info.features[camera].is_depth:
            return {}
        steps = statistics.spread(np.arange(self.root.episodes.lengths[episode]))
        tiles = {step: np.empty(statistics.THUMBNAIL_SHAPE, np.uint8) for step in steps}
        PictureCamera(self.root, camera).draw(episode, tiles)
        return statistics.to_json(statistics.of_pictures(list(tiles.values())))

    def _row_seconds(self, episode: int) -> np.ndarray:
        rows = self._rows(episode)
        if "timestamp" in rows.column_names:
            return self._column(episode, rows, "timestamp").ravel()
        if "frame_index" in rows.column_names:
            return self._column(episode, rows, "frame_index").ravel() / self.root.info.fps
        return np.arange(len(rows)) / self.root.info.fps

    def _tasks(self, episode: int, rows: pa.Table) -> str | list[str]:
        if "task_index" not in rows.column_names:
            return self.root.episodes.only_task(episode)
        numbers = self._column(episode, rows, "task_index").ravel().tolist()
        texts = {number: self.root.tasks.verbatim(number) for number in set(numbers)}
        return [texts[number] for number in numbers]


def _stored(camera: VideoCamera, episode: int) -> StoredVideo:
    with camera.video(episode) as video:
        return StoredVideo(Path(video.path), camera.span(video, episode).start)
