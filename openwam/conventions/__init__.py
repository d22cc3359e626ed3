"""What each benchmark's numbers mean, for its reader and its client alike. NumPy only."""

from openwam.conventions.spaces import ARM, TWO_ARMS, Convention, Space

__all__ = ["ARM", "TWO_ARMS", "Convention", "Space"]
