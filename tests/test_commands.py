"""The command line."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import typer
import yaml
from command_line import openwam as openwam
from recordings import record

from openwam.cli import app, main
from openwam.dataloader.bases import lerobot_statistics
from openwam.dataloader.lerobot import LeRobotSettings

REPOSITORY = Path(__file__).parents[1]


def test_the_demo_leaves_other_folders_alone(openwam):
    Path("config.yaml").write_text("mine")
    assert "holds other files" in openwam("demo", ".")[0]
    assert [path.name for path in Path().iterdir()] == ["config.yaml"]


def test_stats_needs_no_videos_and_takes_overrides(openwam, tmp_path):
    made = record(tmp_path / "data", codec=None)
    Path("c.yaml").write_text(yaml.safe_dump(made.config(normalize_mode=None)))
    status, output = openwam("stats", "c.yaml", "+episodes=[1]")
    assert status == 0 and f"{made.actions[1][:, 0].max():.5g}" in output
    assert (
        np.load(made.root / "meta/normalization_stats.npy", allow_pickle=True).item()[
            "num_timesteps"
        ]
        == 20
    )


def test_stats_creates_a_named_file_but_never_replaces_one(openwam, recording):
    arguments = (
        "stats",
        "lerobot",
        f"dataset_dir={recording.root}",
        "normalization_stats_path=run/s.npy",
    )
    assert openwam(*arguments)[0] == 0
    assert recording.build(normalization_stats_path="run/s.npy")[0]["action"].abs().max() <= 1
    Path("run/s.npy").write_text("mine")
    assert "not a statistics file" in openwam(*arguments)[0]
    assert Path("run/s.npy").read_text() == "mine"


def test_stats_reports_each_source_of_a_mixture(openwam, tmp_path):
    made = {name: record(tmp_path / name, seed=seed) for seed, name in enumerate(["a", "b"])}
    sources = {name: one.config() for name, one in made.items()}
    sources["off"] = {"type": "lerobot", "dataset_dir": "absent", "enabled": False}
    Path("c.yaml").write_text(yaml.safe_dump({"type": "mixture", "datasets": sources}))
    status, output = openwam("stats", "c.yaml")
    assert status == 0
    for (name, one), part in zip(made.items(), output.split("Source ")[1:], strict=True):
        largest = max(actions[:, 0].max() for actions in one.actions.values())
        assert part.startswith(name) and f"{largest:.5g}" in part and str(one.root) in part


def test_stats_on_processes_equal_those_that_a_reader_computes(openwam, tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_statistics, "_TASK_ROWS", 1)
    made = record(tmp_path / "data", [150] * 9, version="v2.1", cameras=(), codec=None)
    made.declare("head", dtype="video", shape=[64, 96, 3])
    file = made.root / "meta/normalization_stats.npy"
    made.build(check_video_files=False)
    expected = np.load(file, allow_pickle=True).item()
    file.unlink()
    assert openwam("stats", "lerobot", "dataset_dir=data", "--workers", 3)[0] == 0
    np.testing.assert_equal(np.load(file, allow_pickle=True).item(), expected)
    made.set_cell("action", 5, np.float32([0, np.inf, 0]), episode=7)
    status, _ = openwam("stats", "lerobot", "dataset_dir=data", "--workers", 3)
    assert "episode 7: column 'action' holds NaN or infinity" in status


def test_stats_for_a_reader_of_ones_own(openwam, recording):
    Path("my_reader.py").write_text(
        "from openwam.dataloader import DATASET_REGISTRY as readers\n"
        "readers['mine'] = readers['lerobot']\n"
    )
    assert (
        openwam(
            "stats",
            "lerobot",
            "type=mine",
            f"dataset_dir={recording.root}",
            "--import",
            "my_reader",
        )[0]
        == 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.yaml"], "no config file"),
        (["lerobot"], "dataset_dir"),
        (["lerobot", "height"], "key=value"),
        (["lerobot", "--import", "absent"], "absent"),
    ],
)
def test_a_mistake_is_one_line(openwam, arguments, message):
    status, _ = openwam("stats", *arguments)
    assert status.startswith("Error: ") and message in status and "\n" not in status


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stats data", "openwam doctor data --write-config"),
        ("preview lerobot dataset_dir=data --episode first", "takes numbers"),
        ("prepare lerobot dataset_dir=data", "frame_cache_dir"),
        ("text-cache lerobot dataset_dir=data", "text_embedding_cache_dir"),
        ("serve data", "--policy"),
        ("convert lerobot absent out", "absent"),
        ("convert lerobot data out", "v3.0 already"),
        ("convert lerobot data data/meta/out", "is inside the dataset data"),
        ("convert robotwin absent out", "absent is not a folder"),
        ("convert robotwin data out", "episode*.hdf5"),
        ("pack check absent", "absent"),
        ("demo data/meta/info.json", "info.json: Not a directory."),
    ],
)
def test_each_command_names_a_mistake(openwam, recording, line, message):
    status, _ = openwam(*line.split())
    assert status.startswith("Error: ") and message in status and "\n" not in status


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stat", ["'stats'", "`openwam --help`"]),
        ("stats", ["config", "`openwam stats --help`"]),
        ("doctor data --depe", ["--deep"]),
        ("preview lerobot --samples 0", ["--samples"]),
        ("convert robotwin a b --codec vp9", ["h264", "`openwam convert robotwin --help`"]),
    ],
)
def test_a_mistake_in_the_arguments_is_one_line(monkeypatch, capsys, line, words):
    monkeypatch.setattr(sys, "argv", ["openwam", *line.split()])
    with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
        main()
    [said] = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2 and said.startswith("Error: ")
    assert [word for word in words if word not in said.lower()] == []


@pytest.mark.parametrize("kind", ["robotwin", "omnisharing"])
def test_a_missing_extra_is_said_once_with_its_packages(openwam, monkeypatch, tmp_path, kind):
    installed = tmp_path / "openwam_data-1.dist-info"
    installed.mkdir()
    needs = ["av>=15", "h5py>=3; extra == 'all'", "h5py>=3; extra == 'hdf5'", 'b; extra == "hdf5"']
    (installed / "METADATA").write_text("".join(f"Requires-Dist: {need}\n" for need in needs))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    status, _ = openwam("convert", kind, ".", "out")
    assert status.endswith('`pip install ".[hdf5]"`, or anywhere `pip install "h5py>=3" "b"`.')
    assert not Path("out").exists()


def commands(command, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


COMMANDS = dict(commands(typer.main.get_command(app)))


def test_every_command_and_option_is_explained():
    for path, command in COMMANDS.items():
        assert command.help, path
        assert [option.name for option in command.params if not option.help] == [], path


def test_help_and_version_import_no_large_library():
    script = (
        "import sys; from openwam.cli import app\n"
        f"for path in {list(COMMANDS)}: app([*path, '--help'], standalone_mode=False)\n"
        "app(['--version'], standalone_mode=False)\n"
        "print({'torch', 'numpy', 'pandas', 'pyarrow', 'av'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.count("Usage:") == len(COMMANDS)
    assert re.search(r"\nopenwam \d\S+\nset\(\)\n$", output)


def test_every_config_key_is_documented():
    page = (REPOSITORY / "docs/config.md").read_text("utf-8")
    assert [key for key in LeRobotSettings.model_fields if f"`{key}`" not in page] == []
