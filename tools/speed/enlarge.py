"""Large datasets in the exact layout of a small one that lerobot wrote."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from workloads import EPISODE_LENGTH, FPS, JOINTS, Workload

_EPISODES_PER_DATA_FILE = 2400  # About lerobot's 100 MB.
_EPISODES_FILE = "meta/episodes/chunk-000/file-000.parquet"


def enlarge(workload: Workload, source: Path, target: Path, episodes: int, per_video: int) -> Path:
    """`episodes` episodes of new rows. Every video file is a hard link to the source's."""
    if target.exists():
        return target
    root = target.with_name(f"{target.name}.partial")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(
        source / "meta", root / "meta", ignore=shutil.ignore_patterns("*normalization*")
    )
    info = json.loads((root / "meta/info.json").read_text())
    info |= {
        "total_episodes": episodes,
        "total_frames": episodes * EPISODE_LENGTH,
        "splits": {"train": f"0:{episodes}"},
    }
    (root / "meta/info.json").write_text(json.dumps(info))

    def path(template: str, file: int, camera: str = "") -> Path:
        name = root / info[template].format(chunk_index=0, file_index=file, video_key=camera)
        name.parent.mkdir(parents=True, exist_ok=True)
        return name

    numbers = np.arange(episodes)
    columns = {
        "episode_index": numbers,
        "data/file_index": numbers // _EPISODES_PER_DATA_FILE,
        "dataset_from_index": numbers * EPISODE_LENGTH,
        "dataset_to_index": (numbers + 1) * EPISODE_LENGTH,
    }
    for camera in workload.cameras:
        columns[f"videos/{camera}/file_index"] = numbers // per_video
        (video,) = source.glob(f"videos/{camera}/*/*.mp4")
        for file in np.unique(numbers // per_video):
            os.link(video, path("video_path", file, camera))
    table = pq.read_table(root / _EPISODES_FILE).take(numbers % per_video)
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values))
    pq.write_table(table, root / _EPISODES_FILE)

    schema, rng = pq.read_schema(next(source.glob("data/*/*.parquet"))), np.random.default_rng(0)
    for file, first in enumerate(numbers[::_EPISODES_PER_DATA_FILE]):
        index = np.arange(
            first * EPISODE_LENGTH, min(first + _EPISODES_PER_DATA_FILE, episodes) * EPISODE_LENGTH
        )
        episode, step = np.divmod(index, EPISODE_LENGTH)
        rows = {
            "index": index,
            "episode_index": episode,
            "frame_index": step,
            "task_index": episode % per_video,
        }
        rows["timestamp"] = (step / FPS).astype(np.float32)
        for name in ("action", "observation.state"):
            values = rng.standard_normal(len(index) * JOINTS, np.float32)
            rows[name] = pa.FixedSizeListArray.from_arrays(values, JOINTS)
        pq.write_table(
            pa.table(rows, schema), path("data_path", file), row_group_size=EPISODE_LENGTH
        )
    return root.rename(target)
