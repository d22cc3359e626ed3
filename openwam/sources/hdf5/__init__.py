"""Folders of HDF5 files, one for each episode, read in place."""

from openwam.sources.hdf5.file import Hdf5File, open_hdf5
from openwam.sources.hdf5.jpeg_camera import JpegCamera
from openwam.sources.hdf5.source import Hdf5Source

__all__ = ["Hdf5File", "Hdf5Source", "JpegCamera", "open_hdf5"]
