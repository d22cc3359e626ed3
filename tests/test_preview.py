"""`openwam preview`: the figures on the page, against the recordings' own."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import releases
import torch
import yaml
from command_line import openwam as openwam
from hypothesis import given
from hypothesis import strategies as st
from omnisharing_files import TASK, write_episode
from PIL import Image
from recordings import code, record
from test_benchmarks import RELEASES
from videos import number_in

from openwam.dataloader import DATASET_REGISTRY, build_dataset
from openwam.dataloader.bases import BaseDataset, LeRobotV3Reader
from openwam.preview import survey


@pytest.fixture
def preview(openwam):
    """Previews a config, and returns what the page draws from."""

    def run(config, *arguments):
        Path("c.yaml").write_text(yaml.safe_dump(config))
        status, output = openwam("preview", "c.yaml", *arguments)
        assert status == 0 and "preview.html" in output and "preview.png" in output
        page = Path("preview.html").read_text("utf-8")
        return json.loads(re.search(r'application/json">(.*?)</script>', page)[1])

    return run


def only_source(page):
    (source,) = page["sources"]
    return source


def place(clip):
    return tuple(map(int, re.findall(r"\d+", clip["place"])))


def frames(clip):
    return [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in clip["frames"]]


def names(source, vector):
    return {one["slot"]: one["name"] for one in source["dimensions"][vector]}


def windows(episodes, steps):
    return np.concatenate([rows[at : at + steps] for rows in episodes for at in range(len(rows))])


def assert_distributions(dimensions, stage, rows):
    assert len(dimensions) == rows.shape[1]
    for dimension, column in zip(dimensions, rows.T.astype(float), strict=True):
        found = dimension[stage]
        assert sum(found["counts"]) == len(column)
        assert [found[key] for key in ("min", "max", "mean", "std")] == pytest.approx(
            [column.min(), column.max(), column.mean(), column.std()], abs=1e-4
        )


def test_every_sample_with_its_frames_values_and_masks(preview, recording):
    source = only_source(preview(recording.config(normalize_mode=None), "--samples", 100))
    starts = [(e, t) for e, length in recording.lengths.items() for t in range(length)]
    assert list(map(place, source["clips"])) == starts
    for clip, (episode, start) in zip(source["clips"], starts, strict=True):
        last, rows = recording.lengths[episode] - 1, recording.actions[episode][start : start + 8]
        steps, action = range(start, start + 9, 2), clip["vectors"]["action"]
        assert list(map(number_in, frames(clip))) == [code(episode, min(s, last)) for s in steps]
        assert clip["frameIsReal"] == [step <= last for step in steps]
        assert clip["prompt"] == f"task {episode % 2}"
        assert action["isReal"] == [[step < len(rows) for step in range(8)]] * 3
        assert (np.transpose(action["values"])[: len(rows)] == rows).all()
        assert (
            np.ravel(clip["vectors"]["state"]["values"]) == recording.states[episode][start]
        ).all()


def test_distributions_prompts_and_lengths(preview, recording):
    source = only_source(preview(recording.config(normalize_mode="quantile")))
    for vector, episodes, steps in (
        ("action", recording.actions, 8),
        ("state", recording.states, 1),
    ):
        rows, dimensions = windows(episodes.values(), steps), source["dimensions"][vector]
        low, high = np.quantile(np.concatenate([*episodes.values()]), [0.01, 0.99], axis=0)
        assert_distributions(dimensions, "before", rows)
        assert_distributions(dimensions, "after", (2 * (rows - low) / (high - low) - 1).clip(-1, 1))
        assert dimensions[0]["before"]["counts"] == np.histogram(rows[:, 0], 40)[0].tolist()
        assert [one["atLimit"] for one in dimensions] == pytest.approx(
            ((rows < low) | (rows > high)).mean(axis=0)
        )
    assert source["prompts"] == [["task 1", 20], ["task 0", 19]]
    lengths = source["episodes"]
    assert (np.flatnonzero(lengths["counts"]) + lengths["min"]).tolist() == [7, 12, 20]
    assert (lengths["shortest"], lengths["longest"]) == ("episode 2", "episode 1")
    assert lengths["seconds"] == pytest.approx(3.9)


def test_names_follow_joined_columns_rotations_and_slots(preview, tmp_path):
    made = record(tmp_path / "data", widths=(5, 2))
    made.declare("action", dtype="float32", shape=[5], names={"motors": [*"xabcg"]})
    rotation = {"rotation": {"rotation_slice": [1, 4]}}
    slots = {"unify_action_map": ["10-16", 3], "unify_state_map": ["0-6"], "unify_action": True}
    config = made.config(state_keys=["observation.state", "action"], transforms=rotation, **slots)
    source = only_source(preview(config))
    turn = {11 + at: f"rotation_6d[{at}]" for at in range(6)}
    assert names(source, "action") == {3: "g", 10: "x"} | turn
    assert list(names(source, "state").values())[1:3] == ["observation.state[1]", "action: x"]
    assert_distributions(
        source["dimensions"]["action"][:2], "before", windows(made.actions.values(), 8)[:, [4, 0]]
    )


@pytest.mark.parametrize("name", RELEASES)
def test_every_benchmark(preview, name, tmp_path):
    made = RELEASES[name](tmp_path / "data")
    source, dataset = only_source(preview(made.config(), "--samples", 1)), made.build()
    unused = made.type not in ("libero", "vlabench")
    actions = [a[: len(s) - unused] for a, s in zip(made.actions, made.states, strict=True)]
    assert_distributions(source["dimensions"]["action"], "before", windows(actions, 8))
    given = [sample["action"][sample["action_mask"][:, 0]] for sample in dataset]
    assert_distributions(source["dimensions"]["action"], "after", torch.cat(given).numpy())
    assert {text for text, _ in source["prompts"]} >= set(made.prompts)
    first = "action[0]" if actions[0].shape[1] == 14 else ("x", "left_x", "dx", "delta_x")
    assert names(source, "action")[0].startswith(first)


def test_omnisharing(preview, tmp_path):
    written = write_episode(tmp_path / "data")
    config = {"type": "omnisharing", "dataset_dir": "data", "num_frames": 5, "joints": ["J1J"]}
    source = only_source(preview(config | {"unify_action": True}))
    by_name = {one["name"]: one for one in source["dimensions"]["state"]}
    assert by_name["right_J1J"]["slot"] == 44
    assert_distributions(
        [by_name["right_J1J"]], "before", written.joints["right"]["J1J"][:-1, None]
    )
    assert source["clips"][0]["prompt"] == TASK


def test_tensor_samples(preview, tmp_path):
    made = record(tmp_path / "data", widths=(3, 3))
    vector = [{"key": "default", "raw_shape": 3, "shape": 3}]
    images = [{"key": "head", "shape": [3, 64, 96]}]
    config = {
        "type": "robot_video",
        "dataset_dir": "data",
        "shape_meta": {"images": images, "action": vector, "state": vector},
        "video_size": [64, 96],
        "num_frames": 9,
        "action_video_freq_ratio": 2,
        "global_sample_stride": 2,
        "val_set_proportion": 0,
        "processor": {
            "action_state_transforms": [
                {"_target_": "RelativeJointTransform", "keys": ["default"]}
            ],
            "action_state_merger": {"action_target_dim": 5},
            "use_stepwise_action_norm": True,
        },
    }
    source, dataset = (
        only_source(preview(config, "--episode", 0, "--samples", 12)),
        build_dataset(config),
    )
    relative = [
        made.actions[e][t::2][:8] - made.states[e][t]
        for e, n in made.lengths.items()
        for t in range(n)
    ]
    assert_distributions(source["dimensions"]["action"], "before", np.concatenate(relative))
    given = [sample["action"][~sample["action_is_pad"], :3] for sample in dataset]
    assert_distributions(source["dimensions"]["action"], "after", torch.cat(given).numpy())
    assert {text for text, _ in source["prompts"]} == {sample["prompt"] for sample in dataset}
    clip = source["clips"][3]
    assert list(map(number_in, frames(clip))) == [code(0, step) for step in (3, 7, 11, 11, 11)]
    assert clip["frameIsReal"] == [True] * 3 + [False] * 2
    assert clip["vectors"]["action"]["isReal"] == [[1] * 5 + [0] * 3] * 3 + [[0] * 8] * 2
    assert clip["stepSeconds"] == pytest.approx(0.2)


def test_a_mixture_shows_each_source_and_its_share(preview, tmp_path):
    roots = [record(tmp_path / name, n).root for name, n in (("a", [10]), ("b", [4, 6]))]
    small = {"type": "lerobot", "num_frames": 9, "video_stride": 2, "height": 96, "width": 96}
    sources = {
        "arms": small | {"dataset_dir": list(map(str, roots)), "weight": 3},
        "libero": releases.libero(tmp_path / "libero").config(),
    }
    config = {"type": "mixture", "weight_strategy": "manual", "action_dim_override": None}
    arms, libero = preview(config | {"datasets": sources}, "--samples", 5)["sources"]
    assert [arms["share"], libero["share"]] == pytest.approx([0.75, 0.25], abs=0.01)
    assert [len(arms["clips"]), len(libero["clips"])] == [3, 2]
    assert [arms["clips"][at]["root"] for at in (0, -1)] == list(map(str, roots))
    assert arms["episodes"]["shortest"] == f"episode 0 of {roots[1]}"
    arms, libero = preview(config | {"datasets": sources}, "--episode", 2)["sources"]
    assert not arms["clips"] and {place(clip)[0] for clip in libero["clips"]} == {2}


def test_a_large_dataset_is_sampled_and_little_is_decoded(preview, tmp_path, monkeypatch, drawn):
    monkeypatch.setattr(survey, "_WINDOWS", 0)
    made = record(tmp_path / "data", [100] * 4)
    source = only_source(preview(made.config(frame_cache_gb=0), "--samples", 4))
    assert (source["windows"], source["samples"], source["episodes"]["steps"]) == (200, 400, 400)
    assert source["prompts"] == [["task 0", 100], ["task 1", 100]]
    assert [place(clip)[0] for clip in source["clips"]] == [0, 1, 2, 3]
    assert 4 <= drawn() <= 4 * 5


@given(st.integers(0, 10**12), st.integers(1, 300), st.integers(0, 9))
def test_spread_takes_one_of_each_part(total, count, seed):
    chosen, parts = survey.spread(total, count, np.random.default_rng(seed)), min(total, count)
    assert len(set(chosen)) == parts
    assert all(
        at * total // parts <= index < (at + 1) * total / parts for at, index in enumerate(chosen)
    )


def test_the_seed_decides_the_samples(preview, recording):
    first, again, other = (preview(recording.config(), "--seed", seed) for seed in (1, 1, 2))
    assert first == again and only_source(first)["clips"] != only_source(other)["clips"]


def test_validation_counts_episodes_without_a_sample(preview, recording):
    recording.set_info(splits={"train": "0:1", "val": "1:3"})
    page = preview(recording.config(), "split=val")
    assert (page["split"], page["samples"], only_source(page)["episodes"]["unused"]) == (
        "val",
        12,
        1,
    )


def test_a_reader_that_normalizes_itself_has_only_its_result_shown(preview, recording):
    class Doubling(LeRobotV3Reader):
        HEAD_CAMERA, NEEDED_COLS, ACTION_DIM = "head", ("action",), 3
        ACTION_DIM_MASK = (True, False, True)
        action_names = ("lift", "unused", "grip")

        def _action_20d(self, win):
            return 2 * np.stack(win["action"])

    DATASET_REGISTRY["mine"] = Doubling
    source = only_source(preview(recording.config(type="mine")))
    dimensions = source["dimensions"]
    assert names(source, "action") == {0: "lift", 2: "grip"} and not dimensions["state"]
    assert [one["before"] for one in dimensions["action"]] == [None, None]
    expected = 2 * windows(recording.actions.values(), 8)[:, [0, 2]]
    assert_distributions(dimensions["action"], "after", expected)


class Plain(BaseDataset):
    """Nothing but samples."""

    def __init__(self, sample):
        self.sample = sample

    @classmethod
    def from_config(cls, config, split):
        video = [Image.new("RGB", (2000, 100), "red")] * 3 if config.get("video", True) else None
        action = np.array([[1.0, 2.0], [3.0, config.get("last", 4.0)], [9.0, 9.0]])
        return cls({"video": video, "action": action, "action_mask": np.array([1, 1, 0], bool)})

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        return self.sample


def test_any_dataset_of_canonical_samples(preview):
    DATASET_REGISTRY["plain"] = Plain
    source = only_source(preview({"type": "plain"}, "--samples", 2))
    assert source["episodes"] is None and frames(source["clips"][0])[0].size == (960, 48)
    assert_distributions(source["dimensions"]["action"], "after", np.array([[1, 2], [3, 4]] * 2))


def test_the_contact_sheet_has_each_samples_frames(preview, recording):
    clips = only_source(preview(recording.config(), "--samples", 2, "--episode", 1))["clips"]
    with Image.open("preview.png") as sheet:
        row_height = sheet.height // 2
        for row, clip in enumerate(clips):
            bottom = (row + 1) * row_height - 8
            first = sheet.crop((8, bottom - 160, 248, bottom)).resize((96, 64))
            assert number_in(first) == code(*place(clip))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pack", "dataset_dir=data"], "openwam pack show"),
        (["c.yaml", "-o", "page.txt"], "must end in .html"),
        (["c.yaml", "--episode", 9], "--episode 9: this split has no sample of it"),
        (["c.yaml", "split=val"], "val_fraction"),
        (["c.yaml", "type=plain", "video=false"], "list of PIL images"),
        (["c.yaml", "type=plain", "last=.nan"], "the action is not finite"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(openwam, recording, arguments, message):
    DATASET_REGISTRY["plain"] = Plain
    Path("c.yaml").write_text(yaml.safe_dump(recording.config()))
    status, _ = openwam("preview", *arguments)
    assert status.startswith("Error: ") and message in status and "\n" not in status
    assert not list(Path().glob("*preview*"))


def test_a_damaged_video_is_named_and_the_last_preview_stays(preview, openwam, recording):
    preview(recording.config())
    before = Path("preview.html").read_bytes()
    recording.video_file().write_bytes(b"no video")
    assert recording.video_file().name in openwam("preview", "c.yaml")[0]
    assert Path("preview.html").read_bytes() == before


@pytest.mark.parametrize("name", ["preview.html", "preview.png"])
def test_only_a_preview_is_replaced(preview, openwam, recording, name):
    preview(recording.config())
    Path(name).write_text("mine")
    assert "is not a preview" in openwam("preview", "c.yaml")[0]
    assert Path(name).read_text() == "mine"
