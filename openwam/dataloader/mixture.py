"""`type: mixture`: several datasets as one, each with a chosen share of an epoch."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch

from openwam.config import choose
from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.bases.window_dataset import Epoch, WindowDataset
from openwam.dataloader.cache_budget import share_memory
from openwam.dataloader.mixture_config import GEOMETRY, MixtureSettings, mixture_arguments
from openwam.dataloader.order import MAX_RUN, Permutation, Tape, hashed
from openwam.dataloader.readers import register_dataset
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.dataloader.splits import TRAIN
from openwam.dataloader.tree import check_contexts, frame_caches, tensor_datasets, walk
from openwam.dataloader.visit import current_visit, visiting
from openwam.dataloader.windows import locate
from openwam.errors import ConfigError, EmptySplitError
from openwam.stats.store import digest

_WIDTH_NAMES = {"action": "action_dim", "proprio": "state_dim"}
_TENSOR_GEOMETRY = ("num_frames", "action_video_freq_ratio", "video_size")


@register_dataset("mixture")
class MixtureDataset(BaseDataset):
    """As long as its sources together, and shuffled anew by `set_epoch`. See docs/mixtures.md.

    Args:
        weights: Each source's share of an epoch; by default its length. Held-out sources are
            not weighted: each sample comes once.
        action_dim_override: Pad actions to this width, not to the widest source's.
        strict_action_dim: Refuse sources whose actions differ in width.
    """

    SETTINGS: ClassVar[type[MixtureSettings]] = MixtureSettings

    def __init__(
        self,
        datasets: Sequence[Any],
        weights: Sequence[float] | None = None,
        seed: int = 42,
        action_dim_override: int | None = None,
        names: Sequence[str] | None = None,
        strict_action_dim: bool = False,
    ) -> None:
        names = [f"dataset_{at}" for at in range(len(datasets))] if names is None else names
        weights = list(map(len, datasets)) if weights is None else weights
        if not len(datasets) == len(weights) == len(names) == len(set(names)):
            raise ConfigError(
                f"Each of the {len(datasets)} datasets needs one weight and a name of its own, "
                f"but the weights are {list(weights)} and the names {list(names)}."
            )
        if not all(0 <= weight < np.inf for weight in weights):
            raise ConfigError(f"The weights are {list(weights)}; each must be finite, 0 or more.")
        used = [at for at, dataset in enumerate(datasets) if len(dataset) and weights[at]]
        if not used:
            raise EmptySplitError("No source of the mixture has both samples and a weight above 0.")
        self.datasets, self.names = [datasets[at] for at in used], [names[at] for at in used]
        self.weights = [weights[at] / sum(weights[at] for at in used) for at in used]
        self._seed, self._epoch = seed, Epoch()
        splits = {getattr(part, "split", TRAIN) for part in self.datasets}
        self.split = TRAIN if TRAIN in splits else min(splits)

        self._counts = lengths = list(map(len, self.datasets))
        if self.split == TRAIN:
            self._counts = [max(1, round(sum(lengths) * weight)) for weight in self.weights]
        self._bounds = np.append(0, np.cumsum(self._counts))
        self._check_geometry()
        check_contexts(self)
        self._choose_widths(action_dim_override, strict_action_dim)
        visits = {
            cache: count / len(dataset)
            for dataset, count in zip(self.datasets, self._counts, strict=True)
            for cache in frame_caches(dataset)
        }
        share_memory(list(visits), list(visits.values()))

    @classmethod
    def from_config(cls, config: Any, split: str = TRAIN) -> "MixtureDataset":
        return cls(**mixture_arguments(config, split))

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        visit, epoch = current_visit(), self._epoch.get()
        source, slot = locate(self._bounds, index)
        if self.split == TRAIN and not visit.in_runs:
            shuffled = Permutation(len(self), hashed(self._seed, epoch))[int(index) % len(self)]
            source, slot = locate(self._bounds, shuffled)
            visit = replace(visit, ring=None)
        length = len(self.datasets[source])
        repeat, place = divmod(slot, length)
        passes, extra = divmod(self._counts[source], length)
        if repeat == passes:
            # Each epoch's part of a pass goes on where the last one's ended.
            run = 4 * MAX_RUN if visit.in_runs else 1
            tape = Tape(length, run, hashed(self._seed, "source", source))
            place = tape[(epoch * extra + place) % length]
        with visiting(replace(visit, epoch=epoch, repeat=visit.repeat * (passes + 1) + repeat)):
            sample = copy(self.datasets[source][place])
        for key, name in _WIDTH_NAMES.items():
            _pad(sample, key, getattr(self, name))
        sample["_dataset_index"], sample["_dataset_name"] = source, self.names[source]
        return sample

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, for a new order, new augmentations and the next samples."""
        self._epoch.set(epoch)
        for dataset in self.datasets:
            if hasattr(dataset, "set_epoch"):
                dataset.set_epoch(epoch)

    def get_dataset(self, name: str) -> Any:
        name = name if name in self.names else choose(name, self.names, "source")
        return self.datasets[self.names.index(name)]

    def dataset_sample_counts(self) -> dict[str, int]:
        """How many samples of an epoch come from each source."""
        return dict(zip(self.names, self._counts, strict=True))

    @cached_property
    def fingerprint(self) -> str:
        return digest([self._counts, int(self._seed)])

    @property
    def normalization_stats(self) -> dict[str, Any]:
        """Each source's own, by name."""
        pairs = zip(self.names, self.datasets, strict=True)
        return {name: getattr(dataset, "normalization_stats", None) for name, dataset in pairs}

    def denormalize_action(self, action: Any, name: str) -> Any:
        """The commands for the robot of the source `name`, without any padding."""
        dataset = self.get_dataset(name)
        return dataset.denormalize_action(action[..., : _width(dataset, "action")])

    def _check_geometry(self) -> None:
        for key in _TENSOR_GEOMETRY if tensor_datasets(self) else GEOMETRY:
            found = {
                getattr(part._settings, key): name
                for name, dataset in zip(self.names, self.datasets, strict=True)
                for part in walk(dataset)
                if isinstance(part, WindowDataset | RobotVideoDataset)
            }
            if len(found) > 1:
                values = ", ".join(f"{value} in {name!r}" for value, name in found.items())
                raise ConfigError(f"The sources must agree on `{key}`, but it is {values}.")

    def _choose_widths(self, override: int | None, is_strict: bool) -> None:
        pairs = zip(self.names, self.datasets, strict=True)
        widths = {name: _width(dataset, "action") for name, dataset in pairs}
        self.action_dim = max(widths.values()) if override is None else override
        self.state_dim = max(_width(dataset, "proprio") for dataset in self.datasets)
        if is_strict and set(widths.values()) != {self.action_dim}:
            raise ConfigError(
                f"The action widths must all be {self.action_dim}, but they are {widths}. Set "
                "`unify_action: true` in each source, or pad them with `action_dim_override`."
            )
        if self.action_dim < max(widths.values()):
            raise ConfigError(
                f"`action_dim_override` is {override}, but the action widths are {widths}. "
                "Actions are padded, never cut: raise it."
            )


