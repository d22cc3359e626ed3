"""Filling a cache: encode what is missing, and convert between files and shards."""

import fcntl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from openwam.errors import ConfigError, DatasetError, listing, warn
from openwam.text.cache import TextCache
from openwam.text.embedding import Embedding, encoder_identity
from openwam.text.prompts import key_at, prompt_keys
from openwam.text.settings import DTYPES, WAN_ENCODER, WAN_ENCODER_ID, TextSettings
from openwam.text.shards import FOLDER, Entry, open_shards

MAX_UNPACKED_PROMPTS = 10_000  # As files from Wan's encoder, 10 GiB.

Found = Iterator[tuple[int, Embedding]]  # Each with its prompt's position.


@dataclass(frozen=True)
class Outcome:
    """Counts of one rank's prompts."""

    encoded: int
    converted: int
    kept: int
    is_packed: bool


def precompute(
    prompts: Iterable[str],
    settings: TextSettings,
    *,
    overwrite: bool = False,
    packed: bool | None = None,
    rank: int = 0,
    world_size: int = 1,
) -> Outcome:
    """Make sure that the cache holds this rank's share of `prompts`.

    Args:
        overwrite: Encode every prompt again.
        packed: Shards, or a file for each prompt; what exists in the other form is converted.
            By default, shards where there are some already, or for many prompts.
    """
    prompts = list(dict.fromkeys(prompts))
    keys, cache = prompt_keys(prompts), TextCache(settings)
    is_packed = packed
    if is_packed is None:
        is_packed = bool(cache.shards.shards) or len(prompts) > MAX_UNPACKED_PROMPTS
    # Shares do not depend on what exists, which ranks see at different times.
    is_ours = np.arange(len(keys)) % world_size == rank
    in_shards = cache.shards.holders(keys) >= 0
    is_there = np.zeros(len(keys), bool) if overwrite else cache.check(keys)
    to_encode = np.flatnonzero(is_ours & ~is_there).tolist()
    to_convert = []
    if packed is not None:
        candidates = np.flatnonzero(is_ours & is_there & (in_shards != is_packed)).tolist()
        to_convert = [
            at for at in candidates if is_packed or not cache.files.find(key_at(keys, at))
        ]

    def store(found: Found, count: int, activity: str) -> None:
        def for_shards() -> Iterator[Entry]:
            for at, embedding in tqdm(found, activity, count, unit=" prompts", disable=rank > 0):
                # Regenerating renews every form that holds the prompt, so that none goes stale.
                key = key_at(keys, at)
                if not is_packed or (overwrite and cache.files.find(key)):
                    cache.files.write(key, embedding)
                if is_packed or (overwrite and in_shards[at]):
                    yield key, embedding

        with _writing(settings.text_folder):
            for _, alike in groupby(for_shards(), lambda entry: entry[1].traits):
                cache.shards.write(alike)

    if to_convert:
        store(_stored(cache, keys, to_convert), len(to_convert), "Converting")
    if to_encode:
        if overwrite:
            found = _encoded(
                TextCache(settings), prompts, to_encode, _attended_padding(cache, keys)
            )
        else:
            attends_padding = bool(cache.traits and cache.traits.attends_padding)
            found = _encoded(cache, prompts, to_encode, attends_padding)
        store(found, len(to_encode), "Encoding")
        if overwrite:
            open_shards(settings).remove_superseded()
    kept = int(is_ours.sum()) - len(to_encode) - len(to_convert)
    return Outcome(len(to_encode), len(to_convert), kept, is_packed)


def _stored(cache: TextCache, keys: np.ndarray, places: Sequence[int]) -> Found:
    return ((at, found) for at in places if (found := cache.get(key_at(keys, at))))


def _attended_padding(cache: TextCache, keys: np.ndarray) -> bool:
    """The mask convention of what is about to be replaced, whatever else is wrong with it."""
    for key in (key_at(keys, at) for at in range(len(keys))):
        file = cache.files.find(key)
        with suppress(DatasetError):
            if found := cache.shards.get(key) or (file and cache.files.read(key, file)):
                return found.traits.attends_padding
    return False


def _encoded(
    cache: TextCache, prompts: Sequence[str], places: Sequence[int], attends_padding: bool
) -> Found:
    """Loads the encoder at once, and encodes as the result is read."""
    settings = cache.settings
    if settings.text_encoder is None and settings.encoder_id != WAN_ENCODER_ID:
        raise ConfigError(
            f"{len(places)} prompts need encoding, but `text_encoder_id` is "
            f"{settings.encoder_id!r}, which is not Wan's. Name that model in `text_encoder`."
        )
    name = settings.text_encoder or WAN_ENCODER
    origin = f"What {name} would add to {settings.text_folder}"
    dtype = DTYPES[settings.mixed_precision or "bf16"]
    if cache.traits:
        dtype = cache.traits.dtype
        cache.admit(cache.traits._replace(encoder=encoder_identity(name)), origin)

    from openwam.text.encoder import TextEncoder  # Importing transformers takes seconds.

    encoder = TextEncoder(name, dtype, settings.context_len, attends_padding)

    def results() -> Found:
        for at, embedding in encoder.encode([prompts[place] for place in places]):
            cache.admit(embedding.traits, origin)
            yield places[at], embedding
        if cut := encoder.truncated:
            warn(
                f"{len(cut)} prompts were truncated to {settings.context_len} tokens. To keep them "
                f"whole, set `context_len` to {max(cut.values())}. They end: "
                f"{listing((repr(prompt[-100:]) for prompt in cut), limit=3)}."
            )

    return results()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """Writers share a lock. One that finds itself alone clears what killed ones left."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".writers.lock").open("a+b") as lock:
        with suppress(OSError):  # Another is at work, or the file system has no locks.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for pattern in (".*.pt.*.partial", f"{FOLDER}/.*.safetensors.*.partial"):
                for leftover in folder.glob(pattern):
                    leftover.unlink()
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield
