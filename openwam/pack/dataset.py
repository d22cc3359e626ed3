"""`type: pack`: TAP-Net's tensors, built on demand from instances kept as bits."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from operator import index as as_index
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from openwam.config import check_keys, load_config, plain
from openwam.dataloader.splits import TRAIN, VAL
from openwam.errors import ConfigError, MissingFileError
from openwam.pack.folders import CONTAINERS, existing_folder, folder_of_split, parse_name
from openwam.pack.instances import ROTATIONS, Instances
from openwam.pack.reading import PackFolder
from openwam.pack.settings import MOVE_ONLY_TYPES, SIDE_TYPES, TWO_CONTAINER_TYPES, PackSettings

Tensors = tuple[torch.Tensor, ...]


class PACKDataset(Dataset):
    """Samples of `(static, dynamic, decoder_static, decoder_dynamic)`, all float32.

    It takes TAP-Net's arguments, which `PackSettings` describes. `data_file` is a folder. `seed`
    has nothing to seed: loading draws nothing, and leaves the global generators alone.
    """

    SETTINGS = PackSettings

    def __init__(
        self,
        data_file: str | Path,
        blocks_num: int | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        input_type: str = "bot",
        heightmap_type: str = "diff",
        allow_rot: bool = True,
        container_width: int = 5,
        mix_data_file: str | Path | None = None,
        unit: float = 1,
        no_precedence: bool = False,
        *,
        layout: str | None = None,
        follow_links: bool = False,
    ) -> None:
        arguments = locals()
        settings = PackSettings.parse({key: arguments[key] for key in PackSettings.model_fields})
        self.settings = settings
        self.instances = _read(data_file, settings)
        if settings.mix_data_file:
            self.instances = _mixed(self.instances, _read(settings.mix_data_file, settings))
        self.num_samples = len(self.instances)
        name = parse_name(existing_folder(data_file))
        self.split = VAL if name and name.split == "valid" else TRAIN

        axes = self.instances.axes
        self._rotations = ROTATIONS[axes] if settings.allow_rot else ROTATIONS[axes][:1]
        self._scaled = _scale(np.arange(self.instances.sizes.max() + 1), settings.unit)
        self._decoder_shapes = _decoder_shapes(axes, settings)

    @classmethod
    def from_config(cls, config: Any, split: str = "train") -> Self:
        values = plain(load_config(config))
        check_keys(values, ["type", "dataset_dir", "split", *PackSettings.model_fields])
        if not isinstance(values.get("dataset_dir"), str):
            raise ConfigError("`dataset_dir` must be the path of one folder.")
        settings = {key: values[key] for key in PackSettings.model_fields if key in values}
        checked = PackSettings.parse(settings)
        if mix := checked.mix_data_file:
            settings["mix_data_file"] = folder_of_split(mix, split, checked.follow_links)
        return cls(folder_of_split(values["dataset_dir"], split, checked.follow_links), **settings)

    def __len__(self) -> int:
        return self.num_samples

    def __getitem__(self, index: Any) -> Tensors:
        """One sample; or, for a slice or a list of indices, a batch."""
        if isinstance(index, slice):
            return _tensors(self._arrays(index))
        if np.ndim(index):
            return _tensors(self._arrays(np.asarray(index)))
        return _tensors([array[0] for array in self._arrays(np.array([as_index(index)]))])

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Tensors]:
        if type(self).__getitem__ is not PACKDataset.__getitem__:
            return [self[index] for index in indices]
        return _Samples(self._arrays(np.asarray(indices)))

    @staticmethod
    def collate(samples: Sequence[Tensors]) -> Tensors:
        """The four tensors of a batch."""
        if isinstance(samples, _Samples):
            return _tensors(samples.arrays, batched=True)
        columns = zip(*samples, strict=True)
        return _tensors([torch.stack(column).detach().numpy() for column in columns], batched=True)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the instances, their order and the settings, but not the path or layout."""
        neutral = {"mix_data_file", "layout", "follow_links", "blocks_num", "num_samples"}
        digest = hashlib.sha256(self.settings.model_dump_json(exclude=neutral).encode())
        for array in vars(self.instances).values():
            if array is not None:
                digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()

    # TAP-Net keeps all samples in these four. Here they take that memory only once they are used.
    static = property(lambda self: self._everything[0])
    dynamic = property(lambda self: self._everything[1])
    decoder_static = property(lambda self: self._everything[2])
    decoder_dynamic = property(lambda self: self._everything[3])

    @cached_property
    def _everything(self) -> Tensors:
        return self[:]

    def _arrays(self, rows: slice | np.ndarray) -> list[np.ndarray]:
        batch = self.instances[rows]
        zeros = [np.zeros((len(batch), *shape), np.float32) for shape in self._decoder_shapes]
        return [self._static(batch), self._dynamic(batch), *zeros]

    def _static(self, batch: Instances) -> np.ndarray:
        has_ids = self.settings.input_type in TWO_CONTAINER_TYPES
        rows, rotations = 1 + batch.axes + has_ids, len(self._rotations)
        static = np.empty((len(batch), rows, rotations, batch.blocks), np.float32)
        static[:, 0] = np.arange(batch.blocks)
        static[:, 1 : 1 + batch.axes] = self._scaled[batch.sizes.swapaxes(1, 2)][
            :, self._rotations.T
        ]
        if has_ids and batch.containers is not None:
            static[:, -1] = batch.containers[:, None]
        return static.reshape(len(batch), rows, rotations * batch.blocks)

    def _dynamic(self, batch: Instances) -> np.ndarray:
        input_type, blocks, rotations = self.settings.input_type, batch.blocks, len(self._rotations)
        rows = blocks + (input_type == "rot-old") if input_type in MOVE_ONLY_TYPES else 3 * blocks
        dynamic = np.zeros((len(batch), rows, rotations, blocks), np.uint8)
        if not self.settings.no_precedence:
            matrices = batch.precedences()
            dynamic[:, :blocks] = matrices[:, 0, :, None]
            if input_type in SIDE_TYPES:
                for band, first in ((1, 1), (2, 1 + len(ROTATIONS[batch.axes]))):
                    sides = matrices[:, first : first + rotations]
                    dynamic[:, band * blocks : (band + 1) * blocks] = sides.swapaxes(1, 2)
        return dynamic.reshape(len(batch), rows, rotations * blocks).astype(np.float32)


