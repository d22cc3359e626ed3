"""Frames by ordinal from MP4 files: index the packets, decode the needed ones, scale in YUV."""
