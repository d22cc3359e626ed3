"""`openwam doctor`: its output, its exit status, and the two files that it writes on request."""

import json
import os
import re
from pathlib import Path

import hdf5_releases
import numpy as np
import pytest
import yaml
from command_line import openwam as openwam
from diagnosis import snapshot
from hypothesis import given
from hypothesis import strategies as st
from omnisharing_files import write_episode
from piles import write_example
from recordings import record

from openwam.config import load_config, plain
from openwam.dataloader import build_dataset
from openwam.doctor.checks import CHECKS
from openwam.doctor.literal import literal

EXCLUSIONS = "meta/excluded_episodes.json"


@pytest.fixture
def doctor(openwam):
    return lambda *arguments: openwam("doctor", *arguments, "--workers", "0")


@pytest.fixture
def faulty(recording):
    """Episode 1 has an infinite action."""
    recording.set_cell("action", 13, np.float32([np.inf, 0, 0]))
    return recording


def episodes_of(config):
    return sorted({sample["episode_index"] for sample in build_dataset(config)})


def test_the_exit_status(doctor, recording):
    assert doctor(recording.root, "--strict")[0] == 0
    recording.set_info(total_frames=1000)
    assert [doctor(recording.root)[0], doctor(recording.root, "--strict")[0]] == [0, 1]
    recording.video_file().unlink()
    assert doctor(recording.root)[0] == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent"],
        ["empty"],
        ["lerobot"],
        ["data/meta/tasks.parquet"],
        ["data", "height=3"],
        ["data", "episodes=[9]"],
        ["lerobot", "dataset_dir=data", "hieght=3"],
        ["lerobot", "dataset_dir=data", "--write-config", "c.yaml"],
    ],
)
def test_a_mistake_is_status_2_and_no_report(doctor, recording, arguments):
    Path("empty").mkdir()
    assert doctor(*arguments) == (2, "")


def test_the_report_and_that_nothing_is_written(doctor, faulty):
    before = snapshot(faulty.root)
    status, text = doctor("lerobot", "dataset_dir=data")
    assert status == 1 and "episode 1, data/chunk-000/file-000.parquet: column 'action'" in text
    document = json.loads(doctor("data", "--json", "--deep")[1])
    assert document["format_version"] == 1 and document["counts"]["error"] == 1
    assert document["examined"][0]["frames"] == 39
    assert document["findings"][0] == {
        "level": "error",
        "check": "bad-values",
        "folder": str(faulty.root),
        "file": "data/chunk-000/file-000.parquet",
        "episodes": [1],
        "camera": None,
        "problem": "column 'action' holds NaN or infinity at step 1.",
        "remedy": CHECKS["bad-values"].remedy,
    }
    assert snapshot(faulty.root) == before


def test_long_lists_are_cut_unless_all_is_asked_for(doctor, tmp_path):
    made = record(tmp_path / "data", [3] * 12, version="v2.1")
    for episode in range(11):
        made.video_file(episode).unlink()
    assert "and 3 more" in doctor("data")[1] and doctor("data", "--all")[1].count(".mp4") == 11


def test_exclusions_are_added_to_the_users_own_and_honoured(doctor, faulty):
    path = faulty.root / EXCLUSIONS
    path.write_text('{"episode_indices": [70, 2], "why": "Zoë dropped it"}', "utf-8")
    path.chmod(0o640)
    status, output = doctor("data", "--exclude", "--json")
    assert status == 0 and json.loads(output)["counts"]["error"] == 1
    assert json.loads(path.read_bytes()) == {"episode_indices": [70, 2, 1], "why": "Zoë dropped it"}
    assert path.stat().st_mode & 0o777 == 0o640
    assert episodes_of(faulty.config()) == [0] and doctor("data")[0] == 0


def test_nothing_is_excluded_unless_that_helps(doctor, recording):
    assert doctor("data", "--exclude")[0] == 0
    recording.video_file().write_bytes(b"")
    status, output = doctor("data", "--exclude")
    assert status == 1 and "every episode" in output
    assert not (recording.root / EXCLUSIONS).exists()


def test_an_exclusion_list_survives_being_unreadable_or_a_failed_write(doctor, faulty, monkeypatch):
    (faulty.root / EXCLUSIONS).write_text("[2]")
    assert doctor("data", "--exclude")[0] == 1 and (faulty.root / EXCLUSIONS).read_text() == "[2]"
    (faulty.root / EXCLUSIONS).write_text('{"episode_indices": [2]}')
    before = snapshot(faulty.root)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    assert doctor("data", "--exclude")[0] == 2 and snapshot(faulty.root) == before


def test_a_starter_config_avoids_faults_and_replaces_nothing(doctor, tmp_path):
    made = record(tmp_path / "data", version="v2.1", cameras=("wrist", "side", "top"))
    made.video_file(0, "side").unlink()
    made.set_cell("action", 3, np.float32([np.inf, 0, 0]), episode=1)
    before = snapshot(made.root)
    assert doctor("data", "--write-config", "new/c.yaml")[0] == 1 and snapshot(made.root) == before
    text = Path("new/c.yaml").read_text()
    assert yaml.safe_load(text)["camera_layout"] == ["top", "wrist", None]
    assert episodes_of("new/c.yaml") == [0, 2] and doctor("new/c.yaml", "--strict")[0] == 0
    assert doctor("data", "--write-config", "new/c.yaml")[0] == 2
    assert Path("new/c.yaml").read_text() == text


def test_a_starter_config_for_several_roots_needs_their_exclusions(doctor, tmp_path):
    record(tmp_path / "all/a")
    record(tmp_path / "all/b").set_cell("action", 0, np.float32([np.inf, 0, 0]))
    assert doctor("all", "--write-config", "c.yaml")[0] == 2 and not Path("c.yaml").exists()
    assert doctor("all", "--write-config", "c.yaml", "--exclude")[0] == 0
    assert len(build_dataset("c.yaml")) == 39 + 27


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda root: hdf5_releases.robotwin(root, leaf="franka_clean_50"), "robotwin"),
        (lambda root: hdf5_releases.robodojo(root, embodiment="piper", variant="real"), "robodojo"),
        (write_episode, "omnisharing"),
        (write_example, "pack"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*The other folders are used")
def test_starter_configs_of_the_other_formats(doctor, tmp_path, write, kind):
    write(tmp_path / "data")
    assert doctor("data", "--write-config", "c.yaml")[0] == 0
    assert load_config("c.yaml").type == kind and build_dataset("c.yaml")[0]


def test_a_datasets_names_stay_text(doctor, tmp_path):
    record(tmp_path / "data", cameras=["${oc.env:HOME}\x1b[2J"])
    status, output = doctor("data", "--write-config", "c.yaml")
    assert status == 0 and "\x1b" not in output and "\\x1b[2J" in output
    assert load_config("c.yaml").target_camera == "${oc.env:HOME}\x1b[2J"


@given(st.text("a\\${}:"))
def test_any_text_comes_back_from_a_config(text):
    assert plain(load_config({"key": literal(text)})) == {"key": text}


def test_every_check_is_documented():
    page = (Path(__file__).parents[1] / "docs/doctor.md").read_text("utf-8")
    documented = dict(re.findall(r"^\| `([a-z-]+)` \| (error|warning|note) \|", page, re.M))
    assert documented == {name: check.level for name, check in CHECKS.items()}
