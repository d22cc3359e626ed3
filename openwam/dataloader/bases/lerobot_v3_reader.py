"""The base of every LeRobot reader, with the hooks that OpenWAM subclasses override."""

import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from openwam.config import choose
from openwam.dataloader.bases import lerobot_episodes as choosing
from openwam.dataloader.bases.episode_reader import EpisodeReader, Info
from openwam.dataloader.bases.lerobot_config import build_from_config
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiLeRobotV3Reader
from openwam.dataloader.bases.window_dataset import Epoch, WindowContent
from openwam.dataloader.splits import TRAIN, known_split
from openwam.dataloader.window_tasks import task_rows
from openwam.dataloader.windows import Window
from openwam.errors import DatasetError, MissingFileError
from openwam.sources.camera import Camera
from openwam.sources.folder import read_exclusions
from openwam.sources.lerobot import LeRobotSource, open_root
from openwam.sources.lerobot.info import declared_splits
from openwam.sources.lerobot.rows import as_frame
from openwam.sources.lerobot.tasks import TaskTexts, read_annotated_tasks
from openwam.sources.source import RowBatch


class LeRobotV3Reader(EpisodeReader):
    """Windows over one LeRobot root, of v3.0, v2.1 or v2.0.

    The keyword arguments are the config keys. The hooks run in this order: cameras, episodes,
    exclusions, filter, prompts, statistics, post-init. See docs/custom-readers.md.
    """

    DATASET_NAME = "LeRobotV3"
    NEEDED_COLS: Sequence[str] = ()
    PROMPT_SOURCE = "task_index"
    PROMPT_FILE_REQUIRED = True

    _source: LeRobotSource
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
        canvas = self._new_canvas(cameras)
        self._choose_episodes(info, cameras)
        self._set_up_frames(canvas)
        self._load_prompts()
        self._finish_or_wait(info)

    @classmethod
    def from_config(
        cls, config: Any, split: str = TRAIN
    ) -> "LeRobotV3Reader | MultiLeRobotV3Reader":
        """A reader of the config's root or, where it has several, of them all."""
        return build_from_config(cls, config, split)

    @classmethod
    def _multibucket_wrapper(cls) -> type[MultiLeRobotV3Reader]:
        return MultiLeRobotV3Reader

    @property
    def _color_cameras(self) -> Sequence[str]:
        return self._root.info.color_cameras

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

    def _needed_columns(self) -> Sequence[str]:
        return self.NEEDED_COLS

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
        self._lay_windows()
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

    def prompts(self) -> Iterator[str]:
        if "_resolve_prompt" in self._frame_hooks:
            return super().prompts()
        found = task_rows(self._source, self._selection.episodes, self._windows)
        return (self._stored_prompt(episode, rows) for episode, rows in found)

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
