"""Datasets of training samples.

Names load on first use, so that `utils` and `transforms` can be imported without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openwam.dataloader.registry import (
        DATASET_REGISTRY,
        build_dataset,
        list_registered_datasets,
        register_dataset,
    )

__all__ = ["DATASET_REGISTRY", "build_dataset", "list_registered_datasets", "register_dataset"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("openwam.dataloader.registry"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
