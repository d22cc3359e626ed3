"""Task texts by number."""

import numpy as np
import pyarrow as pa

from openwam.errors import DataError, MissingFileError, UnknownTaskError, listing
from openwam.sources.folder import DatasetFolder
from openwam.sources.parquet import open_parquet

ANNOTATED_FILE = "meta/tasks_annotated.parquet"
_TABLE_FILE, _LINES_FILE = "meta/tasks.parquet", "meta/tasks.jsonl"
_UNNAMED_INDEX = "__index_level_0__"


class TaskTexts:
    """Texts stay in Arrow: forked workers would copy a million Python strings page by page."""

    def __init__(self, path: str, key: str, numbers: object, texts: object) -> None:
        self._path, self._key = path, key
        try:
            keys = pa.array(numbers).cast(pa.int64())
            self._texts = pa.array(texts).cast(pa.large_string())
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise DataError(f"{path}: each row needs a whole {key} and a text ({error}).") from None
        if keys.null_count:
            raise DataError(f"{path}: a row has no {key}. Add it.")
        self._rows = np.argsort(keys.to_numpy(), kind="stable")
        self._numbers = keys.to_numpy()[self._rows]
        for at in np.flatnonzero(np.diff(self._numbers) == 0):
            if self._texts[self._rows[at]] != self._texts[self._rows[at + 1]]:
                raise DataError(f"{path}: {key} {self._numbers[at]} has two texts. Keep one.")

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def is_in_order(self) -> bool:
        return bool((np.diff(self._rows) > 0).all())

    def __getitem__(self, number: int) -> str:
        return self.verbatim(number).strip()

    def verbatim(self, number: int) -> str:
        at = self._numbers.searchsorted(number)
        if at == len(self._numbers) or self._numbers[at] != number:
            raise UnknownTaskError(f"{self._path} has no {self._key} {number}. Add its text.")
        text = self._texts[self._rows[at]].as_py() or ""
        if not text.strip():
            raise DataError(f"{self._path}: the text of {self._key} {number} is blank. Write one.")
        return text


def read_tasks(folder: DatasetFolder, is_v3: bool) -> TaskTexts:
    if folder.has(_TABLE_FILE) and (is_v3 or not folder.has(_LINES_FILE)):
        return _read_table(folder.file(_TABLE_FILE), "task_index")
    if not folder.has(_LINES_FILE):
        raise MissingFileError(
            f"{folder.root} has neither {_TABLE_FILE} nor {_LINES_FILE}, which hold the prompts. "
            "Complete the download."
        )
    records = folder.read_json_lines(_LINES_FILE)
    numbers, texts = ([record.get(key) for record in records] for key in ("task_index", "task"))
    return TaskTexts(folder.path(_LINES_FILE), "task_index", numbers, texts)


def read_annotated_tasks(folder: DatasetFolder) -> TaskTexts:
    return _read_table(folder.file(ANNOTATED_FILE), "episode_index")


def _read_table(path: str, key: str) -> TaskTexts:
    with open_parquet(path) as file:
        names = file.schema.names
        text = "task" if "task" in names else _UNNAMED_INDEX
        if text not in names:
            raise DataError(f"{path} has no 'task' column. Its columns: {listing(names)}.")
        texts = file.read([text])[0].combine_chunks()
        if not (pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type)):
            raise DataError(f"{path}: {text!r} holds {texts.type}, not the task's text.")
        # pandas stores an evenly spaced index as its start and step, with no column.
        match key not in names and file.schema.pandas_metadata:
            case {"index_columns": [{"name": name, "start": int(start), "step": int(step)}]} if (
                name == key
            ):
                return TaskTexts(path, key, start + step * np.arange(len(texts)), texts)
        return TaskTexts(path, key, file.read([key])[0].combine_chunks(), texts)
