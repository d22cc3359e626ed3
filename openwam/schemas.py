"""JSON Schemas of the readers' configs, for editors."""

from typing import Any

from openwam.dataloader.registry import DATASET_REGISTRY


def config_schema(name: str) -> dict[str, Any]:
    schema = DATASET_REGISTRY[name].SETTINGS.model_json_schema()
    path, own = {"type": "string"}, schema["properties"]
    folder = {"anyOf": [path, {"type": "array", "items": path}]}
    data = {"datasets": own["datasets"]} if "datasets" in own else {"dataset_dir": folder}
    schema["properties"] = {"type": {"const": name}, **data, "split": {"type": "string"}, **own}
    required = ["type", *(schema["required"] if "dataset_dirs" in own else data)]
    return schema | {"title": f"openwam config, type: {name}", "required": required}
