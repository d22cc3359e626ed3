"""JSON Schemas of the readers' configs, for editors."""

from typing import Any

from openwam.dataloader.registry import DATASET_REGISTRY


def config_schema(name: str) -> dict[str, Any]:
    schema = DATASET_REGISTRY[name].SETTINGS.model_json_schema()
    path = {"type": "string"}
    schema["properties"] = {
        "type": {"const": name},
        "dataset_dir": {"anyOf": [path, {"type": "array", "items": path}]},
        "split": {"type": "string"},
        **schema["properties"],
    }
    return schema | {"title": f"openwam config, type: {name}", "required": ["type", "dataset_dir"]}
