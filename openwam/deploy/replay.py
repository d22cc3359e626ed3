"""A policy that answers from a recorded episode, to check an evaluation before there is a model."""

import logging
import re
from typing import Any

import numpy as np

from openwam.dataloader.transforms.multiview import Tile
from openwam.deploy.bundle import Bundle, chosen_source
from openwam.deploy.capture import Source, sources_of
from openwam.deploy.inference import PolicyError
from openwam.deploy.pipeline import Observation
from openwam.deploy.recorded import Recorded, shelves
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
        self.bundle = Bundle(chosen.pipeline, chosen.config)
        self._episode = _find(chosen, str(episode))
        recorded, replayed = self._episode.round_trip()
        is_lost = abs(replayed - recorded) > 1e-4 * abs(recorded).max(axis=0, initial=1)
        if is_lost.any():
            warn(
                f"Preprocessing clips or changes {is_lost.any(axis=1).sum()} of the episode's "
                f"actions, in the dimensions {listing(np.flatnonzero(is_lost.any(axis=0)))}. They "
                "are replayed as a perfect model would give them, not as they were recorded."
            )

    def __len__(self) -> int:
        return len(self._episode)

    def __call__(self, observation: Observation) -> np.ndarray:
        if (step := observation["step"]) >= len(self):
            raise PolicyError(f"The recorded episode ends after {len(self)} actions. Send a reset.")
        if _log.isEnabledFor(logging.INFO):
            _log.info("Step %d, against the recording: %s.", step, self.differences(observation))
        return self._episode.targets(step)

    def differences(self, observation: Observation) -> str:
        """How far the observation is from the training sample of its step."""
        recorded, found = self._episode.compare(observation), []
        for slot, camera in self.bundle.pipeline.layout.cameras.items():
            tile = Tile(camera.top, camera.left, camera.height, camera.width)
            squared = np.square(tile.of(recorded.pixel_errors)).mean()
            likeness = f"{10 * np.log10(255**2 / squared):.0f} dB" if squared else "equal"
            found.append(f"{slot} {likeness}")
        gaps = abs(observation["proprio"].numpy()[0, : recorded.proprio.size] - recorded.proprio[0])
        found.append(f"state off by {gaps.max():.2g} at most, in dimension {gaps.argmax()}")
        if observation["prompt"] != recorded.prompt:
            found.append(f"prompt {observation['prompt']!r} for {recorded.prompt!r}")
        return ", ".join(found)


def _find(source: Source, episode: str) -> Recorded:
    if not (named := re.fullmatch(r"(?:(.*):)?\s*(\d{1,15})", episode.strip())):
        raise ConfigError(f"The episode is {episode!r}. Give its number, such as 0 or lift_pot:0.")
    folder, number, every = (named[1] or "").strip("/ "), int(named[2]), list(shelves(source))
    named_ones = [shelf for shelf in every if not folder or f"/{folder}/" in f"/{shelf.folder}/"]
    holders = [shelf for shelf in named_ones if number in shelf.numbers]
    if len(holders) == 1:
        return holders[0].episode(number)
    if holders or not named_ones:
        raise ConfigError(
            f"{episode!r} fits {len(holders)} folders. Name one, as in FOLDER:{number}. "
            f"The folders: {listing((shelf.folder for shelf in holders or every), limit=6)}."
        )
    numbers = np.unique(np.concatenate([shelf.numbers for shelf in named_ones]))
    raise ConfigError(
        f"The {source.readers[0].split} split has no episode {number}. It has: {listing(numbers)}."
    )
