"""Prompts, and their embeddings: computed once, and read back for training."""

from openwam.text.cache import TextCache
from openwam.text.filling import precompute
from openwam.text.prompts import templated
from openwam.text.settings import TextSettings

__all__ = ["TextCache", "TextSettings", "precompute", "templated"]
