"""Every dataset type: the readers, and the mixture, which is built from them."""

from openwam.dataloader import mixture  # noqa: F401  (It registers itself.)
from openwam.dataloader.readers import (
    DATASET_REGISTRY,
    build_dataset,
    list_registered_datasets,
    reader_class,
    register_dataset,
)

__all__ = [
    "DATASET_REGISTRY",
    "build_dataset",
    "list_registered_datasets",
    "reader_class",
    "register_dataset",
]
