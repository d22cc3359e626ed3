"""Exact statistics in bounded memory, and the files that hold them."""
