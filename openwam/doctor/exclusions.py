"""Adding episodes to the list that readers leave out."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from openwam.files import published_whole
from openwam.sources.folder import EXCLUSIONS_FILE, DatasetFolder, read_exclusions


def exclude(root: str, episodes: Sequence[int]) -> Path:
    """What the file holds already stays, other keys included."""
    # The examination read this very path, so it has refused any link that was not allowed.
    folder = DatasetFolder(Path(root), follow_links=True)
    listed, path = read_exclusions(folder), Path(folder.path(EXCLUSIONS_FILE))
    document = folder.read_json(EXCLUSIONS_FILE) if folder.has(EXCLUSIONS_FILE) else {}
    document["episode_indices"] = listed + sorted(set(episodes) - set(listed))
    path.parent.mkdir(exist_ok=True)
    with published_whole(path) as partial:
        partial.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", "utf-8")
        if path.exists():
            shutil.copymode(path, partial)
    return path
