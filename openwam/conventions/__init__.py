"""What each benchmark's numbers mean, for its reader and its client alike.

Simulators import this on Python 3.8, with NumPy alone.
"""

from openwam.conventions.spaces import ARM, TWO_ARMS, Convention, Space

__all__ = ["ARM", "TWO_ARMS", "Convention", "Space"]
