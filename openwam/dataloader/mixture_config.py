"""From a mixture's config to its sources and their weights."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from openwam.config import Settings, load_config, one_of, plain
from openwam.dataloader.readers import build_dataset
from openwam.dataloader.settings import CacheSize, Count
from openwam.errors import ConfigError, DatasetError, EmptySplitError, listing, warn
from openwam.text.settings import TextSettings

Strategy = Literal["proportional", "uniform", "manual", "inverse_size"]
GEOMETRY = ("num_frames", "video_stride", "height", "width")
_HANDED_DOWN = {*GEOMETRY, "frame_cache_gb", "frame_cache_dir", *TextSettings.model_fields}


class MixtureSettings(TextSettings):
    datasets: dict[str, dict[str, Any] | None] | list[dict[str, Any]]
    """The sources' configs, by name or in a list. Each may add `enabled` and `weight`."""
    weight_strategy: Annotated[Strategy, one_of(Strategy)] = "proportional"
    """A source's share of an epoch: by its length, equal, its `weight`, or by 1 / length."""
    seed: NonNegativeInt = 42
    """Seeds the mixture's own order."""
    action_dim_override: PositiveInt | None = None
    """Pad actions to this width; with null, to the widest. Without the key, widths must agree."""
    num_frames: Count | None = None
    """For every source."""
    video_stride: Count | None = None
    """For every source."""
    height: Count | None = None
    """For every source."""
    width: Count | None = None
    """For every source."""
    frame_cache_gb: CacheSize | None = None
    """One budget for all sources."""
    frame_cache_dir: str | None = None
    """For every source."""


class _Membership(Settings):
    enabled: bool = True
    weight: float = Field(default=1.0, ge=0)


def source_configs(config: Any) -> dict[str, dict[str, Any]]:
    """The config of each source that is in use, by name."""
    return {name: source for name, (source, _) in _members(_settings(config)).items()}


def mixture_arguments(config: Any, split: str) -> dict[str, Any]:
    settings, datasets = _settings(config), {}
    members, strategy = _members(settings), settings.weight_strategy
    weighted = [name for name, (_, weight) in members.items() if weight != 1]
    if weighted and strategy != "manual":
        problem = f"The `weight` of {listing(weighted)} counts only with `weight_strategy: manual`"
        if "weight_strategy" not in settings.model_fields_set:
            raise ConfigError(f"{problem}. Set that, or remove the weights.")
        warn(f"{problem}, not with {strategy}.")
    for name, (source, _) in members.items():
        try:
            datasets[name] = build_dataset(source, split)
        except EmptySplitError as error:
            warn(f"{error} The source {name!r} is left out.")
        except DatasetError as error:
            raise type(error)(f"Source {name!r}: {error}") from error
    weights = [
        {
            "proportional": len(dataset),
            "uniform": 1,
            "manual": members[name][1],
            "inverse_size": 1 / max(len(dataset), 1),
        }[strategy]
        for name, dataset in datasets.items()
    ]
    return {
        "datasets": list(datasets.values()),
        "weights": weights,
        "names": list(datasets),
        "seed": settings.seed,
        "action_dim_override": settings.action_dim_override,
        "strict_action_dim": "action_dim_override" not in plain(load_config(config)),
    }


def _settings(config: Any) -> MixtureSettings:
    values = plain(load_config(config))
    return MixtureSettings.parse({k: v for k, v in values.items() if k not in ("type", "split")})


def _members(settings: MixtureSettings) -> dict[str, tuple[dict[str, Any], float]]:
    sources, members = settings.datasets, {}
    if isinstance(sources, list):
        listed, sources, seen = sources, {}, Counter[str]()
        for entry in listed:
            kind = str(entry.get("type"))
            name = f"{kind}_{seen[kind]}" if seen[kind] else kind
            if name in sources:
                raise ConfigError(f"Two sources would be named {name!r}. Give `datasets` by name.")
            sources[name], seen[kind] = entry, seen[kind] + 1
    shared = settings.model_dump(include=_HANDED_DOWN, exclude_unset=True)
    if shared.get("frame_cache_gb") == "auto":
        del shared["frame_cache_gb"]
    for name, given in sources.items():
        source = dict(given or {"enabled": False})
        member = _Membership.parse({key: source.pop(key, None) for key in ("enabled", "weight")})
        if not member.enabled or not member.weight:
            continue
        for key, value in shared.items():
            if source.get(key) not in (None, "auto", value):
                raise ConfigError(
                    f"`{key}` is {value} on the mixture, but {source[key]} in {name!r}. Keep one."
                )
        members[name] = source | shared, member.weight
    return members
