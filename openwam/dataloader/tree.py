"""Looking through datasets that wrap others: ours, and torch's Subset and ConcatDataset."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import ConcatDataset, Dataset, Subset

from openwam.dataloader.bases.window_dataset import WindowDataset
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.errors import ConfigError
from openwam.stats.store import digest
from openwam.text.cache import check_alike


def walk(dataset: Any) -> Iterator[Any]:
    """`dataset`, and all that it holds in the attributes `dataset` and `datasets`."""
    yield dataset
    several = getattr(dataset, "datasets", None)
    for part in several if isinstance(several, list | tuple) else [getattr(dataset, "dataset", 0)]:
        if isinstance(part, Dataset):
            yield from walk(part)


def frame_caches(dataset: Any) -> list[FrameCache]:
    caches = [part._frames for part in walk(dataset) if isinstance(part, WindowDataset)]
    return caches + [cache for part in tensor_datasets(dataset) for cache in part.frame_caches]


def tensor_datasets(dataset: Any) -> list[RobotVideoDataset]:
    found = [part for part in walk(dataset) if isinstance(part, RobotVideoDataset)]
    if found and any(isinstance(part, WindowDataset) for part in walk(dataset)):
        raise ConfigError("Samples of `type: robot_video` cannot be mixed with canonical ones.")
    return found


def fingerprint(dataset: Any) -> str:
    """Equal for datasets with the same samples in the same order, as far as they tell."""
    return digest(
        [
            [
                len(part),
                getattr(part, "fingerprint", None),
                list(map(int, part.indices)) if isinstance(part, Subset) else None,
            ]
            for part in walk(dataset)
        ]
    )


def passes_video_through(dataset: Any) -> bool:
    """Whether each sample is one reader's, with no code of the user's in between."""
    getters = {type(part).__getitem__ for part in walk(dataset)}
    getters -= {Subset.__getitem__, ConcatDataset.__getitem__}
    return all(getattr(getter, "__module__", "").startswith("openwam.") for getter in getters)


def check_contexts(dataset: Any) -> None:
    """Each reader has checked its own text embeddings, but not against those of the others."""
    readers = (
        part for part in walk(dataset) if isinstance(part, WindowDataset | RobotVideoDataset)
    )
    check_alike([reader._text for reader in readers if reader._text])
