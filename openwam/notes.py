"""Files of what is slow to find out again: a checksum on the first line, and then JSON."""

import json
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from openwam.files import published_whole


def write_note(path: Path, value: Any) -> None:
    text = json.dumps(value).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with published_whole(path) as partial:
        partial.write_bytes(xxh3_64_hexdigest(text).encode() + b"\n" + text)


def read_note(path: Path) -> Any:
    """None if the file is absent or damaged."""
    try:
        checksum, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(text) if checksum == xxh3_64_hexdigest(text).encode() else None
