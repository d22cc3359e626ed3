"""Plain NumPy maths for action spaces. Nothing here imports torch."""

from openwam.config import get_cfg

__all__ = ["get_cfg"]
