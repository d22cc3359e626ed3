"""Configs and the registry."""

import copy
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from omegaconf import OmegaConf

from openwam import DatasetError
from openwam.config import load_config
from openwam.conventions.spaces import TWO_ARMS
from openwam.dataloader import (
    DATASET_REGISTRY,
    build_dataset,
    list_registered_datasets,
    register_dataset,
)
from openwam.dataloader.bases import BaseDataset
from openwam.dataloader.utils import get_cfg
from openwam.dataloader.utils.unify_action import parse_unify_spec
from openwam.schemas import config_schema, slot_names


@pytest.mark.parametrize("form", [dict, OmegaConf.create, lambda values: SimpleNamespace(**values)])
def test_each_form_of_config(recording, form):
    config = form(recording.config(window_stride=5))
    before = copy.deepcopy(config)
    assert len(build_dataset(config)) == 9
    assert config == before
    assert (get_cfg(config, "window_stride"), get_cfg(config, "absent", 3)) == (5, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_yaml_file_as_people_type_it(recording, tmp_path, encoding):
    settings = recording.config(
        type="LeRobot", normalize_mode="Z_Score ", episodes=1, height="${width}"
    )
    (tmp_path / "c.yaml").write_text("# é\n\n" + yaml.safe_dump(settings), encoding, newline="\r\n")
    dataset = build_dataset(str(tmp_path / "c.yaml"))
    assert (len(dataset), dataset._normalize_mode, dataset[0]["video"][0].size) == (
        20,
        "z-score",
        (96, 96),
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_frame": 9}, "Unknown key 'num_frame'. Did you mean 'num_frames'"),
        ({"type": "lerobots"}, "Did you mean 'lerobot'"),
        ({"type": None}, "no `type`"),
        ({"normalize_mode": "zscore"}, "`normalize_mode`.*Did you mean 'z-score'"),
        ({"action_mode": "joints"}, "Did you mean 'joint'"),
        ({"color_jitter": {"brightnes": 0.1}}, "`color_jitter`.*Did you mean 'brightness'"),
        ({"transforms": {"rotation": {"target": "rot6d"}}}, "Did you mean 'rotation_6d'"),
        ({"video_stride": 0}, "`video_stride`.*but it is 0"),
        ({"height": "tall"}, "`height`.*but it is 'tall'"),
        ({"height": True}, "`height`.*but it is True"),
        ({"height": 10**6}, "`height`"),
        ({"episodes": True}, "`episodes`"),
        ({"split": "${absent}"}, "absent"),
        ({"val_fraction": 10}, "`val_fraction`"),
        ({"dataset_dir": None}, "`dataset_dir` must be a path"),
        ({"dataset_dir": "???"}, "dataset_dir"),
        ({"dataset_dir": "no/such/folder"}, "not a folder"),
        ({"camera_layout": ["head", None, None]}, "need `multiview: true`"),
        ({"multiview": True, "camera_layout": ["head", None]}, "three places"),
        ({"multiview": True, "camera_layout": [None, "head", None]}, "head camera"),
        (
            {"multiview": True, "camera_layout": ["head"] * 3, "target_camera": "x"},
            "`target_camera` is",
        ),
        ({"unify_action_map": ["0-2"]}, "needs `unify_action: true`"),
        ({"transforms": {"normalize": {}}}, "`normalize_mode`"),
        ({"transforms": {"rotation": {}}}, "Correct `rotation_slice`"),
        ({"frame_cache_gb": "8 GB"}, "a number of gigabytes"),
        ({"frame_cache_gb": -1}, "a number of gigabytes"),
        ({"frame_cache_dir": __file__}, "Name a folder"),
    ],
)
def test_a_bad_setting_says_what_to_do(recording, settings, message):
    with pytest.raises(DatasetError, match=message):
        recording.build(**settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no `type`"),
        ("- a", "key: value"),
        ("a: [1\nb: 2", "line 2"),
        ("a: 1\na: 2", "duplicate key"),
        ("type: ???", "type"),
    ],
)
def test_a_bad_yaml_file(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(DatasetError, match=message):
        build_dataset(tmp_path / "c.yaml")


def test_the_shipped_config_with_overrides(recording):
    config = load_config(
        "lerobot", [f"dataset_dir={recording.root}", "+episodes=[1,2]", "episodes.0=0"]
    )
    assert len(build_dataset(config)) == 19


def test_registering_a_dataset_of_ones_own(monkeypatch):
    monkeypatch.setitem(DATASET_REGISTRY, "custom", object)
    with pytest.raises(TypeError, match="from_config"):
        build_dataset({"type": "custom"})

    @register_dataset("custom")
    class Custom(BaseDataset):
        @classmethod
        def from_config(cls, config, split="train"):
            return config.dataset_dir, split

    assert build_dataset({"type": "custom", "dataset_dir": "d"}) == ("d", "train")
    assert list_registered_datasets() == sorted(DATASET_REGISTRY)


@pytest.mark.parametrize("name", list_registered_datasets())
def test_the_published_schema_is_current(name):
    published = Path(__file__).parents[1] / f"meta/{name}.schema.json"
    assert json.loads(published.read_text()) == config_schema(name), (
        "Run `python tools/write_schemas.py`."
    )


def test_the_published_slots_are_those_that_readers_fill():
    published = json.loads((Path(__file__).parents[1] / "meta/slots.json").read_text())
    assert published == slot_names() and len(published) == 80
    assert [published[slot] for slot in parse_unify_spec(TWO_ARMS.slots)] == list(TWO_ARMS.names)
