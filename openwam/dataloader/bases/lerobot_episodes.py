"""Choosing a root's episodes: by number, by split, by duration and by the files present."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN, VAL, assign_splits, within_hours
from openwam.errors import (
    ConfigError,
    EmptySplitError,
    MissingFileError,
    ReaderError,
    listing,
    warn,
)
from openwam.sources.camera import Camera
from openwam.sources.folder import read_exclusions
from openwam.sources.lerobot import LeRobotRoot
from openwam.sources.lerobot.info import INFO_FILE, declared_splits


@dataclass(frozen=True)
class Selection:
    """Episodes, each with the range of its steps that is in use."""

    episodes: np.ndarray  # Positions in the root.
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_frame(cls, root: LeRobotRoot, frame: pd.DataFrame) -> "Selection":
        """From episode records as a reader's hooks left them."""
        table, numbers = root.episodes, frame["episode_index"].to_numpy(np.int64)
        if (unknown := np.setdiff1d(numbers, table.numbers)).size:
            raise ReaderError(
                f"The reader lists episodes that {table.origin} lacks: {listing(unknown)}."
            )
        episodes = table.numbers.searchsorted(numbers)
        frame = frame.reindex(columns=["length", "_valid_start", "_valid_end"])
        starts = frame["_valid_start"].fillna(0).to_numpy(np.int64)
        ends = frame["_valid_end"].fillna(frame["length"]).to_numpy(np.int64)
        if (outside := (starts < 0) | (ends > table.lengths[episodes])).any():
            raise ReaderError(
                f"{root.folder.root}: `_valid_start` or `_valid_end` lies outside these episodes: "
                f"{listing(numbers[outside])}."
            )
        return cls(episodes, starts, ends)

    @classmethod
    def whole(cls, episodes: np.ndarray, lengths: np.ndarray) -> "Selection":
        return cls(episodes, np.zeros_like(episodes), lengths[episodes])

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts


def requested(
    root: LeRobotRoot, frame: pd.DataFrame, numbers: Sequence[int] | None
) -> pd.DataFrame:
    """The records of the episodes that the config names."""
    if numbers is None:
        return frame.copy()
    check_named(numbers, root.episodes.numbers, root.folder.root)
    return frame[frame["episode_index"].isin(numbers)].copy()


def check_named(named: Sequence[int], numbers: np.ndarray, root: Path) -> None:
    if unknown := sorted(set(named) - set(numbers.tolist())):
        raise ConfigError(
            f"`episodes` names {listing(unknown)}, which {root} lacks. It has: {listing(numbers)}."
        )


def split_masks(
    root: LeRobotRoot,
    frame: pd.DataFrame,
    split: str,
    settings: ReaderSettings,
    cameras: Sequence[Camera],
) -> tuple[np.ndarray, np.ndarray]:
    """Which records are in `split`, and which in the training split."""
    selection = Selection.from_frame(root, frame)
    splits = _label_splits(root, selection, settings)
    root.locator.locate(selection.episodes[np.isin(splits, [split, TRAIN])])
    skip = settings.skip_missing_episodes
    checked = selection.episodes[np.isin(splits, [split, TRAIN] if skip else [split])]
    lost = incomplete(root, checked, cameras if skip or settings.check_video_files else [], skip)
    splits[np.isin(selection.episodes, lost)] = ""
    return splits == split, splits == TRAIN


def empty_split(
    dataset_name: str, split: str, chosen: Selection, min_steps: int
) -> EmptySplitError:
    if len(chosen):
        cause = (
            f"a window needs {min_steps} steps, and its longest episode has "
            f"{chosen.lengths.max()}. Lower `num_frames`."
        )
    elif split == VAL:
        cause = "no episode is held out. Set `val_fraction`, with two episodes or more."
    else:
        cause = "no episode is left. Check `episodes`, the exclusions and the declared splits."
    return EmptySplitError(f"The {split} split of {dataset_name} is empty: {cause}")


def planned_splits(root: LeRobotRoot, settings: ReaderSettings) -> np.ndarray:
    """The split of each of the root's episodes, or "" for one that is not used.

    Exclusions and a reader's filter come afterwards, so they move no episode between splits.
    """
    numbers = root.episodes.numbers
    is_named = np.isin(numbers, numbers if settings.episodes is None else settings.episodes)
    declared = declared_splits(root.info, root.folder)
    splits = np.full(len(numbers), "", object)
    splits[is_named] = assign_splits(
        numbers[is_named], declared, settings.val_fraction, settings.seed
    )
    splits[np.isin(numbers, read_exclusions(root.folder))] = ""
    return splits


def _label_splits(root: LeRobotRoot, selection: Selection, settings: ReaderSettings) -> np.ndarray:
    numbers = root.episodes.numbers[selection.episodes]
    splits = planned_splits(root, settings)[selection.episodes]
    if (outside := numbers[splits == ""]).size:
        warn(
            f"The `splits` of {root.folder.path(INFO_FILE)} leave these episodes out of training, "
            f"and they are not used: {listing(outside)}."
        )
    root.locator.refuse(root.locator.uncounted(selection.episodes[splits != ""]))
    cut_to_hours(splits, numbers, selection.lengths / root.info.fps, settings)
    return splits


def cut_to_hours(
    splits: np.ndarray, numbers: np.ndarray, seconds: np.ndarray, settings: ReaderSettings
) -> None:
    """Take empty episodes, and training episodes beyond `total_hours`, out of their splits."""
    splits[seconds <= 0] = ""
    if settings.total_hours is not None:
        train = np.flatnonzero(splits == TRAIN)
        hours = seconds[train] / 3600
        is_kept = within_hours(numbers[train], hours, settings.total_hours, settings.seed)
        splits[train[~is_kept]] = ""


def incomplete(
    root: LeRobotRoot, episodes: np.ndarray, cameras: Sequence[Camera], skip: bool
) -> list[int]:
    """The episodes that lack a file. Unless they are to be skipped, any is an error."""
    if root.folder.repository:
        root.folder.fetch(name for camera in cameras for name in camera.missing(episodes).values())
    absences = [root.locator.missing(episodes), *(camera.missing(episodes) for camera in cameras)]
    lost = sorted({episode for absent in absences for episode in absent})
    if not lost:
        return lost
    sources = ["rows", *(f"camera {camera.name!r}" for camera in cameras)]
    details = "; ".join(
        f"{source} of episodes {listing(root.episodes.numbers[list(absent)])}: "
        f"{listing(dict.fromkeys(absent.values()), limit=6)}"
        for source, absent in zip(sources, absences, strict=True)
        if absent
    )
    problem = (
        f"{root.folder.root} lacks files for {len(lost)} of {len(episodes)} episodes ({details})."
    )
    if not skip:
        raise MissingFileError(
            f"{problem} Complete the download, choose other cameras or `episodes`, or set "
            "`skip_missing_episodes: true`."
        )
    warn(f"{problem} Those episodes are skipped.")
    return lost
