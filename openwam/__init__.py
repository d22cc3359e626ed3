"""Training data for robot world-action models. Start at `openwam.dataloader.build_dataset`."""

from openwam.errors import DatasetError, DatasetWarning

__all__ = ["DatasetError", "DatasetWarning"]
