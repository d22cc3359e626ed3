"""One `torch.save` file for each prompt, as FastWAM and EasyWAM keep them."""

import io
import os
import re
import zipfile
from collections import Counter
from itertools import islice
from stat import S_ISREG
from typing import Any, NamedTuple

import torch

from openwam.errors import DataError
from openwam.files import published_whole, unreadable
from openwam.text.embedding import Embedding, Traits, as_rows, dtype_name
from openwam.text.settings import DTYPES, TextSettings

FORMAT_VERSION = 3  # EasyWAM's.
_FLUX_ID = "qwen3_flux2"
_FIELDS = (("context", "mask"), ("text_hidden_states", "text_attention_mask"))
_MAX_VERIFIED = 100_000  # Files that a process remembers as sound.


class PromptFile(NamedTuple):
    path: str
    size: int
    is_fastwam: bool


class PromptFiles:
    def __init__(self, settings: TextSettings) -> None:
        self._settings, self._folder = settings, settings.text_folder
        length, encoder = settings.context_len, settings.encoder_id
        self._labels, self._verified = [settings.text_label], set[int]()
        if encoder == _FLUX_ID:
            self._labels.append(f"{_FLUX_ID}_len{length}{settings.text_suffix}")
        if not settings.text_suffix:
            self._labels.append(f"t5_len{length}.{encoder}")

    def find(self, key: bytes) -> PromptFile | None:
        for label in self._labels:
            path = f"{self._folder}/{key.hex()}.{label}.pt"
            try:
                status = os.stat(path)
            except FileNotFoundError:
                continue
            if S_ISREG(status.st_mode):
                return PromptFile(path, status.st_size, label.startswith("t5_len"))
        return None

    def read(self, key: bytes, file: PromptFile) -> Embedding:
        try:
            self._verify(file.path)
            payload = torch.load(file.path, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise self._refused(file, "is damaged, or holds more than tensors") from error
        context, mask = self._tensors(payload, file)
        settings, version = self._settings, payload.get("format_version", FORMAT_VERSION)
        if not isinstance(version, int) or version not in (2, FORMAT_VERSION):
            raise self._refused(file, f"has format version {version!r:.20}, not 2 or 3")
        for field, expected in self._header(key).items():
            if str(found := payload.get(field, expected)) != str(expected):
                raise self._refused(file, f"has the {field} {found!r:.80}, not {expected!r}")
        if len(context) != settings.context_len:
            raise self._refused(file, f"has {len(context)} rows, not {settings.context_len}")
        if version == 2:
            mask = mask & context.any(dim=1)  # Its stored mask is all true.
        traits = Traits(
            dtype_name(context),
            context.shape[1],
            str(payload.get("text_encoder", "")),
            file.is_fastwam or version == 2 or payload.get("attends_padding") is True,
        )
        return Embedding(as_rows(context, traits)[mask.numpy()], mask.numpy(), traits)

    def write(self, key: bytes, embedding: Embedding) -> None:
        payload = self._header(key) | {
            "format_version": FORMAT_VERSION,
            "context": embedding.padded(),
            "mask": torch.tensor(embedding.mask),
            "text_encoder": embedding.traits.encoder,
            "attends_padding": embedding.traits.attends_padding,
        }
        content = io.BytesIO()  # Given a file, torch reports a full disk as a failed assertion.
        torch.save(payload, content)
        with published_whole(self._folder / f"{key.hex()}.{self._labels[0]}.pt") as partial:
            partial.write_bytes(content.getbuffer())

    def other_labels(self) -> list[str]:
        """What else the folder holds, the commonest first."""
        with os.scandir(self._folder) as entries:
            names = [entry.name for entry in islice(entries, 10_000)]
        matches = (re.fullmatch(r"[0-9a-f]{64}\.(.+)\.pt", name) for name in names)
        labels = Counter(match[1] for match in matches if match)
        return [label for label, _ in labels.most_common() if label not in self._labels]

    def _verify(self, path: str) -> None:
        """`torch.save` stores a checksum of each record, but `torch.load` does not look at it."""
        if hash(path) in self._verified:
            return
        if zipfile.is_zipfile(path):  # torch's older format is not.
            with zipfile.ZipFile(path) as archive:
                for record in archive.infolist():
                    if record.CRC:  # Checksums can be turned off.
                        archive.read(record)
        if len(self._verified) < _MAX_VERIFIED:
            self._verified.add(hash(path))

    def _header(self, key: bytes) -> dict[str, Any]:
        return {
            "encoder_id": self._settings.encoder_id,
            "context_len": self._settings.context_len,
            "prompt_hash": key.hex(),
        }

    def _tensors(self, payload: object, file: PromptFile) -> tuple[torch.Tensor, torch.Tensor]:
        for fields in _FIELDS if isinstance(payload, dict) else ():
            match [payload.get(field) for field in fields]:  # type: ignore[attr-defined]
                case [torch.Tensor(ndim=2) as context, torch.Tensor(dtype=torch.bool) as mask] if (
                    mask.shape == context.shape[:1]
                    and context.numel()
                    and dtype_name(context) in DTYPES.values()
                ):
                    return context, mask
        raise self._refused(file, "needs a float `context` [L, D] and a bool `mask` [L]")

    def _refused(self, file: PromptFile, problem: str) -> DataError:
        error = unreadable(file.path, f"{problem}.")
        return DataError(f"{error} Delete it, and run {self._settings.text_command()}.")
