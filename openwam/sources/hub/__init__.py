"""Datasets on the Hugging Face Hub, as folders that fill up with the files in use."""

from openwam.sources.hub.repository import HubRepository, local_folder, repository_holding

__all__ = ["HubRepository", "local_folder", "repository_holding"]
