"""Choose and read the samples and rows that a preview shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from openwam.dataloader.mixture import MixtureDataset
from openwam.dataloader.windows import Window, locate
from openwam.errors import ConfigError, DataError, listing
from openwam.preview.clips import Clip
from openwam.preview.roots import Reading, Root, roots_of

_WINDOWS, _LEAST_WINDOWS = 2000, 200  # For all sources together, and for each.
_MOST_VALUES = 2**23  # Of one source's windows, so that long or wide ones are fewer.


@dataclass(frozen=True)
class Shown:
    index: int  # In the source.
    root: Root | None
    clip: Clip


@dataclass(frozen=True)
class Survey:
    """Of a dataset, or of one source of a mixture."""

    name: str
    share: float  # Of an epoch.
    dataset: Any
    roots: list[Root]
    shown: list[Shown]
    readings: list[Reading]


def survey(dataset: Any, samples: int, episodes: Sequence[int], seed: int) -> list[Survey]:
    """`samples` are shared evenly by a mixture's sources. Given `episodes`, they are from those."""
    sources, rng = list(_sources(dataset, (), 1.0)), np.random.default_rng(seed)
    roots = [roots_of(source) for *_, source in sources]
    _check_episodes(episodes, list(chain.from_iterable(roots)))
    surveys = []
    for at, ((name, share, source), own) in enumerate(zip(sources, roots, strict=True)):
        count = max(1, len(range(at, samples, len(sources))))
        bounds = np.cumsum([0, *(len(root.windows) for root in own)])
        indices = _choose(_spans(own, episodes) if episodes else [range(len(source))], count, rng)
        shown = [
            Shown(index, own[locate(bounds, index)[0]] if own else None, Clip.of(source[index]))
            for index in _progress(indices, f"{name} samples")
        ]
        readings = [Reading(one.clip.prompt, one.clip.vectors, {}) for one in shown]
        for one, reading in zip(shown, readings, strict=True):
            _check_finite(reading, f"{name or 'The dataset'}, sample {one.index}")
        if own:
            readings = _read(own, bounds, max(_LEAST_WINDOWS, _WINDOWS // len(sources)), rng)
        surveys.append(Survey(name, share, source, own, shown, readings))
    return surveys


def spread(total: int, count: int, rng: np.random.Generator) -> list[int]:
    """One index from each of `count` equal parts of `range(total)`; all, if there are no more."""
    if total <= count:
        return list(range(total))
    edges = np.arange(count + 1) * total // count
    return rng.integers(edges[:-1], edges[1:]).tolist()


def _sources(dataset: Any, path: tuple[str, ...], share: float) -> Iterator[tuple[str, float, Any]]:
    if not isinstance(dataset, MixtureDataset):
        yield " / ".join(path), share, dataset
        return
    for name, count in dataset.dataset_sample_counts().items():
        yield from _sources(dataset.get_dataset(name), (*path, name), share * count / len(dataset))


def _check_episodes(episodes: Sequence[int], roots: Sequence[Root]) -> None:
    if absent := [episode for episode in episodes if not _spans(roots, [episode])]:
        present = sorted({number for root in roots for number in root.numbers.tolist()})
        raise ConfigError(
            f"--episode {listing(absent)}: this split has no sample of it. "
            f"Its episodes: {listing(present)}."
        )


def _spans(roots: Sequence[Root], episodes: Sequence[int]) -> list[range]:
    """The indices of those episodes' samples."""
    spans, first = [], 0
    for root in roots:
        bounds = first + root.windows._bounds
        spans += [
            range(*bounds[at : at + 2]) for at in np.flatnonzero(np.isin(root.numbers, episodes))
        ]
        first += len(root.windows)
    return list(filter(None, spans))


def _choose(spans: Sequence[range], count: int, rng: np.random.Generator) -> list[int]:
    bounds = np.cumsum([0, *map(len, spans)])
    places = (locate(bounds, place) for place in spread(int(bounds[-1]), count, rng))
    return [spans[span][offset] for span, offset in places]


def _read(
    roots: Sequence[Root], bounds: np.ndarray, count: int, rng: np.random.Generator
) -> list[Reading]:
    def find(index: int) -> tuple[int, int, Window]:
        part, place = locate(bounds, index)
        window = roots[part].windows[place]
        return part, roots[part].numbers[window.entry], window

    def read(part: int, episode: int, window: Window) -> Reading:
        reading = roots[part].read(window)
        _check_finite(reading, f"{roots[part].path}, episode {episode}")
        return reading

    size = sum(vector.values.size for vector in read(*find(0)).after.values())
    chosen = spread(int(bounds[-1]), min(count, max(1, _MOST_VALUES // size)), rng)
    # In the order of the files, which a split need not have.
    places = sorted(map(find, chosen), key=lambda place: place[:2])
    return [read(*place) for place in _progress(places, "windows")]


def _check_finite(reading: Reading, where: str) -> None:
    for name, vector in reading.after.items():
        if not np.isfinite(vector.values).all():
            raise DataError(f"{where}: the {name} is not finite. Repair it or leave it out.")


def _progress(items: Sequence[Any], what: str) -> Iterator[Any]:
    return iter(tqdm(items, what.strip(), leave=False, delay=1, disable=None))
