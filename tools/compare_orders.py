"""Train the policy of train.py under each order, with several seeds, and compare the losses."""

import argparse

import pandas as pd
import torch
from train import Policy, action_loss

from openwam.config import load_config
from openwam.dataloader import build_dataloader, build_dataset

ORDERS = {"uniform": True, "block": "block", "unshuffled": False}
BATCH_SIZE = 8
CPU = torch.device("cpu")


def losses(splits: dict, shuffle: bool | str, seed: int, epochs: int) -> dict[str, float]:
    dataset = splits["train"]
    loader = build_dataloader(dataset, BATCH_SIZE, seed=seed, shuffle=shuffle, output="uint8")
    torch.manual_seed(seed)
    policy = Policy(dataset.state_dim, dataset[0]["action"].shape)
    optimizer = torch.optim.AdamW(policy.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            action_loss(policy, batch, CPU).backward()
            optimizer.step()
            schedule.step()
    whole = {
        name: next(iter(build_dataloader(split, len(split), output="uint8")))
        for name, split in splits.items()
    }
    with torch.no_grad():
        return {name: float(action_loss(policy, batch, CPU)) for name, batch in whole.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a small dataset with a validation split")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, nargs="+", default=[1, 5])
    arguments = parser.parse_args()
    config = load_config(arguments.config)
    splits = {split: build_dataset(config, split) for split in ("train", "val")}
    runs = pd.DataFrame(
        {"epochs": epochs, "order": order, **losses(splits, shuffle, seed, epochs)}
        for epochs in arguments.epochs
        for order, shuffle in ORDERS.items()
        for seed in range(arguments.seeds)
    )
    print(f"{len(splits['train'])} training windows")
    print(runs.groupby(["epochs", "order"], sort=False).agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
