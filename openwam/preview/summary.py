"""From a survey to the plain values that the page draws."""

import io
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from openwam.dataloader.windows import locate
from openwam.errors import listing
from openwam.preview.clips import SAMPLE_KEYS, Masked
from openwam.preview.roots import Root
from openwam.preview.survey import Shown, Survey

_BINS = 40
_PROMPTS = 12
_LONGEST_PROMPT = 2000


def summarize(survey: Survey) -> dict[str, Any]:
    roots, prompts = survey.roots, Counter(reading.prompt for reading in survey.readings)
    return {
        "name": survey.name,
        "share": survey.share,
        "samples": len(survey.dataset),
        "windows": len(survey.readings),
        "facts": _facts(survey),
        "clips": [_clip(shown, len(roots) > 1) for shown in survey.shown],
        "dimensions": {vector: _dimensions(survey, vector) for vector in SAMPLE_KEYS},
        "prompts": [[_cut(text), count] for text, count in prompts.most_common(_PROMPTS)],
        "distinctPrompts": len(prompts),
        "episodes": _episodes(roots) if roots else None,
    }


def _histogram(values: np.ndarray) -> dict[str, Any]:
    """Equal bins from the least value to the greatest; one bin if those are the same."""
    values = values.astype(np.float64)
    low, high = values.min(), values.max()
    counts = np.histogram(values, _BINS)[0].tolist() if low < high else [len(values)]
    return {"min": low, "max": high, "mean": values.mean(), "std": values.std(), "counts": counts}


def _facts(survey: Survey) -> list[tuple[str, str]]:
    roots, facts = survey.roots, {}
    if roots:
        facts = {
            "Folder" if len(roots) == 1 else f"{len(roots)} folders": _once(r.path for r in roots),
            "Cameras": _once(camera for root in roots for camera in root.cameras),
            "Rate": _once(f"{root.fps:g} fps" for root in roots),
            "Normalization": _once(root.normalization or "none" for root in roots),
        }
    if path := getattr(survey.dataset, "normalization_stats_path", None):
        facts["Statistics"] = str(path)
    return list(facts.items())


def _episodes(roots: Sequence[Root]) -> dict[str, Any]:
    lengths = np.concatenate([root.lengths for root in roots])
    bounds = np.cumsum([0, *(len(root.lengths) for root in roots)])

    def named(at: np.intp) -> str:
        part, entry = locate(bounds, int(at))
        return f"episode {roots[part].numbers[entry]}" + f" of {roots[part].path}" * (
            len(roots) > 1
        )

    # Bins of whole steps: fractional ones would hold unequal numbers of possible lengths.
    per_bin = int(np.ptp(lengths)) // _BINS + 1
    return {
        "count": len(lengths),
        "steps": int(lengths.sum()),
        "seconds": sum(float(root.lengths.sum()) / root.fps for root in roots),
        "min": int(lengths.min()),
        "max": int(lengths.max()),
        "median": float(np.median(lengths)),
        "shortest": named(lengths.argmin()),
        "longest": named(lengths.argmax()),
        "unused": sum(int((root.windows._counts == 0).sum()) for root in roots),
        "perBin": per_bin,
        "counts": np.bincount((lengths - lengths.min()) // per_bin).tolist(),
    }


def _dimensions(survey: Survey, vector: str) -> list[dict[str, Any]]:
    """Those that are real in some window."""
    after = _stacked(reading.after.get(vector) for reading in survey.readings)
    before = _stacked(reading.before.get(vector) for reading in survey.readings)
    if after is None:
        return []
    names = survey.roots[0].names(vector) if survey.roots else {}
    is_clipped = any(root.normalization == "quantile" for root in survey.roots)
    dimensions = []
    for slot in np.flatnonzero(after.is_real.any(axis=0)).tolist():
        values, raw = after.column(slot), before.column(slot) if before else np.empty(0)
        dimensions.append(
            {
                "slot": slot,
                "name": names.get(slot, f"{vector}[{slot}]"),
                "before": _histogram(raw) if len(raw) == len(values) else None,
                "after": _histogram(values),
                "atLimit": float(np.mean(np.abs(values) >= 1)) if is_clipped else None,
            }
        )
    return dimensions


def _stacked(vectors: Iterable[Masked | None]) -> Masked | None:
    if not (given := [vector for vector in vectors if vector]):
        return None
    return Masked(np.vstack([v.values for v in given]), np.vstack([v.is_real for v in given]))


def _clip(shown: Shown, names_root: bool) -> dict[str, Any]:
    clip, root = shown.clip, shown.root
    return {
        "index": shown.index,
        "place": clip.place,
        "root": root.path if root and names_root else None,
        "prompt": _cut(clip.prompt),
        "shapes": list(clip.shapes.items()),
        "frames": list(map(_data_url, clip.frames)),
        "isWide": clip.frames[0].width > clip.frames[0].height,
        "frameIsReal": clip.frame_is_real,
        "stepsPerFrame": root and root.steps_per_frame,
        "stepSeconds": root and root.rows_per_step / root.fps,
        "vectors": {
            name: {
                "values": vector.values.T.tolist(),
                "isReal": vector.is_real.T.astype(int).tolist(),
            }
            for name, vector in clip.vectors.items()
        },
    }


def _data_url(frame: Image.Image) -> str:
    file = io.BytesIO()
    frame.save(file, "WEBP", quality=85, method=1)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"


def _once(words: Iterable[str]) -> str:
    return listing(dict.fromkeys(words), limit=6)


def _cut(prompt: str) -> str:
    rest = len(prompt) - _LONGEST_PROMPT
    return f"{prompt[:_LONGEST_PROMPT]} [and {rest:,} more characters]" if rest > 0 else prompt
