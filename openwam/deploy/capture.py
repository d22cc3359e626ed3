"""Taking the pipelines out of a dataset that has been built."""

from dataclasses import dataclass
from typing import Any

from torch.utils.data import Dataset, Subset

from openwam.dataloader.bases.lerobot_vectors import VectorHooks
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiReader
from openwam.dataloader.mixture import MixtureDataset
from openwam.dataloader.registry import DATASET_REGISTRY, build_dataset
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.deploy.canonical import CanonicalPipeline
from openwam.deploy.pipeline import Pipeline
from openwam.deploy.tensor import TensorPipeline
from openwam.errors import ConfigError

ONLY_SOURCE = "default"


@dataclass(frozen=True)
class Source:
    """Readers that share one pipeline."""

    pipeline: Pipeline
    readers: list[Any]

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, defaults included."""
        first = self.readers[0]
        if isinstance(self.pipeline, TensorPipeline):
            settings = first._settings.model_dump(mode="json", exclude={"processor"})
            return {"type": "robot_video", **settings, "processor": self.pipeline.processor}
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
        if pipeline := _pipeline(reader, padded):
            if not (alike := [group for group in groups if _alike(group.pipeline, pipeline)]):
                groups.append(Source(pipeline, []))
            (alike or groups)[-1].readers.append(reader)
    if len(groups) == 1:
        return {name: groups[0]}
    return {within(str(group.readers[0]._dataset_dir)): group for group in groups}


def _alike(first: Pipeline, second: Pipeline) -> bool:
    """Roots of one dataset may have different names for a camera."""
    names = {"layout": {"cameras": {"__all__": {"name"}}}}
    return first.model_dump(exclude=names) == second.model_dump(exclude=names)


def _pipeline(reader: Any, padded: tuple[int, int]) -> Pipeline | None:
    if isinstance(reader, RobotVideoDataset):
        return TensorPipeline.of(reader, padded)
    if isinstance(reader, VectorHooks):
        return CanonicalPipeline.of(reader, padded) if reader._has_actions else None
    raise ConfigError(
        f"A bundle cannot tell how {type(reader).__name__} prepares its samples. Give a "
        "built-in video reader, a subclass of one, or a mixture of those."
    )
