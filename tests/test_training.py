"""Real ranks: the example under torchrun, and the loader under Accelerate."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from recordings import record

EXAMPLE = Path(__file__).parents[1] / "tools/train.py"
ACCELERATED = """
import json, sys
from accelerate import Accelerator
from openwam.dataloader import build_dataloader, build_dataset

config, folder = sys.argv[1:]
accelerator = Accelerator(cpu=True)

def prepared():
    return accelerator.prepare(build_dataloader(build_dataset(config), 4, output="uint8"))

def windows(batch):
    return [*zip(batch["episode_index"].tolist(), batch["start_frame"].tolist())]

loader = prepared()
accelerator.register_for_checkpointing(loader)
seen = windows(next(iter(loader)))
accelerator.save_state(folder)
accelerator.wait_for_everyone()
next(iter(loader))
accelerator.load_state(folder)
seen += [window for batch in loader for window in windows(batch)]
with open(f"{folder}/rank-{accelerator.process_index}.json", "w") as file:
    json.dump(seen, file)
"""


@pytest.fixture
def config(tmp_path):
    made = record(tmp_path / "data", (25, 20))
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(made.config(color_jitter=True)))
    return path


def on_two_ranks(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    command = [sys.executable, *launcher, "--master-addr=127.0.0.1", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_an_interrupted_run_ends_with_the_same_weights(config, tmp_path):
    whole, resumed = tmp_path / "whole.pt", tmp_path / "resumed.pt"
    on_two_ranks(EXAMPLE, config, whole, "--steps=7", "--workers=0")
    on_two_ranks(EXAMPLE, config, resumed, "--steps=4", "--workers=1")
    on_two_ranks(EXAMPLE, config, resumed, "--steps=7", "--workers=0")
    whole, resumed = torch.load(whole), torch.load(resumed)
    assert whole["loader"] == resumed["loader"] and whole["loader"]["epoch"] == 2
    torch.testing.assert_close(resumed["policy"], whole["policy"], rtol=0, atol=0)


def test_accelerate_neither_shares_out_twice_nor_loses_the_position(config, tmp_path):
    pytest.importorskip("accelerate")
    (tmp_path / "script.py").write_text(ACCELERATED)
    on_two_ranks(tmp_path / "script.py", config, tmp_path)
    seen = [json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    expected = [[0, step] for step in range(25)] + [[1, step] for step in range(20)]
    assert sorted(seen[0] + seen[1]) == expected
