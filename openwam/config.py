"""Reading a config, and checking it against a settings class."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from openwam.errors import ConfigError, suggestion

_PACKAGE = Path(__file__).parent


def shipped_configs() -> dict[str, Path]:
    """The YAML file of each built-in reader, by name."""
    folders = (_PACKAGE / "configs", _PACKAGE.parent / "configs")  # In a wheel; in a checkout.
    folder = next(folder for folder in folders if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("dataloader/*.yaml"))}


def load_config(config: Any, overrides: Sequence[str] = ()) -> DictConfig:
    """A dict, DictConfig, namespace, YAML path or shipped config's name, as a DictConfig."""
    origin = config if isinstance(config, str | os.PathLike) else "The config"
    try:
        if isinstance(config, str | os.PathLike):
            config = _read_yaml(Path(config).expanduser())
        elif not OmegaConf.is_config(config):
            config = plain(
                config if isinstance(config, Mapping) else getattr(config, "__dict__", None)
            )
            config = config and OmegaConf.create(config, flags={"allow_objects": True})
        if not isinstance(config, DictConfig):
            raise ConfigError(f"{origin} must hold `key: value` settings, such as `type: lerobot`.")
        for override in overrides:
            key, equals, value = override.lstrip("+").partition("=")
            if not key or not equals:
                raise ConfigError(f"The override {override!r} must look like key=value.")
            config, origin = config.copy(), f"The override {override!r}"
            config.merge_with_dotlist([f"{key}={value}"])
    except ConfigError:
        raise
    except (
        yaml.YAMLError,
        OmegaConfBaseException,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ConfigError(f"{origin} cannot be read: {' '.join(str(error).split())}") from None
    return config


def _read_yaml(path: Path) -> object:
    if not path.is_file():
        if str(path) not in shipped_configs():
            raise ConfigError(
                f"There is no config file {path}. Give the path of a YAML file, or one of these "
                f"names: {', '.join(shipped_configs())}."
            )
        path = shipped_configs()[str(path)]
    with path.open("rb") as file:  # The YAML parser reads the byte order mark itself.
        return OmegaConf.load(file)


def plain(value: Any) -> Any:
    """`value` in plain dicts and lists, with interpolations resolved."""
    if OmegaConf.is_config(value):
        try:
            value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        except MissingMandatoryValue as error:
            key = error.full_key
            raise ConfigError(
                f"`{key}` is not set. Fill it in, or add {key}=VALUE to the command."
            ) from None
        except OmegaConfBaseException as error:
            raise ConfigError(f"The config is incomplete: {' '.join(str(error).split())}") from None
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def get_cfg(config: Any, key: str, default: Any = None) -> Any:
    """A setting of a dict, DictConfig or namespace."""
    if isinstance(config, Mapping):
        return config.get(key, default)
    return getattr(config, key, default)


def check_keys(keys: Iterable[object], valid: Sequence[str]) -> None:
    for key in keys:
        if key not in valid:
            raise ConfigError(f"Unknown key {key!r}. {suggestion(key, valid)}")


def choose(value: object, valid: Iterable[str], what: str = "value") -> str:
    """The valid name that `value` spells, whatever its case, padding, hyphens or underscores."""
    by_spelling = {_spelling(name): name for name in valid}
    if _spelling(value) not in by_spelling:
        raise ConfigError(f"Unknown {what} {value!r}. {suggestion(value, by_spelling.values())}")
    return by_spelling[_spelling(value)]


def _spelling(name: object) -> str:
    return str(name).strip().casefold().replace("_", "-")


def one_of(literal: Any) -> BeforeValidator:
    """An annotation that makes a `Literal` field suggest the nearest valid value."""
    return BeforeValidator(lambda value: choose(value, get_args(literal)))


def _is_numeric(annotation: Any) -> bool:
    return annotation in (int, float) or any(map(_is_numeric, get_args(annotation)))


class Settings(BaseModel):
    """Checked settings. Null stands for the default; an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Any) -> Self:
        try:
            return cls.model_validate(plain(values))
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            cause = first.get("ctx", {}).get("error")
            problem = cause or f"{first['msg']}, but it is {first['input']!r:.80}."
            raise ConfigError(f"Config key `{key}`: {problem}" if key else str(problem)) from None

    @model_validator(mode="before")
    @classmethod
    def _known_and_set(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        check_keys(values, list(cls.model_fields))
        for key, value in values.items():
            if isinstance(value, bool) and _is_numeric(cls.model_fields[key].annotation):
                raise ValueError(f"`{key}` must be a number, but it is {value}.")
        return {key: value for key, value in values.items() if value is not None}
