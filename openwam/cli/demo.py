"""`openwam demo`."""

import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from openwam.errors import ConfigError

_MARKER = ".openwam-demo"


def demo(
    folder: Annotated[Path, typer.Argument(help="Where the demo's files go.")] = Path(
        "openwam-demo"
    ),
) -> None:
    """Make a small LeRobot dataset, compute its statistics, iterate it, and picture a sample.

    A second run keeps the dataset, the config and any changes to them.
    """
    import yaml
    from torch.utils.data import DataLoader

    from openwam.convert.lerobot_writer import write_lerobot
    from openwam.dataloader import build_dataset
    from openwam.demo import CAMERAS, FPS, demo_episodes
    from openwam.files import published_whole
    from openwam.preview.clips import Clip
    from openwam.preview.sheet import contact_sheet

    folder = folder.expanduser()
    root, config, picture = (folder / name for name in ("dataset", "config.yaml", "sample.png"))
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise ConfigError(f"{folder} holds other files. Give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    if not root.exists():
        write_lerobot(root, demo_episodes(), FPS, robot_type="planar-arm")
    if not config.exists():
        settings = {
            "type": "lerobot",
            "dataset_dir": str(root.resolve()),
            "multiview": True,
            "camera_layout": CAMERAS,
            "val_fraction": 0.2,
        }
        with published_whole(config) as partial:
            partial.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")

    dataset: Any = build_dataset(config)
    print(
        f"Dataset     {root}\nConfig      {config}\nStatistics  {dataset.normalization_stats_path}"
    )
    began = time.perf_counter()
    batches = sum(1 for _ in DataLoader(dataset, batch_size=8, shuffle=True, collate_fn=list))
    rate = len(dataset) / (time.perf_counter() - began)
    print(f"Iterated    {len(dataset)} samples in {batches} batches, {rate:.0f} a second")

    sample = dataset[len(dataset) // 32]
    frames, action = sample["video"], sample["action"]
    print(
        f"Sample      {sample['prompt']!r}: {len(frames)} frames of {frames[0].height}x"
        f"{frames[0].width}, action {list(action.shape)}, proprio {list(sample['proprio'].shape)}"
    )
    with published_whole(picture) as partial:
        contact_sheet([Clip.of(sample)]).save(partial, "PNG")
    print(f"Picture     {picture}\nNext        openwam preview {shlex.quote(str(config))}")
