"""Write the JSON Schema of each built-in reader's config, and of the protocol, into meta/."""

import json
from pathlib import Path

from openwam.dataloader import list_registered_datasets
from openwam.deploy.messages import protocol_schema
from openwam.schemas import config_schema

schemas = {name: config_schema(name) for name in list_registered_datasets()}
for name, schema in (schemas | {"protocol": protocol_schema()}).items():
    path = Path(__file__).parents[1] / "meta" / f"{name}.schema.json"
    path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