class _Samples(Sequence[Tensors]):
    """Samples that were built as one batch, which `collate` then need not stack again."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, index: Any) -> Any:
        rows = [array[index] for array in self.arrays]
        return _Samples(rows) if isinstance(index, slice) else _Sample(_tensors(rows))


class _Sample(tuple):
    """One of `_Samples`. By this type, torch's own collate function finds ours."""


default_collate_fn_map[_Sample] = lambda samples, **_: list(PACKDataset.collate(samples))


def _tensors(arrays: Sequence[np.ndarray], batched: bool = False) -> Tensors:
    tensors = tuple(map(torch.from_numpy, arrays))
    # In a worker, torch's own collate function fails on samples that require gradients.
    if batched or get_worker_info() is None:
        tensors[2].requires_grad = tensors[3].requires_grad = True
    return tensors


def _read(path: str | Path, settings: PackSettings) -> Instances:
    folder = PackFolder(path, settings.layout, settings.follow_links)
    instances = folder.instances
    for key, found in (("blocks_num", instances.blocks), ("num_samples", len(instances))):
        if getattr(settings, key) not in (None, found):
            raise ConfigError(
                f"`{key}` is {getattr(settings, key)}, but {folder.path} has {found}. "
                "Correct it, or leave it out."
            )
    if settings.input_type in TWO_CONTAINER_TYPES and instances.containers is None:
        raise MissingFileError(
            f"{folder.path / CONTAINERS} is missing, and `input_type` {settings.input_type!r} "
            "needs it. Restore it, or use 'bot'."
        )
    return instances


def _mixed(first: Instances, second: Instances) -> Instances:
    if first.sizes.shape != second.sizes.shape:
        raise ConfigError(
            f"`mix_data_file` has (instances, blocks, axes) {second.sizes.shape}, but the first "
            f"folder has {first.sizes.shape}. Mix folders of the same size."
        )
    half = len(first) // 2
    pairs = zip(
        vars(first[:half]).values(), vars(second[: len(first) - half]).values(), strict=True
    )
    arrays: list[Any] = [None if a is None or b is None else np.vstack([a, b]) for a, b in pairs]
    return Instances(*arrays)


def _scale(lengths: np.ndarray, unit: float) -> np.ndarray:
    # Rounding first keeps 25 * 0.28 at 7, where floating point gives a little more.
    return np.ceil(np.round(lengths * unit, 9)).astype(np.float32)


def _decoder_shapes(axes: int, settings: PackSettings) -> list[tuple[int, ...]]:
    width = int(_scale(np.array(settings.container_width), settings.unit))
    containers = 2 if settings.input_type in TWO_CONTAINER_TYPES else 1
    differences = settings.heightmap_type == "diff"
    static = (axes + (settings.input_type == "mul-with"), 1)
    if axes == 2:
        return [static, (containers * (width - differences), 1)]
    return [static, (containers * (1 + differences), width, width)]
