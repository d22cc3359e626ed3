"""From a config to the page and the contact sheet."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from PIL.PngImagePlugin import PngInfo

from openwam.dataloader.mixture import MixtureDataset
from openwam.dataloader.registry import build_dataset, reader_class
from openwam.errors import ConfigError, DatasetWarning
from openwam.files import published_whole
from openwam.pack.dataset import PACKDataset
from openwam.preview.page import render
from openwam.preview.sheet import contact_sheet
from openwam.preview.summary import summarize
from openwam.preview.survey import survey

_MARK = "openwam preview"  # Near the start of both files; page.html has it too.
_SHEET_ROWS = 32


def write_preview(
    settings: dict[str, Any],
    title: str,
    page: Path,
    samples: int,
    episodes: Sequence[int],
    seed: int,
) -> Path:
    """Returns the path of the contact sheet, which lies beside `page`."""
    if issubclass(reader_class(settings), PACKDataset):
        raise ConfigError(
            "PACK has no video to preview. Draw an instance with `openwam pack show FOLDER`, "
            "where FOLDER holds blocks.txt."
        )
    if page.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--output is {page}, but it must end in .html.")
    sheet = page.with_suffix(".png")
    for path in (page, sheet):
        _check_replaceable(path)

    said: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def keep_and_show(message: Warning | str, category: type[Warning], *rest: Any) -> None:
            if issubclass(category, DatasetWarning):
                said.append(str(message))
            show(message, category, *rest)

        warnings.showwarning = keep_and_show  # type: ignore[assignment]
        dataset = build_dataset(settings)
        surveys = survey(dataset, samples, episodes, seed)

    content = {
        "title": title,
        "isMixture": isinstance(dataset, MixtureDataset),
        "split": getattr(dataset, "split", None),
        "samples": len(dataset),
        "widths": [getattr(dataset, key, None) for key in ("action_dim", "state_dim")],
        "seed": seed,
        "episodes": list(episodes),
        "config": yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
        "warnings": list(dict.fromkeys(said)),
        "sources": list(map(summarize, surveys)),
    }
    rows = [(one.clip, source.name) for source in surveys for one in source.shown]
    rows = rows[:: -(-len(rows) // _SHEET_ROWS)]
    notes = PngInfo()
    notes.add_text("Software", _MARK)
    page.parent.mkdir(parents=True, exist_ok=True)
    with published_whole(page) as partial_page, published_whole(sheet) as partial_sheet:
        partial_page.write_bytes(render(content).encode())
        picture = contact_sheet(*zip(*rows, strict=True))
        picture.save(partial_sheet, "PNG", pnginfo=notes, compress_level=1)
    return sheet


def _check_replaceable(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if _MARK.encode() not in file.read(256):
                raise ConfigError(f"{path} exists and is not a preview. Choose another --output.")
