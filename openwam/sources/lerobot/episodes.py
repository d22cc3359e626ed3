"""The episode table: `meta/episodes/` in v3.0, `meta/episodes.jsonl` before."""

import numpy as np
import pandas as pd

from openwam.errors import DataError, MissingFileError, listing, suggestion
from openwam.sources.folder import DatasetFolder
from openwam.sources.lerobot.info import Info
from openwam.sources.lerobot.paths import EpisodeFiles, PathTemplate
from openwam.sources.parquet import open_parquet

MAX_ROWS = 2**32
_LINES_FILE = "meta/episodes.jsonl"


class EpisodeTable:
    """One record for each episode, sorted by number."""

    def __init__(self, folder: DatasetFolder, info: Info) -> None:
        self._chunks_size = info.chunks_size
        parts = folder.find("meta/episodes/**/*.parquet")
        if parts and (info.is_v3 or not folder.has(_LINES_FILE)):
            self.origin = folder.path("meta/episodes")
            self.frame = pd.concat([_read_part(folder.file(name)) for name in parts])
        elif folder.has(_LINES_FILE):
            self.origin = folder.path(_LINES_FILE)
            self.frame = pd.DataFrame(folder.read_json_lines(_LINES_FILE))
        else:
            raise MissingFileError(
                f"{folder.root} has neither meta/episodes/chunk-*/file-*.parquet nor "
                f"{_LINES_FILE}. Either the recording has no episodes or the download is partial."
            )
        if not len(self.frame):
            raise DataError(f"{self.origin} lists no episodes. Record or download some first.")
        order = np.argsort(self.integers("episode_index"), kind="stable")
        self.frame = self.frame.iloc[order].reset_index(drop=True)
        self.numbers, self.lengths = self.integers("episode_index"), self.integers("length")
        self.frame = self.frame.assign(episode_index=self.numbers, length=self.lengths)
        if (repeated := self.numbers[1:][np.diff(self.numbers) == 0]).size:
            raise DataError(
                f"{self.origin} lists these episodes more than once: {listing(repeated)}. "
                "Keep one record for each."
            )
        if self.lengths.sum(dtype=float) > MAX_ROWS:
            raise DataError(f"{self.origin}: the lengths add up to over the limit of {MAX_ROWS}.")

    def __len__(self) -> int:
        return len(self.numbers)

    def has_nulls(self, prefix: str) -> np.ndarray:
        """Which episodes lack a value in a column under `prefix`."""
        names = [name for name in self.frame.columns if str(name).startswith(f"{prefix}/")]
        return self.frame[names].isna().any(axis=1).to_numpy()

    def reals(self, column: str, unused: np.ndarray | bool = False) -> np.ndarray:
        """A column of finite numbers that are not negative; zero for `unused` episodes."""
        if column not in self.frame:
            valid = map(str, self.frame.columns)
            raise DataError(f"{self.origin} has no {column!r}. {suggestion(column, valid)}")
        cells = self.frame[column]
        if cells.dtype == object:
            cells = cells.astype(str)  # Lists and dicts then become NaN, not an exception.
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        values = np.where(unused, 0, values)
        self._require(column, (values > -1e-3) & (values < 2**53), "a number from zero up")
        return values

    def integers(self, column: str, unused: np.ndarray | bool = False) -> np.ndarray:
        values = self.reals(column, unused)
        self._require(column, values % 1 == 0, "a whole number")
        return values.astype(np.int64)

    def files(self, template: PathTemplate, prefix: str, camera: str = "") -> EpisodeFiles:
        """The files that a template and the pointer columns under `prefix` name."""
        values = {"episode_index": self.numbers, "episode_chunk": self.numbers // self._chunks_size}
        unused = self.has_nulls(prefix)
        pointers = (field for field in template.fields if field not in values)
        values |= {field: self.integers(f"{prefix}/{field}", unused) for field in pointers}
        return template.fill(values, len(self), camera)

    def only_task(self, episode: int) -> str:
        """The episode's task, for data whose rows do not name one."""
        tasks = self.frame["tasks"].iloc[episode] if "tasks" in self.frame else []
        match list(tasks) if isinstance(tasks, list | np.ndarray) else [tasks]:
            case [str(task)] if task.strip():
                return task.strip()
        raise DataError(
            f"its prompt cannot be told: {self.origin} gives the tasks {tasks!s:.200}. Add a "
            "'task_index' column and a tasks file, or list exactly one task."
        )

    def _require(self, column: str, is_valid: np.ndarray, expected: str) -> None:
        if not is_valid.all():
            record = self.frame.iloc[int(np.argmin(is_valid))]
            raise DataError(
                f"{self.origin}, episode {record['episode_index']}: {column!r} is "
                f"{record[column]!s:.60}, not {expected}. Correct that record."
            )


def _read_part(path: str) -> pd.DataFrame:
    with open_parquet(path) as file:
        table = file.read([name for name in file.schema.names if not name.startswith("stats/")])
        # The pandas metadata names types to construct, so it is dropped unread.
        return table.replace_schema_metadata().to_pandas(use_threads=False)
