"""Datasets of training samples.

Names load on first use, so that `utils` and `transforms` can be imported without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openwam.dataloader.loader import build_dataloader as build_dataloader
    from openwam.dataloader.mixture import MixtureDataset as MixtureDataset
    from openwam.dataloader.registry import DATASET_REGISTRY as DATASET_REGISTRY
    from openwam.dataloader.registry import build_dataset as build_dataset
    from openwam.dataloader.registry import list_registered_datasets as list_registered_datasets
    from openwam.dataloader.registry import register_dataset as register_dataset
    from openwam.pack.dataset import PACKDataset as PACKDataset

_MODULE_OF = {
    "DATASET_REGISTRY": "openwam.dataloader.registry",
    "MixtureDataset": "openwam.dataloader.mixture",
    "PACKDataset": "openwam.pack.dataset",
    "build_dataloader": "openwam.dataloader.loader",
    "build_dataset": "openwam.dataloader.registry",
    "list_registered_datasets": "openwam.dataloader.registry",
    "register_dataset": "openwam.dataloader.registry",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
