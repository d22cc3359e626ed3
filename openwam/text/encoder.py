"""Embedding prompts with transformers, spending no work on padding."""

import html
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from openwam.errors import ConfigError, DataError
from openwam.extras import import_extra
from openwam.text.embedding import Embedding, Traits, as_rows, dtype_name, encoder_identity
from openwam.text.settings import WAN_ENCODER

ftfy, transformers = (import_extra(module, "text") for module in ("ftfy", "transformers"))

_WAN_TOKENIZER = "google/umt5-xxl"
_SORTED_PROMPTS = 16_384  # Sorted at a time, so that memory is bounded and work starts at once.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


def clean(prompt: str) -> str:
    """The text as Wan gives it to its tokenizer."""
    return " ".join(html.unescape(html.unescape(ftfy.fix_text(prompt))).split())


class TextEncoder:
    def __init__(self, name: str, dtype: str, context_len: int, attends_padding: bool) -> None:
        self._name, self._context_len = name, context_len
        self._dtype, self._attends_padding = getattr(torch, dtype), attends_padding
        self._identity = encoder_identity(name)
        self._device = torch.device("cpu")
        if torch.cuda.is_available():
            rank = int(os.environ.get("LOCAL_RANK", 0))
            self._device = torch.device("cuda", rank % torch.cuda.device_count())
        try:
            self._tokenizer, model = _load(os.path.expanduser(name), self._dtype)
        except (OSError, ValueError, RuntimeError) as error:
            raise ConfigError(
                f"The text encoder {name} cannot be loaded: {' '.join(str(error).split())} "
                "`text_encoder` takes the Hub id or folder of a transformers model."
            ) from error
        self._model = model.to(self._device).eval()
        self.truncated: dict[str, int] = {}  # Prompts that were cut, with their tokens before.

    def encode(self, prompts: Sequence[str]) -> Iterator[tuple[int, Embedding]]:
        """Each prompt's position with its embedding, in no promised order."""
        finished: list[tuple[int, Embedding]] = []
        for batch in self._batches(prompts):
            states = self._forward(list(batch.values()))
            yield from finished  # A GPU computes while the caller writes.
            finished = list(self._embeddings(batch, states))
        yield from finished

    def _batches(self, prompts: Sequence[str]) -> Iterator[dict[int, list[int]]]:
        for first in range(0, len(prompts), _SORTED_PROMPTS):
            tokens = dict(
                enumerate(self._tokenize(prompts[first : first + _SORTED_PROMPTS]), first)
            )
            # The longest go first, so that a lack of memory shows at once.
            order, start = sorted(tokens, key=lambda at: -len(tokens[at])), 0
            while start < len(order):
                size = max(1, _BATCH_TOKENS[self._device.type] // len(tokens[order[start]]))
                yield {at: tokens[at] for at in order[start : start + size]}
                start += size

    def _tokenize(self, prompts: Sequence[str]) -> list[list[int]]:
        texts = [clean(prompt) for prompt in prompts]
        tokens = self._tokenizer(texts, verbose=False)["input_ids"]
        for at, prompt in enumerate(prompts):
            if not tokens[at]:
                raise DataError(f"The tokenizer of {self._name} finds nothing in {prompt!r:.200}.")
            if len(tokens[at]) > self._context_len:
                self.truncated[prompt] = len(tokens[at])
                cut = self._tokenizer(texts[at], truncation=True, max_length=self._context_len)
                tokens[at] = cut["input_ids"]
        return tokens

    @torch.inference_mode()
    def _forward(self, tokens: list[list[int]]) -> torch.Tensor:
        lengths = np.array([len(row) for row in tokens])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self._tokenizer.pad_token_id or 0)
        ids[mask] = np.concatenate(tokens)
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        output = self._model(**{k: torch.from_numpy(v).to(self._device) for k, v in inputs.items()})
        return output.last_hidden_state.to(self._dtype)

    def _embeddings(
        self, batch: dict[int, list[int]], states: torch.Tensor
    ) -> Iterator[tuple[int, Embedding]]:
        if not states.sum(dtype=torch.float32).isfinite():
            raise DataError(
                f"{self._name} gives NaN or infinity in {dtype_name(states)}. "
                "Use another `mixed_precision`."
            )
        traits = Traits(dtype_name(states), states.shape[-1], self._identity, self._attends_padding)
        for (at, tokens), rows in zip(batch.items(), as_rows(states.cpu(), traits), strict=True):
            mask = np.arange(self._context_len) < len(tokens)
            yield at, Embedding(rows[: len(tokens)], mask, traits)


def _load(name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    # A Diffusers pipeline has no config of its own, and keeps each part in a subfolder.
    is_pipeline = name == WAN_ENCODER or not transformers.PretrainedConfig.get_config_dict(name)[0]
    parts = ("text_encoder", "tokenizer") if is_pipeline else ("", "")
    of_model, of_tokenizer = ({"subfolder": part, "trust_remote_code": False} for part in parts)
    config = transformers.AutoConfig.from_pretrained(name, **of_model)
    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    if config.is_encoder_decoder and not has_encoder_class:
        raise ValueError(f"transformers has no encoder-only class for {config.model_type}.")
    if name == WAN_ENCODER:
        tokenizer = transformers.AutoTokenizer.from_pretrained(_WAN_TOKENIZER)
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **of_tokenizer)
    auto = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
    model, report = auto.from_pretrained(name, dtype=dtype, output_loading_info=True, **of_model)
    # transformers fills absent weights at random. The pooler is not used.
    if absent := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"it lacks {len(absent)} weights, such as {absent[0]}.")
    return tokenizer, model
