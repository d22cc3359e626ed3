"""Write the JSON Schemas of the configs and the protocol, and the slots' names, into meta/."""

import json
from pathlib import Path

from openwam.dataloader import list_registered_datasets
from openwam.deploy.messages import protocol_schema
from openwam.schemas import config_schema, slot_names

files = {f"{name}.schema": config_schema(name) for name in list_registered_datasets()}
files |= {"protocol.schema": protocol_schema(), "slots": slot_names()}
for name, content in files.items():
    path = Path(__file__).parents[1] / "meta" / f"{name}.json"
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
