"""Looking up a prompt's embedding, in shards or in its own file."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
import torch

from openwam.caching import ThreadCache
from openwam.errors import ConfigError, DataError, MissingFileError, listing
from openwam.text.embedding import Embedding, Traits, encoder_identity, encoders_differ
from openwam.text.prompt_files import PromptFile, PromptFiles
from openwam.text.prompts import key_at, prompt_key, prompt_keys
from openwam.text.settings import DTYPES, SUFFIXES, MaskConvention, TextSettings
from openwam.text.shards import open_shards

_OPENED_FILES = 256
_recent: ThreadCache[Embedding] = ThreadCache(64 * 2**20, lambda found: 1024 + found.rows.nbytes)


class Context(NamedTuple):
    context: torch.Tensor  # [L, D]
    context_mask: torch.Tensor  # bool [L]


class TextCache:
    """The embeddings of one length, encoder and precision in `text_embedding_cache_dir`."""

    def __init__(self, settings: TextSettings) -> None:
        self.settings = settings
        self.files, self.shards = PromptFiles(settings), open_shards(settings)
        self.traits: Traits | None = None  # Of the first embedding; all others must agree.
        self._encoder = encoder_identity(settings.text_encoder) if settings.text_encoder else ""
        self._cache_key = uuid.uuid4().int

    def __getitem__(self, prompt: str) -> Context:
        """New tensors, which the caller may change."""
        found = self.get(prompt_key(prompt))
        if found is None:
            raise self._missing([prompt], 1)
        mask = found.mask | (self.mask_convention(found.traits) == "all")
        return Context(found.padded(), torch.from_numpy(mask))

    def mask_convention(self, traits: Traits) -> MaskConvention:
        return self.settings.context_mask or ("all" if traits.attends_padding else "tokens")

    def get(self, key: bytes) -> Embedding | None:
        if found := self.shards.get(key):
            self.admit(found.traits, "A shard")
            return found
        file = self.files.find(key)
        return file and _recent.get((self._cache_key, key), lambda: self._read(key, file))

    def require(self, prompts: Sequence[str]) -> None:
        """Fail now, and not hours into training, if these cannot all be looked up."""
        is_there = self.check(prompt_keys(prompts))
        if not is_there.all():
            raise self._missing(list(compress(prompts, ~is_there)), len(prompts))

    def check(self, keys: np.ndarray) -> np.ndarray:
        """Which keys have an embedding. One that does not fit the settings is an error."""
        holders = self.shards.holders(keys)
        for shard in (self.shards.shards[number] for number in np.unique(holders[holders >= 0])):
            self.admit(shard.traits, str(shard.path))
        is_there = holders >= 0
        # Opening a million files would take many minutes, and nearly every fault shows in the size.
        unpacked, sizes = np.flatnonzero(~is_there).tolist(), set()
        every = -(-len(unpacked) // _OPENED_FILES)
        for count, at in enumerate(unpacked):
            if file := self.files.find(key := key_at(keys, at)):
                if count % every == 0 or file.size not in sizes:
                    self._read(key, file)
                is_there[at] = True
                sizes.add(file.size)
        return is_there

    def admit(self, traits: Traits, origin: str) -> None:
        """Refuse embeddings that do not fit the settings, or those seen before."""
        if traits == self.traits:
            return
        settings, first = self.settings, self.traits or traits
        dtype = DTYPES[settings.mixed_precision] if settings.mixed_precision else first.dtype
        encoder = self._encoder or first.encoder
        problem = None
        if traits.dtype != dtype:
            problem = f"holds {traits.dtype} where {dtype} belongs. Check `mixed_precision`"
        elif encoders_differ(traits.encoder, encoder):
            problem = f"is from the encoder {traits.encoder}, not {encoder}. Check `text_encoder`"
        elif traits.width != first.width:
            problem = (
                f"is {traits.width} wide, but other embeddings are {first.width}. Give each "
                "encoder its own `text_encoder_id`"
            )
        if problem:
            raise DataError(
                f"{origin} {problem}, or run {settings.text_command('+overwrite=true')}."
            )
        if traits.attends_padding != first.attends_padding and not settings.context_mask:
            raise ConfigError(
                f"{settings.text_folder} mixes embeddings from programs that mask padding "
                "differently. Set `context_mask` to `all`, as FastWAM trains, or to `tokens`, as "
                "EasyWAM does."
            )
        self.traits = first._replace(encoder=first.encoder or traits.encoder)

    def _read(self, key: bytes, file: PromptFile) -> Embedding:
        found = self.files.read(key, file)
        self.admit(found.traits, file.path)
        return found

    def _missing(self, prompts: Sequence[str], total: int) -> MissingFileError:
        settings, folder = self.settings, self.settings.text_folder
        labels = [
            *self.shards.other_labels,
            *(self.files.other_labels() if folder.is_dir() else ()),
        ]
        others = listing(dict.fromkeys(_as_settings(labels)), limit=4)
        return MissingFileError(
            f"{folder} lacks the embeddings of {len(prompts)} of {total} prompts, such as "
            f"{prompts[0]!r:.200}, for {next(_as_settings([settings.text_label]))}. "
            f"Run {settings.text_command()}."
            + f" It does hold embeddings for {others}."
            * bool(labels)
        )


def open_text_cache(
    settings: TextSettings, prompts: Callable[[], Iterable[str]]
) -> TextCache | None:
    """The cache that `settings` names, if any, once it is known to hold all of `prompts()`."""
    if settings.text_embedding_cache_dir is None:
        return None
    cache = TextCache(settings)
    cache.require(list(dict.fromkeys(prompts())))
    return cache


def check_alike(caches: Iterable[TextCache]) -> None:
    """Refuse caches whose contexts one model cannot take side by side."""
    known = [(cache, cache.traits) for cache in caches if cache.traits]
    encoders = {traits.encoder for _, traits in known}
    kinds = {
        f"text_encoder_id={cache.settings.encoder_id} context_len={cache.settings.context_len} "
        f"context_mask={cache.mask_convention(traits)}, {traits.width} wide in {traits.dtype}"
        for cache, traits in known
    }
    if any(encoders_differ(*pair) for pair in combinations(encoders, 2)):
        kinds = encoders - {""}
    if len(kinds) > 1:
        raise ConfigError(
            f"The sources' text embeddings differ: {'; '.join(sorted(kinds))}. Give all sources "
            "the same text keys, `context_mask` included."
        )


def _as_settings(labels: Iterable[str]) -> Iterator[str]:
    precisions = {suffix: precision for precision, suffix in SUFFIXES.items()}
    for label in labels:
        match = re.fullmatch(r"(.+?)_len(\d+)(?:\.(?!fp\d\d$)(.+?))?(\.fp16|\.fp32|)", label)
        yield (
            label
            if match is None
            else (
                f"(text_encoder_id={match[3] or match[1]} context_len={match[2]} "
                f"mixed_precision={precisions[match[4]]})"
            )
        )
