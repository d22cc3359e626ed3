"""Objects from Hydra's `_target_` configs. Only known classes are built, and none is imported.

Those classes are not dataclasses, because OmegaConf would turn a list of them into mappings.
"""

import inspect
from collections.abc import Iterable
from typing import Any

from openwam.config import check_keys, plain
from openwam.errors import ConfigError, listing, suggestion

HYDRA_KEYS = ("_target_", "_convert_", "_recursive_")


def from_target(config: Any, classes: Iterable[type], default: type | None = None) -> Any:
    """The class that the end of `_target_` names, with the other keys. An object stays as it is."""
    if not isinstance(config := plain(config), dict):
        return config
    by_name = {known.__name__: known for known in classes}
    target = config.get("_target_", default and default.__name__)
    if target is None:
        raise ConfigError(
            f"{config!r:.80} needs a `_target_`, one of {listing(by_name)}. If it was an object: "
            "OmegaConf turns dataclasses into mappings, so make it a plain class."
        )
    name = str(target).strip().rpartition(".")[2]
    if name not in by_name:
        raise ConfigError(
            f"Unknown `_target_` {target!r}. {suggestion(name, by_name)} For anything else, pass "
            "the object itself."
        )
    arguments = {key: value for key, value in config.items() if key not in HYDRA_KEYS}
    parameters = inspect.signature(by_name[name]).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        check_keys(arguments, list(parameters))
    try:
        inspect.signature(by_name[name]).bind(**arguments)
    except TypeError as error:
        raise ConfigError(f"{name} is {error}.") from None
    return by_name[name](**arguments)
