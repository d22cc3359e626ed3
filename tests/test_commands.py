"""The command line, the writer behind the demo, and the examples in the docs."""

import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from recordings import record
from videos import picture

from openwam import DatasetError
from openwam.cli import main
from openwam.convert.lerobot_writer import Episode, write_lerobot
from openwam.dataloader import DATASET_REGISTRY
from openwam.dataloader.lerobot import LeRobotSettings

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture
def openwam(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder. Returns its exit status or error, and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    registered = dict(DATASET_REGISTRY)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["openwam", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    yield run
    DATASET_REGISTRY.clear()
    DATASET_REGISTRY.update(registered)


def test_the_demo_and_the_examples_that_use_its_data(openwam):
    status, output = openwam("demo")
    assert status == 0 and "9 frames of 384x320" in output
    assert Path("openwam-demo/dataset/meta/normalization_stats.npy").exists()
    assert np.asarray(Image.open("openwam-demo/sample.png")).std() > 10
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    examples = [
        code
        for page in pages
        for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    ]
    assert len(examples) >= 3
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not computed for this config")
        for example in examples:
            exec(example, {"__name__": "example"})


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


def test_a_failed_conversion_leaves_nothing(tmp_path):
    episode = Episode("task", {"action": np.zeros((3, 2), np.float32)}, {"head": [picture(0)] * 2})
    with pytest.raises(DatasetError, match="3 rows but 2 frames"):
        write_lerobot(tmp_path / "out/data", [episode], 10)
    assert not list((tmp_path / "out").iterdir())


def test_every_config_key_is_documented():
    page = (REPOSITORY / "docs/config.md").read_text("utf-8")
    assert [key for key in LeRobotSettings.model_fields if f"`{key}`" not in page] == []