def _width(dataset: Any, key: str) -> int:
    stated = getattr(dataset, _WIDTH_NAMES[key], None)
    if stated is not None:
        return stated
    if not isinstance(sample := dataset[0], Mapping):
        raise ConfigError(
            f"A mixture needs samples that are dicts, unlike a {type(dataset).__name__}'s."
        )
    values = sample.get(key)
    return 0 if values is None else values.shape[-1]


def _pad(sample: dict[str, Any], key: str, width: int) -> None:
    """Widen a vector with zeros that its mask marks as not real."""
    values, mask = sample.get(key), sample.get(f"{key}_mask")
    if values is None or values.shape[-1] == width:
        return
    padding = (0, width - values.shape[-1])
    if (is_pad := sample.get(f"{key}_dim_is_pad")) is not None:  # A tensor sample.
        sample[key] = torch.nn.functional.pad(values, padding)
        sample[f"{key}_dim_is_pad"] = torch.nn.functional.pad(is_pad, padding, value=True)
        return
    values, mask = torch.as_tensor(values), torch.as_tensor(True if mask is None else mask)
    if mask.shape == values.shape[:-1]:
        mask = mask[..., None]
    sample[key] = torch.nn.functional.pad(values, padding)
    sample[f"{key}_mask"] = torch.nn.functional.pad(mask.expand(values.shape), padding)
