"""Write the JSON Schema of each built-in reader's config into meta/."""

import json
from pathlib import Path

from openwam.dataloader import list_registered_datasets
from openwam.schemas import config_schema

for name in list_registered_datasets():
    path = Path(__file__).parents[1] / "meta" / f"{name}.schema.json"
    path.write_text(json.dumps(config_schema(name), indent=2) + "\n", encoding="utf-8")
