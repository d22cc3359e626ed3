"""Taking the pipelines out of a dataset that has been built."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import Dataset, Subset

from openwam.config import plain
from openwam.dataloader.bases.lerobot_vectors import VectorHooks
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.mixture import MixtureDataset
from openwam.dataloader.registry import DATASET_REGISTRY, build_dataset
from openwam.dataloader.utils.normalization import Stats
from openwam.dataloader.vector_space import VectorSpace
from openwam.deploy.cameras import slot_name
from openwam.deploy.pipeline import CanonicalPipeline
from openwam.errors import ConfigError
from openwam.stats.summary import FIELDS

ONLY_SOURCE = "default"


@dataclass(frozen=True)
class Source:
    """Readers that share one pipeline."""

    pipeline: CanonicalPipeline
    readers: list[Any]

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, defaults included."""
        first = self.readers[0]
        kinds = (
            name
            for name, reader in DATASET_REGISTRY.items()
            if type(first) in (reader, getattr(reader, "LEROBOT_READER", None))
        )
        folders = [str(reader._dataset_dir) for reader in self.readers]
        settings = first._settings.model_dump(mode="json")
        return {"type": next(kinds, None), "dataset_dir": folders, **settings}


def sources_of(dataset: Any) -> dict[str, Source]:
    """The sources that have actions, by name. `dataset` may be a config."""
    if not isinstance(dataset, Dataset):
        dataset = build_dataset(dataset, "train")
    sources = _sources(dataset, "", (0, 0))
    if not sources:
        raise ConfigError("The dataset has no actions, so there is nothing for a policy to serve.")
    return {name or ONLY_SOURCE: source for name, source in sources.items()}


def _sources(dataset: Any, name: str, padded: tuple[int, int]) -> dict[str, Source]:
    def within(part: str) -> str:
        return f"{name}/{part}" if name else part

    if isinstance(dataset, Subset):
        return _sources(dataset.dataset, name, padded)
    if isinstance(dataset, MixtureDataset):
        padded = max(padded[0], dataset.action_dim), max(padded[1], dataset.state_dim)
        parts = zip(dataset.names, dataset.datasets, strict=True)
        return {
            found: source
            for part_name, part in parts
            for found, source in _sources(part, within(part_name), padded).items()
        }
    groups: list[Source] = []
    for reader in dataset.datasets if isinstance(dataset, MultiReader) else [dataset]:
        _check_deployable(reader)
        if reader._has_actions:
            pipeline = _pipeline(reader, padded)
            if not (alike := [group for group in groups if same(group.pipeline, pipeline)]):
                groups.append(Source(pipeline, []))
            (alike or groups)[-1].readers.append(reader)
    if len(groups) == 1:
        return {name: groups[0]}
    return {within(str(group.readers[0]._dataset_dir)): group for group in groups}


def same(first: Any, second: Any) -> bool:
    """Whether two pipelines do the same. What a dataset calls its cameras does not count."""
    names = {"layout": {"cameras": {"__all__": {"name"}}}}
    return first.model_dump(exclude=names) == second.model_dump(exclude=names)


def _check_deployable(reader: Any) -> None:
    if not isinstance(reader, VectorHooks):
        raise ConfigError(
            f"A bundle cannot tell how {type(reader).__name__} prepares its samples. Give a "
            "built-in reader, a subclass of one, or a mixture of those."
        )
    if reader._overrides("denormalize_action"):
        raise ConfigError(
            f"{type(reader).__name__} has a `denormalize_action` of its own, and a bundle holds "
            "no code. Move that conversion to the client's adapter."
        )


def _pipeline(reader: Any, padded: tuple[int, int]) -> CanonicalPipeline:
    settings, convention = reader._settings, getattr(reader, "CONVENTION", None)
    has_state = "state" in reader._raw_widths or reader._overrides("_proprio_20d")
    state_stats = reader._state_stats or reader._normalization_stats
    return CanonicalPipeline.parse(
        {
            "layout": _layout(reader),
            "num_frames": settings.num_frames,
            "action_mode": reader._action_mode,
            "benchmark": convention and convention.name,
            "conventions": convention and reader._meaning(),
            "prompt_prefix": convention and convention.prompt_prefix,
            "normalize_mode": reader._normalize_mode,
            "rotation": settings.transforms.rotation,
            "action": _vector(reader._action_space, reader._normalization_stats, settings),
            "state": _vector(reader._state_space, state_stats if has_state else None, settings),
            "has_state": has_state,
            "padded_widths": padded,
        }
    )


def _layout(reader: Any) -> dict[str, Any]:
    canvas = reader._frames._canvas
    # Every tiling fills its places from the top left on.
    places = sorted([*(tile for _, tile in canvas._places), *canvas._empty_tiles])
    cameras = {
        slot_name(places.index(tile), camera.name): {"name": camera.name, **tile._asdict()}
        for camera, tile in canvas._places
    }
    return {"height": canvas.shape[0], "width": canvas.shape[1], "cameras": cameras}


def _vector(space: VectorSpace, stats: Stats | None, settings: Any) -> dict[str, Any]:
    fields = stats and {key: np.asarray(stats[key], np.float64) for key in FIELDS if key in stats}
    slots = space.gather(np.arange(space.width)) if settings.unify_action else None
    return plain(
        {"width": space.raw_width, "mask": space.raw_mask, "slots": slots, "statistics": fields}
    )
