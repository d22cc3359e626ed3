"""TAP-Net's block-packing datasets: generating, loading and checking them.

Names load on first use, so that generating needs no torch and loading needs no Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openwam.pack.check import check_folder
    from openwam.pack.dataset import PACKDataset
    from openwam.pack.generate import create_dataset, create_dataset_gt
    from openwam.pack.reading import PackFolder
    from openwam.pack.stepping import initial_mask, update_dynamic, update_mask

__all__ = [
    "PACKDataset",
    "PackFolder",
    "check_folder",
    "create_dataset",
    "create_dataset_gt",
    "initial_mask",
    "update_dynamic",
    "update_mask",
]
_MODULES = {
    "PACKDataset": "dataset",
    "PackFolder": "reading",
    "check_folder": "check",
    "create_dataset": "generate",
    "create_dataset_gt": "generate",
    "initial_mask": "stepping",
    "update_dynamic": "stepping",
    "update_mask": "stepping",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
