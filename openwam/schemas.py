"""What meta/ publishes for editors and other programs."""

from typing import Any

from openwam.conventions.spaces import ARM
from openwam.dataloader.registry import DATASET_REGISTRY
from openwam.dataloader.utils.unify_action import UNIFY_DIM

_HAND_SLOTS = 24


def slot_names() -> list[str]:
    """What each unified slot holds. A mobile base or a waist takes the first reserved ones."""
    side = [*ARM.names, *(f"hand_{joint}" for joint in range(_HAND_SLOTS))]
    names = [f"{prefix}_{name}" for prefix in ("left", "right") for name in side]
    return names + [f"reserved_{number}" for number in range(UNIFY_DIM - len(names))]


def config_schema(name: str) -> dict[str, Any]:
    schema = DATASET_REGISTRY[name].SETTINGS.model_json_schema()
    path, own = {"type": "string"}, schema["properties"]
    folder = {"anyOf": [path, {"type": "array", "items": path}]}
    data = {"datasets": own["datasets"]} if "datasets" in own else {"dataset_dir": folder}
    schema["properties"] = {"type": {"const": name}, **data, "split": {"type": "string"}, **own}
    required = ["type", *(schema["required"] if "dataset_dirs" in own else data)]
    return schema | {"title": f"openwam config, type: {name}", "required": required}
