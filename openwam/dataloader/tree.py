"""Looking through datasets that wrap others: ours, and torch's Subset and ConcatDataset."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset, Subset

from openwam.dataloader.bases.window_dataset import WindowDataset
from openwam.dataloader.frame_cache import FrameCache
from openwam.stats.store import digest


def walk(dataset: Any) -> Iterator[Any]:
    """`dataset`, and all that it holds in the attributes `dataset` and `datasets`."""
    yield dataset
    several = getattr(dataset, "datasets", None)
    for part in several if isinstance(several, list | tuple) else [getattr(dataset, "dataset", 0)]:
        if isinstance(part, Dataset):
            yield from walk(part)


def frame_caches(dataset: Any) -> list[FrameCache]:
    return [part._frames for part in walk(dataset) if isinstance(part, WindowDataset)]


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
    """Whether no code of the user's stands between the readers and the loader."""
    modules = (getattr(type(part).__getitem__, "__module__", "") for part in walk(dataset))
    return all(module.startswith(("openwam.", "torch.")) for module in modules)
