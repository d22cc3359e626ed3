"""The base of readers of HDF5 files, one for each episode."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from xxhash import xxh3_64_intdigest

from openwam.caching import ThreadCache
from openwam.dataloader.bases.episode_reader import EpisodeReader
from openwam.dataloader.bases.lerobot_config import build_on_roots, read_config
from openwam.dataloader.bases.lerobot_episodes import Selection, check_named, cut_to_hours
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.bases.window_dataset import Epoch, WindowContent
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN, assign_splits, known_split
from openwam.dataloader.visit import current_visit
from openwam.dataloader.windows import Window
from openwam.errors import ConfigError, DataError, EmptySplitError, MissingFileError, suggestion
from openwam.sources.camera import Camera
from openwam.sources.folder import DatasetFolder, named_folders, once_each, read_exclusions
from openwam.sources.hdf5 import Hdf5File, Hdf5Source, JpegCamera
from openwam.sources.source import RowBatch, Rows

_instructions: ThreadCache[list[str]] = ThreadCache(
    32 * 2**20, lambda texts: 500 + sum(60 + len(text) for text in texts)
)


class Hdf5Reader(EpisodeReader):
    """Windows over one folder of episode files. See docs/benchmarks/your-own.md."""

    DATASET_NAME = "HDF5"
    EPISODE_FOLDER = "data"
    EPISODE_FILE = r"episode_?(\d{1,15})\.(?:hdf5|h5)"  # The group is the episode's number.
    COLUMNS: ClassVar[Mapping[str, int | None]] = {}  # Numeric datasets, with their widths.
    CAMERA_DATASET = "observation/{}/rgb"
    UNMARKED_JPEGS_ARE_BGR = False
    ACTIONS_ARE_NEXT_STATES = False
    FPS: float

    _source: Hdf5Source

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        *,
        split: str = TRAIN,
        _one_of_many: bool = False,
        **settings: Any,
    ) -> None:
        self._adopt_settings(settings)
        self._one_of_many, self.fps, self._epoch = _one_of_many, self.FPS, Epoch()
        self._dataset_dir = Path(os.path.abspath(os.path.expanduser(dataset_dir)))
        folder = DatasetFolder(self._dataset_dir, self._settings.follow_links)
        self._name = f"{self.DATASET_NAME} dataset {self._settings.dataset_id or folder.root}"
        self.split = known_split(split, {}, self._name)
        self._source, splits = self._open(folder, self._settings)
        cut_to_hours(splits, self._source.numbers, self._source.lengths / self.fps, self._settings)
        self._selection, self._training = (
            Selection.whole(np.flatnonzero(splits == name), self._source.lengths)
            for name in (self.split, TRAIN)
        )
        self._lay_windows()
        self._reference = int(np.append(self._training.episodes, self._selection.episodes)[0])
        self._source.use(self._reference)
        names = self._camera_names({})
        self._cameras = [self._camera(name, name == names[0]) if name else None for name in names]
        self._set_up_frames(self._new_canvas(self._cameras))
        self._finish_or_wait({})

    @classmethod
    def from_config(cls, config: Any, split: str = TRAIN) -> Any:
        """A reader of the config's folder or, where it has several, of them all."""
        values, keywords = read_config(cls, config)
        settings = cls._parse_settings(keywords)
        folders = cls._find_folders(named_folders(values.get("dataset_dir")), settings)
        return cls._build_on(folders, split, keywords, settings)

    @classmethod
    def _find_folders(cls, named: list[Path], settings: Any) -> list[Path]:
        """The folders of episodes that those of `dataset_dir` stand for."""
        return named

    @classmethod
    def _columns(cls, settings: Any) -> Mapping[str, int | None]:
        """The first one gives each episode's length."""
        return cls.COLUMNS

    @abstractmethod
    def _read_instructions(self, episode: int) -> list[str]:
        """An episode's prompts. Training draws one for each sample; validation takes the first."""

    def _camera_datasets(self, file: Hdf5File) -> dict[str, str]:
        group = self.CAMERA_DATASET.partition("{}")[0]
        datasets = {name: self.CAMERA_DATASET.format(name) for name in file.children(group)}
        return {
            name: dataset for name, dataset in datasets.items() if file.get(dataset) is not None
        }

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample, source = super().__getitem__(index), self._source
        episode = self._selection.episodes[self._windows[index].entry]
        sample["episode_path"] = f"{source.folder.root}/{source.names[episode]}"
        sample["episode_length"] = int(source.lengths[episode])
        return sample

    def prompts(self) -> Iterator[str]:
        """Every prompt that a sample can have."""
        for episode in self._selection.episodes.tolist():
            yield from self.instructions(episode)[: None if self.split == TRAIN else 1]

    def instructions(self, episode: int) -> list[str]:
        texts = [text.strip() for text in self._read_instructions(episode)]
        if not any(texts):
            raise self._source.damaged(episode, "its instruction is blank.")
        return [text for text in texts if text]

    @classmethod
    def _multibucket_wrapper(cls) -> type[MultiReader]:
        return MultiReader

    @classmethod
    def _build_on(
        cls, paths: list[Path], split: str, keywords: dict[str, Any], settings: ReaderSettings
    ) -> Any:
        folders = {path: DatasetFolder(path, settings.follow_links) for path in once_each(paths)}

        def training_seconds(path: Path) -> float:
            source, splits = cls._open(folders[path], settings)
            return source.lengths[splits == TRAIN].sum() / cls.FPS

        return build_on_roots(cls, list(folders), split, keywords, settings, training_seconds)

    @classmethod
    def _episode_files(cls, folder: DatasetFolder) -> dict[int, str]:
        files: dict[int, str] = {}
        for child in folder.children(cls.EPISODE_FOLDER):
            if match := re.fullmatch(cls.EPISODE_FILE, child, re.IGNORECASE):
                name = os.path.normpath(os.path.join(cls.EPISODE_FOLDER, child))
                if (other := files.setdefault(int(match[1]), name)) != name:
                    raise DataError(
                        f"{folder.root}: {other} and {name} have one number. Rename one."
                    )
        return files

    @classmethod
    def _open(
        cls, folder: DatasetFolder, settings: ReaderSettings
    ) -> tuple[Hdf5Source, np.ndarray]:
        """The episodes in use, and the split of each. Exclusions move none between splits."""
        files = cls._episode_files(folder)
        if not files:
            raise MissingFileError(
                f"{folder.path(cls.EPISODE_FOLDER)} has no files like episode0.hdf5. "
                "Correct `dataset_dir`, or complete the download."
            )
        used, splits = cls._choose_files(folder, files, settings)
        columns = cls._columns(settings)
        return Hdf5Source(folder, used, columns, clock=next(iter(columns))), splits

    @staticmethod
    def _choose_files(
        folder: DatasetFolder, files: Mapping[int, str], settings: ReaderSettings
    ) -> tuple[dict[int, str], np.ndarray]:
        numbers = np.array(sorted(files))
        if settings.episodes is not None:
            check_named(settings.episodes, numbers, folder.root)
            numbers = numbers[np.isin(numbers, settings.episodes)]
        splits = assign_splits(numbers, {}, settings.val_fraction, settings.seed)
        is_used = ~np.isin(numbers, read_exclusions(folder))
        if not is_used.any():
            raise EmptySplitError(f"No episode of {folder.root} is left after the exclusions.")
        return {number: files[number] for number in numbers[is_used].tolist()}, splits[is_used]

    @cached_property
    def _stored_cameras(self) -> dict[str, str]:
        with self._source.open(self._reference) as file:
            return self._camera_datasets(file)

    @property
    def _color_cameras(self) -> Sequence[str]:
        return list(self._stored_cameras)

    def _camera(self, name: str, is_head: bool) -> Camera:
        stored = self._stored_cameras
        if name not in stored and (is_head or not self._settings.black_fill_failed_cameras):
            raise ConfigError(
                f"{self._source.path(self._reference)} has no camera {name!r}. "
                f"{suggestion(name, stored)}"
            )
        dataset = stored.get(name, self.CAMERA_DATASET.format(name))
        return JpegCamera(self._source, name, dataset, self.UNMARKED_JPEGS_ARE_BGR)

    def _train_min_window_len(self) -> int:
        return 1 + self.ACTIONS_ARE_NEXT_STATES

    def _raw_vectors(self, rows: Rows) -> dict[str, np.ndarray]:
        vectors = super()._raw_vectors(rows)
        return {"action": vectors["state"]} | vectors if self.ACTIONS_ARE_NEXT_STATES else vectors

    def _read_window(self, window: Window) -> WindowContent:
        episode, steps = int(self._selection.episodes[window.entry]), window.steps
        rows = self._source.rows(episode, steps)
        batch = RowBatch(np.full(len(steps), episode), np.arange(steps.start, steps.stop), rows)
        actions, state = self._window_vectors(batch, None)
        if actions is not None:
            actions = actions[self.ACTIONS_ARE_NEXT_STATES :]
            actions = actions[: max(0, self._n_supervised_action_steps(len(steps)))]
        number = int(self._source.numbers[episode])
        return WindowContent(number, self._prompt(episode, steps.start), actions, state)

    def _prompt(self, episode: int, start: int) -> str:
        texts = _instructions.get((self._source.key, episode), lambda: self.instructions(episode))
        if self.split != TRAIN or len(texts) == 1:
            return texts[0]
        visit = (self._settings.seed, self._epoch.get(), current_visit().repeat)
        draw = f"{visit} {self._first_index} {episode} {start}"
        return texts[xxh3_64_intdigest(draw.encode()) % len(texts)]
