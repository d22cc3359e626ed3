"""The packed cache: safetensors files that hold many embeddings, without their padding rows.

The safetensors library writes only tensors that are whole in memory, and a shard may be larger
than that. So the header, a length and some JSON, is written and read here.
"""

import json
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakValueDictionary

import numpy as np
from xxhash import xxh3_64

from openwam.errors import DataError
from openwam.files import published_whole, unreadable
from openwam.text.embedding import Embedding, Traits
from openwam.text.prompts import KEY, key_at
from openwam.text.settings import TextSettings

FORMAT_VERSION = 1
FOLDER = "packed"
MAX_SHARD_BYTES = 16 * 2**30
MAX_SHARD_SECONDS = 300  # The most work that a kill can undo.
_HEADER_BYTES = 4096
_MAX_HEADER_BYTES = 2**20
_CODES = {"bfloat16": "BF16", "float16": "F16", "float32": "F32"}
_NAME = re.compile(r"(.+)\.(\d{6})-[0-9a-f]{12}\.safetensors")

Entry = tuple[bytes, Embedding]


def _checksum(key: bytes, embedding: Embedding) -> bytes:
    checksum = xxh3_64(key + embedding.mask.tobytes())
    checksum.update(embedding.rows.view(np.uint8).data)
    return checksum.digest()


class Shard:
    """One file. It never changes, so a copy in another process just maps it again."""

    def __init__(self, path: Path, settings: TextSettings) -> None:
        self.path, self._settings = path, settings
        try:
            self._map()
        except DataError:
            raise
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise self._damaged(error) from error

    def __reduce__(self) -> tuple:
        return Shard, (self.path, self._settings)

    def __getitem__(self, at: int) -> Embedding:
        rows = self._rows[self._bounds[at] : self._bounds[at + 1]]
        found = Embedding(rows, self._masks[at], self.traits)
        stored = self._checksums
        if stored is not None and stored[at].tobytes() != _checksum(key_at(self.keys, at), found):
            raise self._damaged(f"embedding {at} does not match its checksum")
        return found

    def _damaged(self, cause: object) -> DataError:
        problem = unreadable(self.path, f"is not a whole shard of text embeddings ({cause}).")
        return DataError(f"{problem} Delete it, and run {self._settings.text_command()}.")

    def _map(self) -> None:
        memory = np.asarray(np.memmap(self.path, mode="r"))
        start = 8 + min(int.from_bytes(memory[:8].tobytes(), "little"), _MAX_HEADER_BYTES)
        header = json.loads(memory[8:start].tobytes())
        notes = header["__metadata__"]
        if int(notes["format_version"]) > FORMAT_VERSION:
            raise DataError(
                f"{self.path} has format version {notes['format_version']}. "
                "Upgrade openwam to read it."
            )
        if notes["label"] != self._settings.text_label:
            raise ValueError(f"it was written as {notes['label']}")

        def tensor(name: str, dtype: Any, *shape: int) -> np.ndarray:
            first, end = header[name]["data_offsets"]
            return memory[start + first : start + end].view(dtype).reshape(shape)

        dtype = {code: name for name, code in _CODES.items()}[header["rows"]["dtype"]]
        (rows, width), (count, _) = header["rows"]["shape"], header["keys"]["shape"]
        encoder, attends_padding = str(notes["encoder"]), notes["attends_padding"] == "true"
        self.traits = Traits(dtype, width, encoder, attends_padding)
        self.keys = tensor("keys", KEY, count)
        self._rows = tensor("rows", self.traits.row, rows)
        self._masks = tensor("masks", bool, count, self._settings.context_len)
        self._checksums = tensor("checksums", "u1", count, 8) if "checksums" in header else None
        self._bounds = np.append(0, np.cumsum(np.count_nonzero(self._masks, axis=1)))
        if self._bounds[-1] != rows:
            raise ValueError(f"its masks count {self._bounds[-1]} tokens, but it has {rows}")


