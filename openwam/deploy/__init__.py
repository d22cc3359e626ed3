"""Serve a trained policy with the preprocessing that it was trained on. See docs/serving.md.

Names load on first use, so that saving a bundle needs no extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openwam.deploy.bundle import Bundle, load_bundle, save_bundle
    from openwam.deploy.replay import ReplayPolicy
    from openwam.deploy.server import PolicyServer

__all__ = ["Bundle", "PolicyServer", "ReplayPolicy", "load_bundle", "save_bundle"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"PolicyServer": "server", "ReplayPolicy": "replay"}.get(name, "bundle")
    return getattr(import_module(f"{__name__}.{module}"), name)
