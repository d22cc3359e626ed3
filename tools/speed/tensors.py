"""Float samples with context and jitter through `build_dataloader`, beside lerobot-lancedb."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import torch
from contenders import BATCH_SIZE, in_fresh_process, loaders
from throughput import samples_per_second
from workloads import JOINTS, NUM_FRAMES, VIDEO_STRIDE, WORKLOADS

from openwam.dataloader import RobotVideoDataset, build_dataloader, build_dataset
from openwam.text.prompts import prompt_key

WORKLOAD = WORKLOADS["A"]
_CONTEXT_SHAPE, _TOKENS = (128, 4096), 36  # As from Wan's encoder.


def _config(root: Path, text_folder: str) -> dict:
    joints = [{"key": "default", "raw_shape": JOINTS, "shape": JOINTS}]
    pairs = zip(WORKLOAD.cameras, WORKLOAD.tiles, strict=True)
    images = [{"key": camera, "shape": [3, *tile[2:]]} for camera, tile in pairs]
    jitter = {"_target_": "ColorJitter", "brightness": 0.2, "contrast": 0.2, "saturation": 0.2}
    return {
        "type": "robot_video",
        "dataset_dir": root,
        "shape_meta": {"images": images, "action": joints, "state": joints},
        "concat_multi_camera": "robotwin",
        "video_size": WORKLOAD.canvas_size,
        "num_frames": NUM_FRAMES,
        "action_video_freq_ratio": VIDEO_STRIDE,
        "val_set_proportion": 0,
        "text_embedding_cache_dir": text_folder,
        "processor": {"norm_default_mode": "z-score", "train_transforms": [jitter]},
    }


def _write_contexts(config: dict) -> None:
    """Random ones, a file for each prompt."""
    mask = torch.arange(_CONTEXT_SHAPE[0]) < _TOKENS
    for prompt in RobotVideoDataset.config_prompts(config):
        context = torch.randn(_CONTEXT_SHAPE).bfloat16() * mask[:, None]
        name = f"{prompt_key(prompt).hex()}.text_len128.wan22ti2v5b.pt"
        torch.save(
            {"context": context, "mask": mask}, Path(config["text_embedding_cache_dir"], name)
        )


def _ours(config: dict, workers: int) -> dict[str, float]:
    """The first epoch includes building the dataset and starting the workers."""
    began = time.perf_counter()
    dataset = build_dataset(config)
    loader = build_dataloader(dataset, BATCH_SIZE, workers)
    passes = {
        "first epoch": loader,
        "later epochs": loader,
        "later epochs, uint8": build_dataloader(dataset, BATCH_SIZE, workers, output="uint8"),
    }
    rates = {}
    for label, batches in passes.items():
        samples = sum(len(batch["video"]) for batch in batches)
        rates[label], began = samples / (time.perf_counter() - began), time.perf_counter()
    return rates


def _peer(root: Path, workers: int, seconds: float) -> dict[str, float]:
    """It gives uint8 video, with no jitter and no context."""
    warnings.filterwarnings("ignore", "lancedb fork support")
    loader = loaders(WORKLOAD, root, root.with_name(f"{root.name}-lance"), workers)
    return {"lerobot-lancedb": samples_per_second(loader["lerobot-lancedb"], seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where throughput.py has written workload A")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="in turns; the median counts")
    parser.add_argument("--seconds", type=float, default=8, help="the length of the peer's turn")
    arguments = parser.parse_args()
    root = arguments.folder / WORKLOAD.name
    with tempfile.TemporaryDirectory() as text_folder:
        _write_contexts(config := _config(root, text_folder))
        rounds = [
            in_fresh_process(_ours, config, arguments.workers)
            | in_fresh_process(_peer, root, arguments.workers, arguments.seconds)
            for _ in range(arguments.rounds)
        ]
    rates = pd.DataFrame(rounds).median()
    table = {"samples a second": rates, "times the peer": rates / rates["lerobot-lancedb"]}
    print(pd.DataFrame(table).round(1).to_string())


if __name__ == "__main__":
    main()
