"""The HDF5 folders of RoboTwin and RoboDojo as episodes, read by the readers that train on them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from openwam.convert.episode import Episode, Recording
from openwam.dataloader.bases.two_arm_benchmark import TwoArmHdf5Reader
from openwam.errors import ConfigError, DataError, EmptySplitError, MissingFileError
from openwam.files import file_version
from openwam.sources.folder import DatasetFolder, named_folders, read_exclusions
from openwam.sources.source import finite_vectors

_IMAGES = "observation.images."


class TwoArmEpisodes:
    def __init__(
        self,
        reader: type[TwoArmHdf5Reader],
        path: Path,
        settings: Mapping[str, Any],
        cameras: Sequence[str] | None = None,
    ) -> None:
        """`settings` are keys of the reader's config."""
        if not path.expanduser().is_dir():
            raise ConfigError(f"{path} is not a folder.")
        self._reader, [self._top] = reader, named_folders(path)
        self._given = {key: value for key, value in settings.items() if value is not None}
        self._settings = reader._parse_settings(self._given)
        convention = reader.CONVENTION
        new_names = {name: names[-1] for names in convention.cameras for name in names}
        chosen = cameras or [names[0] for names in convention.cameras]
        self._cameras = {new_names.get(name, _IMAGES + name): name for name in chosen}
        # Not those that only choose episodes: a run with other tasks may resume this one.
        self.options = {
            "converter": convention.name.lower(),
            "action_mode": self._settings.action_mode or "eef",
            "variant": self._settings.variant,
            "cameras": list(self._cameras),
        }

    def recordings(self) -> list[Recording]:
        """No HDF5 file is opened, so a bad one fails on its own, later."""
        layout, follow_links = self._settings.layout(), self._settings.follow_links
        recordings = []
        for path in layout.find(self._top, self._settings.tasks, follow_links):
            folder = DatasetFolder(path, follow_links)
            files, excluded = self._reader._episode_files(folder), read_exclusions(folder)
            if not files:
                raise MissingFileError(f"{path} has no episodes. Complete the download.")
            for number in sorted(files.keys() - set(excluded)):
                version = []
                for name in (files[number], f"instructions/episode{number}.json"):
                    with suppress(OSError):
                        version.append(file_version(folder.path(name)))
                name = os.path.relpath(path / files[number], self._top)
                recordings.append(Recording(name, str(version), (path, number, files[number])))
        if not recordings:
            top = DatasetFolder(self._top, follow_links)
            raise ConfigError(
                f"{top.root} holds no <task>/{layout.leaves[0]}/data/episode*.hdf5. Correct SRC, "
                "--embodiment or --variant."
            )
        return recordings

    def read(self, recording: Recording) -> Episode:
        path, number, file = recording.key
        # Listing the folder for each of its episodes would take quadratic time.
        listed = {"_episode_files": staticmethod(lambda folder: {number: file})}
        of_one = type(self._reader.__name__, (self._reader,), listed)
        head = next(iter(self._cameras.values()))
        alone: dict[str, Any] = {"normalize_mode": None, "frame_cache_gb": 0}
        try:
            reader = of_one(path, **self._given, **alone, target_camera=head)
        except EmptySplitError:
            raise DataError("it has fewer than 2 steps, and so no action.") from None
        [rows] = reader._source.scan(np.array([0]))
        states = finite_vectors(reader._source, rows, reader._raw_vectors)["state"].astype("f4")
        stored, convention = reader._color_cameras, reader.CONVENTION
        videos = {
            new: reader._camera(convention.stored_camera(name, stored), True).frames(0)
            for new, name in self._cameras.items()
        }
        names = list(convention.state.names) if self.options["action_mode"] == "eef" else None
        # As a feature, RoboDojo's guess of the poses' frame has to agree among all episodes.
        feature = {"names": names} | (
            {"variant": reader.variant} if hasattr(reader, "variant") else {}
        )
        return Episode(
            # A row has one task, so the wordings take turns.
            list(islice(cycle(reader.instructions(0)), len(states))),
            {"observation.state": states, "action": np.concatenate([states[1:], states[-1:]])},
            videos,
            features={"observation.state": feature, "action": feature | {"is_next_state": True}},
            details={"task_name": reader.task_name, "source_path": recording.name},
            robot_type=path.name.removesuffix("_clean_50").removesuffix("_randomized_500"),
        )
