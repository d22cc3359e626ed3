"""The config keys of cached text embeddings."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from openwam.config import Settings, choose, one_of

WAN_ENCODER, WAN_ENCODER_ID = "Wan-AI/Wan2.2-TI2V-5B-Diffusers", "wan22ti2v5b"
Precision = Literal["bf16", "fp16", "no"]
MaskConvention = Literal["tokens", "all"]
DTYPES = {"bf16": "bfloat16", "fp16": "float16", "no": "float32"}
SUFFIXES = {"bf16": "", "fp16": ".fp16", "no": ".fp32"}


def _precision(value: object) -> str:
    # YAML reads a bare `no` as false.
    return "no" if value is False else choose(value, get_args(Precision))


class TextSettings(Settings):
    text_embedding_cache_dir: str | None = Field(default=None, min_length=1)
    """The folder of text embeddings. With it, samples have `context` and `context_mask`."""
    text_encoder: str | None = Field(default=None, min_length=1)
    """The encoder's Hub id or folder. By default, Wan's UMT5."""
    text_encoder_id: str | None = Field(default=None, pattern=r"^[\w.-]{1,100}$")
    """The encoder's name in file names. By default, derived from text_encoder."""
    context_len: int = Field(default=128, ge=2, le=8192)
    """Tokens in a context. Longer prompts are truncated."""
    mixed_precision: Annotated[Precision | None, BeforeValidator(_precision)] = None
    """The embeddings' dtype. By default, that of the files without a suffix; new ones are bf16."""
    context_mask: Annotated[MaskConvention | None, one_of(MaskConvention)] = None
    """True on the prompt's tokens, or on all rows. By default, as the cache's producer had it."""

    @staticmethod
    def among(config: Mapping[str, Any]) -> "TextSettings":
        """The text keys of a reader's config."""
        return TextSettings.parse({key: config.get(key) for key in TextSettings.model_fields})

    @property
    def text_folder(self) -> Path:
        return Path(self.text_embedding_cache_dir or "").expanduser().absolute()

    @property
    def encoder_id(self) -> str:
        if self.text_encoder_id:
            return self.text_encoder_id
        if self.text_encoder in (None, WAN_ENCODER):
            return WAN_ENCODER_ID
        name = os.path.basename(os.path.abspath(str(self.text_encoder)))
        return re.sub("[^a-z0-9]", "", name.lower())[:100] or "textenc"

    @property
    def text_suffix(self) -> str:
        return SUFFIXES[self.mixed_precision or "bf16"]

    @property
    def text_label(self) -> str:
        """The part of a file's name that keeps lengths, encoders and precisions apart."""
        return f"text_len{self.context_len}.{self.encoder_id}{self.text_suffix}"

    def text_command(self, *extra: str) -> str:
        """The command that writes the embeddings that these settings read."""
        keys = TextSettings.model_fields.keys() & self.model_fields_set - {"context_mask"}
        overrides = [f"{key}={getattr(self, key)}" for key in sorted(keys)]
        words = ["openwam", "text-cache", *self._config_words(), *overrides, *extra]
        return f"`{shlex.join(words)}`"

    def _config_words(self) -> list[str]:
        return ["CONFIG"]
