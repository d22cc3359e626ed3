"""The doctor on benchmarks, OmniSharing, PACK, tensor samples and mixtures."""

import sys

import h5py
import hdf5_releases
import numpy as np
import pytest
import releases
from diagnosis import alarms, findings, said, snapshot
from encoders import LENGTH, TEMPLATE, save_foreign
from omnisharing_files import rewrite, write_episode
from piles import write_example
from recordings import record

from openwam.dataloader import build_dataset
from openwam.doctor import examine
from openwam.doctor.exclusions import exclude
from openwam.extras import MissingExtraError


def cured(config):
    """The episodes that a reader gives once the doctor's exclusions are written."""
    for root, episodes in examine(config, workers=0).exclusions().items():
        exclude(root, episodes)
    return sorted({sample["episode_index"] for sample in build_dataset(config)})


@pytest.mark.parametrize(
    "write",
    [releases.libero, releases.robocasa365, hdf5_releases.robotwin, hdf5_releases.robodojo],
)
def test_a_sound_release_raises_no_alarm_and_is_not_written_to(tmp_path, write):
    release = write(tmp_path / "data")
    before = snapshot(release.root)
    assert alarms(release.root, deep=True) == alarms(release.config(), deep=True) == {}
    assert snapshot(release.root) == before


def test_robotwin_faults(tmp_path):
    release = hdf5_releases.robotwin(tmp_path / "data", lengths=[6] * 8)
    leaf = release.root / "lift_pot/aloha-agilex_clean_50"
    files = sorted(leaf.glob("data/*"))
    files[1].write_bytes(files[1].read_bytes()[:2000])
    with h5py.File(files[0], "a") as file:
        del file["endpose/right_gripper"]
    with h5py.File(files[2], "a") as file:
        file["endpose/left_endpose"][3, 3:] *= 2
    with h5py.File(files[3], "a") as file:
        file["endpose/left_endpose"][4, 0] = np.nan
    with h5py.File(files[4], "a") as file:
        del file["observation/left_camera"]
    (leaf / "instructions/episode5.json").write_text('{"seen": 3}')
    expected = {"damaged-rows": [0, 1], "bad-values": [2, 3], "damaged-video": [4], "prompt": [5]}
    assert alarms(release.root) == alarms(release.config(), workers=2) == expected
    text = said(findings(release.root), "bad-values")
    assert "episode2.hdf5" in text and "quaternion whose length is not 1 at step 3" in text
    assert cured(release.config()) == [6, 7]


def test_deep_on_jpeg_cameras(tmp_path):
    release = hdf5_releases.robodojo(
        tmp_path / "data", lengths=[4] * 3, embodiment="piper", variant="real"
    )
    black = hdf5_releases.jpeg(np.zeros((64, 96, 3), np.uint8))
    for path, jpegs in zip(
        sorted(release.root.rglob("*.hdf5"))[1:], ([black] * 4, [black] * 3 + [b"no"]), strict=True
    ):
        with h5py.File(path, "a") as file:
            del file["vision/cam_head/colors"]
            hdf5_releases.store_jpegs(file, "vision/cam_head/colors", jpegs)
    assert alarms(release.root) == {}
    assert alarms(release.root, deep=True) == {"black-camera": [1], "damaged-video": [2]}


def test_omnisharing(tmp_path):
    written = [write_episode(tmp_path / "data", tag=tag) for tag in (1, 2, 3)]
    assert alarms(tmp_path / "data", deep=True) == {}
    written[0].path.write_bytes(b"")
    rewrite(written[1].path, "observation/lefthand/joints/data")
    numbers = [int(f"{tag}2131{tag:02d}110092") for tag in (1, 2, 3)]
    assert alarms(tmp_path / "data") == {"damaged-rows": numbers[:2]}
    assert cured({"type": "omnisharing", "dataset_dir": str(tmp_path / "data")}) == numbers[2:]


def test_each_hand_model_of_a_folder_is_examined(tmp_path):
    for model in ("glove", "raw"):
        write_episode(tmp_path / "data", model)
    report = examine(tmp_path / "data", workers=0)
    assert len(report.examined) == 2 and not report.lasting_errors()


def test_pack(tmp_path):
    train = write_example(tmp_path / "data/rand_2d/pack-train-3-2-4-1-4")
    valid = write_example(train.with_name("pack-valid-3-2-4-1-4"))
    targets = [tmp_path / "data", train.parent, train, {"type": "pack", "dataset_dir": str(train)}]
    assert [alarms(target) for target in targets] == [{}] * 4
    write_example(valid, pos={1: "0 0 0 0 3 0"})
    for target in [*targets[:2], valid, targets[3]]:
        assert "pos.txt None pos.txt, line 3: in instance 1, blocks 0" in said(
            findings(target), "pack"
        )
    write_example(train, dep_move={0: "0 x"})
    assert "dep_move.txt has 'x' on line 2" in said(findings(train), "pack")


@pytest.mark.parametrize("kind", ["lerobot", "robot_video"])
def test_missing_text_embeddings_are_traced_to_episodes(tmp_path, kind):
    made = record(tmp_path / "data", cameras=["observation.images.top"], widths=(3, 3))
    config = made.config(templated_prompt=True)
    if kind == "robot_video":
        vector = [{"key": "default", "raw_shape": 3, "shape": 3}]
        meta = {"images": [{"key": "top", "shape": [3, 32, 48]}], "action": vector, "state": vector}
        config = {"type": kind, "dataset_dir": str(made.root), "shape_meta": meta}
    config |= {"text_embedding_cache_dir": str(tmp_path / "text"), "context_len": LENGTH}
    save_foreign(tmp_path / "text", TEMPLATE.format("task 1"))
    before, report = snapshot(made.root), examine(config, workers=0)
    assert alarms(config) == {"text-embeddings": [0, 2]} and not report.exclusions()
    assert "openwam text-cache" in said(report.findings, "text-embeddings")
    save_foreign(tmp_path / "text", TEMPLATE.format("task 0"))
    assert alarms(config) == {} and snapshot(made.root) == before
    made.set_cell("action", 13, np.float32([np.inf, 0, 0]))
    assert alarms(config) == {"bad-values": [1]}


def test_a_given_statistics_file_against_the_rows(recording, tmp_path):
    own = recording.build().normalization_stats_path
    assert alarms(recording.config(normalization_stats_path=own)) == {}
    other = record(tmp_path / "other", seed=1).build().normalization_stats_path
    found = findings(recording.config(normalization_stats_path=other))
    assert "in the action, min of" in said(found, "given-statistics")
    assert alarms(recording.config(normalization_stats_path="absent.npy")) == {"config": []}


def test_a_mixture_is_examined_by_source_and_as_a_whole(recording, tmp_path):
    other = record(tmp_path / "other", widths=(5, 2))
    other.set_cell("action", 0, np.full(5, np.inf, np.float32))
    mixture = {"type": "mixture", "datasets": [recording.config(), other.config(), other.config()]}
    found = findings(mixture)
    assert [f.folder for f in found if f.check == "bad-values"] == [str(other.root)]
    assert "action_dim_override" in said(found, "config")
    assert alarms(mixture | {"action_dim_override": None}) == {"bad-values": [0]}


@pytest.mark.parametrize("package", ["h5py", "simplejpeg"])
def test_a_missing_package_is_no_fault_of_the_data(package, tmp_path, monkeypatch):
    config = hdf5_releases.robotwin(tmp_path, lengths=[3]).config()
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MissingExtraError, match=package):
        findings(config)