class Shards:
    """All shards of one length, encoder and precision. Of two entries, the later counts."""

    def __init__(self, settings: TextSettings, names: Iterable[str]) -> None:
        self._settings, self._folder = settings, settings.text_folder / FOLDER
        found = list(filter(None, map(_NAME.fullmatch, names)))
        ours = [name for name in found if name[1] == settings.text_label]
        self.other_labels = sorted({name[1] for name in found} - {settings.text_label})
        self._next_number = int(ours[-1][2]) + 1 if ours else 0
        self.shards = [Shard(self._folder / name[0], settings) for name in reversed(ours)]
        self._firsts = np.cumsum([0, *(len(shard.keys) for shard in self.shards)])
        keys = np.concatenate([np.empty(0, KEY), *(shard.keys for shard in self.shards)])
        self._keys, self._places = np.unique(keys, return_index=True)

    def get(self, key: bytes) -> Embedding | None:
        at = int(self._keys.searchsorted(key))
        if key_at(self._keys, at) != key:
            return None
        place = self._places[at]
        number = self._firsts.searchsorted(place, side="right") - 1
        return self.shards[number][place - self._firsts[number]]

    def holders(self, keys: np.ndarray) -> np.ndarray:
        """For each key, the position in `shards` of the one that holds it, or -1."""
        if not len(self._keys):
            return np.full(len(keys), -1)
        at = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        numbers = self._firsts.searchsorted(self._places[at], side="right") - 1
        return np.where(self._keys[at] == keys, numbers, -1)

    def write(self, entries: Iterable[Entry]) -> None:
        """Add shards, which `open_shards` will see. The entries must have the same traits."""
        entries = iter(entries)
        for first in entries:
            self._folder.mkdir(exist_ok=True)
            name = f"{self._settings.text_label}.{self._next_number:06}-{uuid.uuid4().hex[:12]}"
            target = self._folder / f"{name}.safetensors"
            with published_whole(target) as partial, partial.open("xb") as file:
                self._fill(file, first[1].traits, chain([first], entries))

    def remove_superseded(self) -> None:
        in_use = set(self.holders(self._keys).tolist())
        for number, shard in enumerate(self.shards):
            if number not in in_use:
                shard.path.unlink(missing_ok=True)

    def _fill(self, file: BinaryIO, traits: Traits, entries: Iterator[Entry]) -> None:
        keys, masks, checksums, rows = [], [], [], 0
        deadline = time.monotonic() + MAX_SHARD_SECONDS
        file.seek(_HEADER_BYTES)
        for key, embedding in entries:
            file.write(embedding.rows.data)
            keys.append(key)
            masks.append(embedding.mask.tobytes())
            checksums.append(_checksum(key, embedding))
            rows += len(embedding.rows)
            if file.tell() >= MAX_SHARD_BYTES or time.monotonic() > deadline:
                break
        ends = [0, file.tell() - _HEADER_BYTES]
        for table in (keys, masks, checksums):
            ends.append(ends[-1] + file.write(b"".join(table)))
        tensors = {
            "rows": (_CODES[traits.dtype], [rows, traits.width]),
            "keys": ("U8", [len(keys), KEY.itemsize]),
            "masks": ("BOOL", [len(keys), self._settings.context_len]),
            "checksums": ("U8", [len(keys), 8]),
        }
        header: dict[str, Any] = {
            name: {"dtype": code, "shape": shape, "data_offsets": ends[at : at + 2]}
            for at, (name, (code, shape)) in enumerate(tensors.items())
        }
        header["__metadata__"] = {
            "format_version": str(FORMAT_VERSION),
            "label": self._settings.text_label,
            "encoder": traits.encoder[:200],
            "attends_padding": json.dumps(traits.attends_padding),
        }
        file.seek(0)
        file.write((_HEADER_BYTES - 8).to_bytes(8, "little"))
        file.write(json.dumps(header).encode().ljust(_HEADER_BYTES - 8))
        file.flush()
        os.fsync(file.fileno())


_in_use: WeakValueDictionary[tuple, Shards] = WeakValueDictionary()


def open_shards(settings: TextSettings) -> Shards:
    """The shards that are there now. Readers of many roots share one index of them."""
    folder = settings.text_folder / FOLDER
    names = tuple(sorted(path.name for path in folder.glob("*.safetensors")))
    key = folder, settings.text_label, names
    if (shards := _in_use.get(key)) is None:
        shards = _in_use[key] = Shards(settings, names)
    return shards
