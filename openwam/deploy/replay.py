"""A policy that answers from a recorded episode, to check an evaluation before there is a model."""

import logging
import re
from copy import copy
from typing import Any

import numpy as np

from openwam.dataloader.transforms.multiview import Tile
from openwam.dataloader.windows import Window
from openwam.deploy.bundle import Bundle, chosen_source
from openwam.deploy.capture import Source, sources_of
from openwam.deploy.inference import PolicyError
from openwam.deploy.pipeline import Observation
from openwam.errors import ConfigError, listing, warn

_log = logging.getLogger(__name__)


class ReplayPolicy:
    """Returns the training targets of one episode, from the client's step on.

    Args:
        dataset: A dataset, or its config.
        episode: Its number. Where several folders have it: a folder's name, a colon and the number.
        source: The source of a mixture.
    """

    def __init__(self, dataset: Any, episode: int | str, source: str | None = None) -> None:
        chosen = chosen_source(sources_of(dataset), source)
        self.bundle, self._pipeline = Bundle(chosen.pipeline, chosen.config), chosen.pipeline
        self._reader, self._entry = _find(chosen, str(episode))
        selection = self._reader._selection
        self._steps = range(selection.starts[self._entry], selection.ends[self._entry])
        whole = Window(self._entry, self._steps)
        targets = self._reader._read_window(whole).actions
        self._actions = self._pipeline.packed("action", targets, len(targets))[0]
        self._warn_of_clipping(whole)

    def __len__(self) -> int:
        return len(self._actions)

    def __call__(self, observation: Observation) -> np.ndarray:
        if (step := observation["step"]) >= len(self):
            raise PolicyError(f"The recorded episode ends after {len(self)} actions. Send a reset.")
        if _log.isEnabledFor(logging.INFO):
            _log.info("Step %d, against the recording: %s.", step, self.differences(observation))
        return self._actions[step : step + max(1, self._pipeline.num_frames - 1)]

    def differences(self, observation: Observation) -> str:
        """How far the observation is from the training sample of its step."""
        steps, found = self._steps[observation["step"] :][:1], []
        recorded = self._reader._frames.read(self._entry, steps).pixels[0]
        error = np.asarray(observation["first_frame_image"][0], np.float32) - recorded
        for slot, camera in self._pipeline.layout.cameras.items():
            tile = Tile(camera.top, camera.left, camera.height, camera.width)
            squared = np.square(tile.of(error)).mean()
            likeness = f"{10 * np.log10(255**2 / squared):.0f} dB" if squared else "equal"
            found.append(f"{slot} {likeness}")
        content = self._reader._read_window(Window(self._entry, steps))
        state = self._pipeline.packed("state", content.state, 1)[0]
        gaps = abs(observation["proprio"].numpy() - state)[0]
        found.append(f"state off by {gaps.max():.2g} at most, in dimension {gaps.argmax()}")
        if observation["prompt"] != content.prompt:
            found.append(f"prompt {observation['prompt']!r} for {content.prompt!r}")
        return ", ".join(found)

    def _warn_of_clipping(self, whole: Window) -> None:
        if not (mode := self._reader._normalize_mode):
            return
        raw_reader = copy(self._reader)
        raw_reader._normalize_mode = None
        raw = self._pipeline.packed("action", raw_reader._read_window(whole).actions, len(self))[0]
        unscaled = self._pipeline.model_copy(update={"normalize_mode": None})
        recorded, replayed = (
            unscaled.commands(raw, None),
            self._pipeline.commands(self._actions, None),
        )
        is_lost = abs(replayed - recorded) > 1e-4 * np.maximum(1, abs(recorded).max(axis=0))
        if is_lost.any():
            warn(
                f"{mode} normalization clips {is_lost.any(axis=1).sum()} of the episode's actions, "
                f"in the dimensions {listing(np.flatnonzero(is_lost.any(axis=0)))}. They are "
                "replayed clipped, as a perfect model would give them."
            )


def _find(source: Source, episode: str) -> tuple[Any, int]:
    if not (named := re.fullmatch(r"(?:(.*):)?\s*(\d{1,15})", episode.strip())):
        raise ConfigError(f"The episode is {episode!r}. Give its number, such as 0 or lift_pot:0.")
    folder, number = (named[1] or "").strip("/ "), int(named[2])
    part = f"/{folder}/" if folder else ""
    readers = [reader for reader in source.readers if part in f"/{reader._dataset_dir}/"]
    numbers = {reader: reader._source.numbers[reader._selection.episodes] for reader in readers}
    holders = [reader for reader in readers if number in numbers[reader]]
    if len(holders) == 1:
        return holders[0], int(np.argmax(numbers[holders[0]] == number))
    if holders or not readers:
        folders = listing((reader._dataset_dir for reader in holders or source.readers), limit=6)
        raise ConfigError(
            f"{episode!r} fits {len(holders)} folders. Name one, with the number, as "
            f"FOLDER:{number}. The folders: {folders}."
        )
    raise ConfigError(
        f"The {readers[0].split} split has no episode {number}. It has: "
        f"{listing(np.unique(np.concatenate(list(numbers.values()))))}."
    )
