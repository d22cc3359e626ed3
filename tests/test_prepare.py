"""`openwam prepare`."""

import re
import shutil
from collections import namedtuple
from pathlib import Path

import pytest
import yaml
from command_line import openwam as openwam
from conversions import contents
from recordings import record

from openwam.dataloader import build_dataset


@pytest.fixture
def prepare(openwam, recording):
    Path("c.yaml").write_text(yaml.safe_dump(recording.config(frame_cache_dir="frames")))
    return lambda *arguments: openwam("prepare", "c.yaml", *arguments)


def files():
    return sorted(Path("frames").rglob("*.frames"))


@pytest.mark.parametrize("workers", [0, 2])
def test_training_then_decodes_nothing(prepare, recording, drawn, workers):
    status, output = prepare("--workers", workers)
    assert status == 0 and drawn() == 39
    assert output.startswith("3 episodes take") and str(files()[0].parent.absolute()) in output
    recording.assert_frames(build_dataset("c.yaml"))
    assert drawn() == 39


def test_validation_frames_are_prepared_too(prepare, drawn):
    settings = {"val_fraction": 0.3, "num_frames": 5}
    assert prepare(*(f"{key}={value}" for key, value in settings.items()))[0] == 0
    before, config = drawn(), yaml.safe_load(Path("c.yaml").read_text()) | settings
    assert len(files()) == 3 and len(list(build_dataset(config, "val"))) and drawn() == before


def test_a_dry_run_shows_the_size_and_writes_no_frames(prepare, drawn):
    status, output = prepare("--dry-run", "height=2048", "width=2048")
    size = f"{39 * 2048 * 2048 * 3 / 1e9:.2f} GB"
    assert status == 0 and output.startswith(f"3 episodes take {size}: {size} to write")
    assert not files() and not drawn()


def test_the_size_is_shown_before_a_full_disk_is_refused(prepare, monkeypatch):
    usage = namedtuple("usage", "total used free")(10**6, 0, 10**5)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    status, output = prepare()
    assert "the disk can spare" in status and output.startswith("3 episodes take") and not files()


def test_a_second_run_does_only_what_is_missing(prepare, drawn):
    prepare()
    whole = contents(Path("frames"))
    files()[1].unlink()
    assert prepare()[0] == 0 and drawn() == 39 + 20
    assert prepare()[0] == 0 and drawn() == 39 + 20
    assert contents(Path("frames")) == whole


@pytest.mark.parametrize("damage", [lambda data: data[:-9000], lambda d: d[:99] + b"?" + d[100:]])
def test_a_damaged_file_is_repaired(prepare, drawn, damage):
    prepare()
    whole = contents(Path("frames"))
    files()[1].write_bytes(damage(files()[1].read_bytes()))
    assert prepare()[0] == 0 and drawn() == 39 + 1
    assert contents(Path("frames")) == whole


def test_a_failure_is_named_and_the_others_are_prepared(prepare, tmp_path, drawn):
    made = record(tmp_path / "split", per_file=1)
    made.video_file(1).write_bytes(b"no video" * 9)
    status, output = prepare(f"dataset_dir={made.root}")
    assert "1 of 3 episodes failed" in status and drawn() == 12 + 7
    assert re.search(r"Failed: .*episode 1.*file-001\.mp4 cannot be read", output)


def test_a_folder_for_the_frames_is_needed(prepare):
    assert "add frame_cache_dir=FOLDER" in prepare("frame_cache_dir=null")[0]


def test_a_mixture_needs_no_text_cache_yet(openwam, recording):
    source = recording.config(text_embedding_cache_dir="texts")
    inner = {"type": "mixture", "datasets": [source]}
    mixture = {"type": "mixture", "datasets": {"a": inner}, "frame_cache_dir": "frames"}
    Path("c.yaml").write_text(yaml.safe_dump(mixture))
    assert openwam("prepare", "c.yaml")[0] == 0 and len(files()) == 3
