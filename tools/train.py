"""Train a small policy, with checkpoints that resume exactly.

python tools/train.py openwam-demo/config.yaml run.pt
torchrun --standalone --nproc-per-node 2 tools/train.py openwam-demo/config.yaml run.pt
"""

import argparse
import os
from pathlib import Path

import torch
from torch import distributed, nn

from openwam.dataloader import build_dataloader, build_dataset


class Policy(nn.Module):
    """From the first frame and the state to a window of actions."""

    def __init__(self, state_dim: int, action_shape: torch.Size) -> None:
        super().__init__()
        self.see = nn.Sequential(
            nn.AdaptiveAvgPool2d(32),
            nn.Conv2d(3, 16, 4, 4),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 8 * 8, 64),
        )
        self.act = nn.Sequential(
            nn.Linear(64 + state_dim, 128),
            nn.ReLU(),
            nn.Linear(128, action_shape.numel()),
            nn.Unflatten(1, action_shape),
        )

    def forward(self, video: torch.Tensor, proprio: torch.Tensor) -> torch.Tensor:
        first_frame = video[:, 0].permute(0, 3, 1, 2) / 127.5 - 1
        return self.act(torch.cat([self.see(first_frame), proprio[:, 0]], 1))


def action_loss(model: nn.Module, batch: dict, device: torch.device) -> torch.Tensor:
    video, proprio, action, mask = (
        batch[key].to(device, non_blocking=True)
        for key in ("video", "proprio", "action", "action_mask")
    )
    return ((model(video, proprio) - action).square() * mask).sum() / mask.sum().clamp(min=1)


def train(config: Path, checkpoint: Path, steps: int, workers: int, device: torch.device) -> None:
    dataset = build_dataset(config)
    loader = build_dataloader(dataset, 8, workers, output="uint8", pin_memory=device.type == "cuda")
    torch.manual_seed(0)
    policy = Policy(dataset.state_dim, dataset[0]["action"].shape).to(device)
    optimizer = torch.optim.AdamW(policy.parameters(), 1e-3)
    parts, step = {"policy": policy, "optimizer": optimizer, "loader": loader}, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, device, weights_only=True)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    is_shared = distributed.is_initialized()
    model = nn.parallel.DistributedDataParallel(policy) if is_shared else policy

    while step < steps:
        for batch in loader:  # One epoch, or the rest of one.
            loss = action_loss(model, batch, device)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            is_due = step % 100 == 0 or step == steps
            if is_due and (not is_shared or distributed.get_rank() == 0):
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save(state | {"step": step}, f"{checkpoint}.partial")
                os.replace(f"{checkpoint}.partial", checkpoint)
                print(f"step {step}, epoch {loader.epoch}: loss {loss:.4f}, {loader.stats()}")
            if step == steps:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("checkpoint", type=Path, help="training goes on from it, if it exists")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(arguments.config, arguments.checkpoint, arguments.steps, arguments.workers, device)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
