"""Frames by ordinal from encoded video: index the packets, decode the needed ones, scale in YUV."""
