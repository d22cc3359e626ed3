"""The base of every LeRobot reader, with the hooks that OpenWAM subclasses override."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from openwam.config import check_keys, choose
from openwam.dataloader.bases import lerobot_episodes as choosing
from openwam.dataloader.bases.lerobot_config import CONSTRUCTOR_NAMES, build_from_config
from openwam.dataloader.bases.lerobot_statistics import Statistics
from openwam.dataloader.bases.lerobot_vectors import VectorHooks, pooled_statistics
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiLeRobotV3Reader
from openwam.dataloader.bases.window_dataset import Epoch, WindowContent
from openwam.dataloader.cache_budget import share_memory
from openwam.dataloader.canvas import Canvas
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN, known_split
from openwam.dataloader.windows import Window, Windows
from openwam.errors import ConfigError, DatasetError, MissingFileError, listing
from openwam.sources.camera import Camera
from openwam.sources.lerobot import LeRobotSource, open_root
from openwam.sources.lerobot.episodes import read_exclusions
from openwam.sources.lerobot.info import declared_splits
from openwam.sources.lerobot.rows import RowBatch, as_frame
from openwam.sources.lerobot.tasks import TaskTexts, read_annotated_tasks

Info = dict[str, Any]  # meta/info.json


class LeRobotV3Reader(VectorHooks):
    """Windows over one LeRobot root, of v3.0, v2.1 or v2.0.

    The keyword arguments are the config keys. The hooks run in this order: cameras, episodes,
    exclusions, filter, prompts, statistics, post-init. See docs/custom-readers.md.
    """

    SETTINGS: ClassVar[type[ReaderSettings]] = ReaderSettings
    CONFIG_KEYS: ClassVar[tuple[str, ...]] = (
        *ReaderSettings.model_fields,
        *CONSTRUCTOR_NAMES.values(),
    )
    DATASET_NAME = "LeRobotV3"
    NEEDED_COLS: Sequence[str] = ()
    HEAD_CAMERA: str | None = None
    LEFT_WRIST_CAMERA: str | None = None
    RIGHT_WRIST_CAMERA: str | None = None
    PROMPT_SOURCE = "task_index"
    PROMPT_FILE_REQUIRED = True
    WRIST_DECODE_TOLERATED: tuple[type[Exception], ...] = (FileNotFoundError, OSError, RuntimeError)

    _task_texts: TaskTexts | None = None
    _annotated_texts: TaskTexts | None = None

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        *,
        split: str = TRAIN,
        _one_of_many: bool = False,
        **settings: Any,
    ) -> None:
        self._adopt_settings(settings)
        self._one_of_many = _one_of_many
        self._dataset_dir = Path(dataset_dir).expanduser()
        self._root = root = open_root(self._dataset_dir, self._settings.follow_links)
        self._name = f"{self.DATASET_NAME} dataset {self._settings.dataset_id or root.folder.root}"
        self.split = known_split(split, declared_splits(root.info, root.folder), self._name)
        self.fps = root.info.fps
        self._epoch = Epoch()
        info = deepcopy(root.info_document)

        camera_names = self._camera_names(info)
        self._source = LeRobotSource(root, self._needed_columns())
        cameras = [self._source.camera(name) if name else None for name in camera_names]
        canvas = Canvas(
            cameras, self._settings, self._name, root.episodes.numbers, self.WRIST_DECODE_TOLERATED
        )
        self._choose_episodes(info, cameras)
        self._frames = FrameCache(
            canvas,
            self._windows,
            self._settings,
            origin=root.folder.root,
            episodes=self._selection.episodes,
            lengths=root.episodes.lengths,
        )
        if not _one_of_many:
            share_memory([self._frames])
        self._load_prompts()
        self._set_up_vectors()
        # Statistics of raw vectors are pooled, so among many roots they wait until all are open.
        self._unfinished_info = info if _one_of_many and self._raw_widths else None
        if self._unfinished_info is None:
            self._finish(info, partial(pooled_statistics, [self]))

    @classmethod
    def from_config(
        cls, config: Any, split: str = TRAIN
    ) -> "LeRobotV3Reader | MultiLeRobotV3Reader":
        """A reader of the config's root or, where it has several, of them all."""
        return build_from_config(cls, config, split)

    @classmethod
    def _multibucket_wrapper(cls) -> type[MultiLeRobotV3Reader]:
        return MultiLeRobotV3Reader

    def _resolve_cameras(self, info: Info) -> Sequence[str | None]:
        """The head camera, then the others in the order of their tiles."""
        settings, valid = self._settings, self._root.info.color_cameras
        defaults = (self.HEAD_CAMERA, self.LEFT_WRIST_CAMERA, self.RIGHT_WRIST_CAMERA)
        head, *others = settings.camera_layout or defaults
        if choices := settings.head_camera_choices:
            head = next((name for name in choices if name in valid), choices[0])
        return settings.target_camera or head, *others

    def _build_episode_index(self, info: Info) -> pd.DataFrame:
        episodes = choosing.requested(
            self._root, self._root.episodes.frame, self._settings.episodes
        )
        self._add_data_offsets(episodes)
        return episodes

    def _add_data_offsets(self, eps: pd.DataFrame) -> None:
        """Note each episode's first row in its file. Reading goes by the rows, not by this."""
        episodes = self._root.episodes.numbers.searchsorted(eps["episode_index"].to_numpy())
        self._root.locator.locate(episodes)
        eps["_data_row_offset"] = self._root.locator.first_row[episodes]

    def _filter_episodes(self, eps_df: pd.DataFrame) -> pd.DataFrame:
        """Drop episodes, or trim them with the columns `_valid_start` and `_valid_end`."""
        return eps_df

    def _train_min_window_len(self) -> int:
        return 1

    def _n_supervised_action_steps(self, n: int) -> int:
        return n

    def _load_prompts(self) -> None:
        source = choose(self.PROMPT_SOURCE, ("task_index", "episode_annotated"), "PROMPT_SOURCE")
        try:
            if source == "task_index":
                self._task_texts = self._root.tasks
            else:
                self._annotated_texts = read_annotated_tasks(self._root.folder)
        except MissingFileError:
            if self.PROMPT_FILE_REQUIRED:
                raise

    def _resolve_prompt(self, row: pd.Series, win: pd.DataFrame) -> str:
        episode = int(self._root.episodes.numbers.searchsorted(row["episode_index"]))
        return self._stored_prompt(episode, win)

    def _post_init(self, info: Info) -> None:
        """Runs last."""

    def _finish(self, info: Info, find_statistics: Callable[[], Statistics]) -> None:
        self._set_up_statistics(info, find_statistics)
        self._post_init(info)

    def _adopt_settings(self, given: dict[str, Any]) -> None:
        fields = self.SETTINGS.model_fields
        check_keys(
            given, list(dict.fromkeys([*self.CONFIG_KEYS, *fields, *CONSTRUCTOR_NAMES.values()]))
        )
        values = {"normalize_mode": self.DEFAULT_NORMALIZE_MODE}
        values |= {key: value for key, value in given.items() if key in fields}
        values |= {
            key: given[name]
            for key, name in CONSTRUCTOR_NAMES.items()
            if given.get(name) is not None
        }
        self._settings = settings = self.SETTINGS.parse(values)
        self._normalize_mode = settings.normalize_mode
        self._multiview, self._target_camera = settings.multiview, settings.target_camera
        self._camera_layout_param = settings.camera_layout
        self._height, self._width = settings.height, settings.width
        self._raw_action_dim = self.ACTION_DIM

    def _needed_columns(self) -> Sequence[str]:
        return self.NEEDED_COLS

    def _camera_names(self, info: Info) -> Sequence[str | None]:
        names = self._resolve_cameras(info)
        if not names[0]:
            key = "camera_layout" if self._multiview else "target_camera"
            raise ConfigError(
                f"{self._name} needs a head camera: set `{key}`. "
                f"Its colour cameras: {listing(self._root.info.color_cameras)}."
            )
        if self._target_camera and not names[0].endswith(self._target_camera):
            raise ConfigError(
                f"`target_camera` is {self._target_camera!r}, but {type(self).__name__} chooses "
                f"{names[0]!r} itself. Remove that key."
            )
        return names if self._multiview else names[:1]

    def _choose_episodes(self, info: Info, cameras: Sequence[Camera | None]) -> None:
        root, settings = self._root, self._settings
        frame = choosing.requested(root, self._build_episode_index(info), settings.episodes)
        frame = frame[~frame["episode_index"].isin(read_exclusions(root.folder))]
        frame = self._filter_episodes(frame.reset_index(drop=True))
        required = cameras[:1] if settings.black_fill_failed_cameras else cameras
        in_split, in_training = choosing.split_masks(
            root, frame, self.split, settings, [camera for camera in required if camera]
        )
        self._eps_df = frame[in_split].reset_index(drop=True)
        self._selection = chosen = choosing.Selection.from_frame(root, self._eps_df)
        self._training = choosing.Selection.from_frame(root, frame[in_training])

        # Held-out windows are always whole, so that their losses compare.
        min_steps = (
            max(1, self._train_min_window_len()) if self.split == TRAIN else settings.num_frames
        )
        self._windows = Windows(
            chosen.starts, chosen.ends, settings.num_frames, settings.window_stride, min_steps
        )
        # One of many roots may lack samples of its own, and still count towards the statistics.
        if not len(self._windows) and not (self._one_of_many and len(self._training)):
            raise choosing.empty_split(self._name, self.split, chosen, min_steps)
        candidates = np.append(self._training.episodes, chosen.episodes)
        reference = candidates[root.locator.first_row[candidates] >= 0][:1]
        self._source.use(chosen.episodes, int(np.append(reference, candidates)[0]))

    def _read_window(self, window: Window) -> WindowContent:
        episode, steps = int(self._selection.episodes[window.entry]), window.steps
        rows = self._source.rows(episode, steps)
        # A DataFrame costs more than all the rest, so it is made only for hooks that take one.
        win = as_frame(rows) if self._frame_hooks else None
        batch = RowBatch(np.full(len(steps), episode), np.arange(steps.start, steps.stop), rows)
        actions, state = self._window_vectors(batch, win)
        if actions is not None:
            actions = actions[: max(0, self._n_supervised_action_steps(len(steps)))]
        if win is not None and "_resolve_prompt" in self._frame_hooks:
            prompt = self._resolve_prompt(self._eps_df.iloc[window.entry], win)
        else:
            prompt = self._stored_prompt(episode, rows)
        return WindowContent(int(self._root.episodes.numbers[episode]), prompt, actions, state)

    def _identity(self) -> list:
        first_rows = {name: rows.tolist() for name, rows in self._source.head.items()}
        return [self._root.episodes.numbers[self._selection.episodes].tolist(), first_rows]

    @cached_property
    def _frame_hooks(self) -> set[str]:
        hooks = ("_action_20d", "_proprio_20d", "_resolve_prompt")
        return set(filter(self._overrides, hooks))

    def _stored_prompt(self, episode: int, rows: Any) -> str:
        table = self._root.episodes
        try:
            if self._annotated_texts is not None:
                return self._annotated_texts[table.numbers[episode]]
            if self._task_texts is not None and "task_index" in rows:
                return self._task_texts[np.asarray(rows["task_index"])[0].item()]
            return table.only_task(episode)
        except DatasetError as error:
            raise type(error)(f"{self._name}, episode {table.numbers[episode]}: {error}") from None
