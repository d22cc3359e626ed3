"""From a task's text to the prompt that is embedded. Training and the cache share this."""

import hashlib
from collections.abc import Iterable

import numpy as np

from openwam.conventions.spaces import VIDEO_PROMPT_PREFIX

PREFIX = VIDEO_PROMPT_PREFIX
KEY = np.dtype("S32")


def templated(instruction: str) -> str:
    return PREFIX + instruction


def in_language(task: str, chinese: bool) -> str:
    """One half of a task written as `Chinese@English`; any other task as it is."""
    halves = task.split("@")
    if len(halves) != 2 or not all(half.strip() for half in halves):
        return task
    return halves[0 if chinese else 1]


def prompt_key(prompt: str) -> bytes:
    """What a cache files the prompt under. It is taken before any cleaning."""
    return hashlib.sha256(prompt.encode()).digest()


def prompt_keys(prompts: Iterable[str]) -> np.ndarray:
    """An array that sorts and searches. Read an item with `key_at`."""
    return np.frombuffer(b"".join(map(prompt_key, prompts)), KEY)


def key_at(keys: np.ndarray, at: int) -> bytes:
    return keys[at : at + 1].tobytes()  # `keys[at]` would lose trailing zero bytes.
