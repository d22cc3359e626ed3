import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from recordings import record

from openwam.shared import SharedArray
from openwam.sources.lerobot import videos

os.environ["SVT_LOG"] = "1"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENWAM_CACHE_DIR", str(tmp_path / "user-cache"))
    return tmp_path / "user-cache"


@pytest.fixture
def recording(tmp_path):
    """Three episodes, of 12, 20 and 7 steps, seen by one camera."""
    return record(tmp_path / "data")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data" / "lerobot"
    if not folder.is_dir():
        pytest.skip(f"the real datasets are not in {folder}")
    return folder


@pytest.fixture
def drawn(monkeypatch):
    """How many pictures this process and its forked workers have drawn."""
    counts, draw = SharedArray(2**22, np.int32).values, videos.draw_frame

    def counting(frame, tile):
        counts[os.getpid()] += 1
        draw(frame, tile)

    monkeypatch.setattr(videos, "draw_frame", counting)
    return counts.sum
