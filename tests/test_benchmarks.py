"""Every release of every benchmark, against values worked out with SciPy."""

import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import hdf5_releases
import numpy as np
import pytest
import releases
from recordings import code, edit_table, shown
from releases import TILES
from scipy.spatial.transform import Rotation

from openwam import DatasetError
from openwam.config import load_config
from openwam.dataloader import build_dataloader, build_dataset, registry
from openwam.dataloader.settings import ReaderSettings

GUIDES = Path(__file__).parents[1] / "docs/benchmarks"
RELEASES = {
    "libero-openwam": releases.libero,
    "libero-lerobot": partial(releases.libero, release="lerobot"),
    "libero-easywam": partial(releases.libero, release="easywam"),
    "robocasa365-openwam": releases.robocasa365,
    "robocasa365-native": partial(releases.robocasa365, release="native"),
    "vlabench-native": releases.vlabench,
    "vlabench-canonical": partial(releases.vlabench, release="canonical"),
    "robotwin-hdf5": hdf5_releases.robotwin,
    "robotwin-lerobot": releases.two_arm_joints,
    "robodojo-sim": hdf5_releases.robodojo,
    "robodojo-real": partial(hdf5_releases.robodojo, variant="real"),
    "robodojo-lerobot": partial(releases.two_arm_joints, benchmark="robodojo"),
}
LAST_STEP_HAS_AN_ACTION = ("libero", "vlabench")


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", RELEASES)
def test_every_window(name, tmp_path):
    made = RELEASES[name](tmp_path / "data")
    dataset, unused = made.build(normalize_mode=None), made.type not in LAST_STEP_HAS_AN_ACTION
    starts = [(e, t) for e, rows in enumerate(made.states) for t in range(len(rows) - unused)]
    assert len(dataset) == len(starts)
    for index, (episode, start) in enumerate(starts):
        sample, length = dataset[index], len(made.states[episode])
        actions = made.actions[episode][: length - unused][start : start + 8]
        assert (sample["episode_index"], sample["start_frame"]) == (episode, start)
        assert sample["prompt"] == made.prompts[episode]
        assert sample["action_mask"].all(1).tolist() == [k < len(actions) for k in range(8)]
        close(sample["action"][: len(actions)], actions)
        close(sample["proprio"][0], made.states[episode][start])
        steps = [min(start + offset, length - 1) for offset in range(0, 9, 2)]
        for place in range(len(made.cameras)):
            assert shown(sample, TILES[place]) == [code(episode, step, place) for step in steps]


SLOTS = {
    "libero": ([*range(10)],) * 2,
    "robotwin": ([*range(10), *range(34, 44)],) * 2,
    "robodojo": ([*range(10), *range(34, 44)],) * 2,
    "robocasa365": ([*range(10), *range(68, 73)], [*range(10), *range(68, 77)]),
    "vlabench": ([*range(10)],) * 2,
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """A folder whose data/ holds all five, where the shipped configs look for them."""
    data = tmp_path_factory.mktemp("downloads") / "data"
    builders = (releases.libero, releases.robocasa365, releases.vlabench)
    builders += (hdf5_releases.robotwin, hdf5_releases.robodojo)
    made = {build.__name__: build(data / build.__name__) for build in builders}
    hdf5_releases.robotwin(data / "robotwin", leaf="aloha-agilex_randomized_500")
    return data.parent, made


def min_max(rows, episodes):
    """Over all rows. rot6d, which follows each xyz, stays as it is."""
    every = np.concatenate(episodes)
    scaled = 2 * (rows - every.min(0)) / np.ptp(every, axis=0) - 1
    rot6d = [*range(3, 9), *(range(13, 19) if every.shape[1] >= 19 else ())]
    scaled[..., rot6d] = rows[..., rot6d]
    return scaled


@pytest.mark.parametrize("name", SLOTS)
def test_the_shipped_config(name, downloads, monkeypatch):
    monkeypatch.chdir(downloads[0])
    made, dataset, (action_slots, state_slots) = (
        downloads[1][name],
        build_dataset(name),
        SLOTS[name],
    )
    sample, actions = dataset[0], made.actions[0][:11]
    assert [frame.size for frame in sample["video"]] == [(320, 384)] * 9
    assert np.flatnonzero(sample["action_mask"][0]).tolist() == action_slots
    assert np.flatnonzero(sample["proprio_mask"][0]).tolist() == state_slots
    pool = made.states if name in ("robotwin", "robodojo") else made.actions
    close(sample["action"][:11, action_slots], min_max(actions, pool))
    close(sample["proprio"][0, state_slots], min_max(made.states[0][0], made.states))
    close(dataset.denormalize_action(sample["action"])[:11], actions)


@pytest.mark.parametrize(
    ("name", "release", "video_size", "widths"),
    [
        ("libero", "libero-easywam", (224, 448), (7, 8)),
        ("robotwin", "robotwin-lerobot", (384, 320), (14, 14)),
        ("robodojo", "robodojo-lerobot", (384, 320), (14, 14)),
        ("robocasa365", "robocasa365-native", (256, 768), (12, 16)),
        ("vlabench", "vlabench-canonical", (384, 320), (10, 10)),
    ],
)
def test_the_shipped_tensor_config(name, release, video_size, widths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for root in np.atleast_1d(load_config(f"{name}_tensor").dataset_dir):
        RELEASES[release](tmp_path / root, lengths=[4, 4])
    sample = build_dataset(f"{name}_tensor")[0]
    assert sample["video"].shape == (3, 9, *video_size)
    assert (sample["action"].shape, sample["proprio"].shape) == tuple((32, n) for n in widths)


def test_the_shipped_mixture(downloads, monkeypatch):
    monkeypatch.chdir(downloads[0])
    mixture, seen = build_dataset(load_config("benchmarks", ["height=96", "width=96"])), set()
    for batch in build_dataloader(mixture, batch_size=16, num_workers=0):
        for sample in batch:
            name = sample["_dataset_name"]
            assert sample["action"].shape == (32, 80)
            assert np.flatnonzero(sample["action_mask"][0]).tolist() == SLOTS[name][0]
            seen.add(name)
    assert seen == set(SLOTS)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("libero", {}),
        ("robotwin", {"embodiment": "aloha-agilex", "variant": "both"}),
        ("robodojo", {"embodiment": "arx_x5", "variant": "sim"}),
        ("robocasa365", {"unify_state_map": ["0-9", "68-76"], "normalization_stats_path": None}),
        ("vlabench", {}),
    ],
)
def test_openwams_yaml_keys(name, keys, downloads):
    made = replace(downloads[1][name], settings={})
    theirs = {"action_mode": "eef", "unify_action": True, "split": "train", "window_stride": 1}
    theirs |= {"unify_action_map": SLOTS[name][0], "unify_state_map": None}
    theirs |= {"normalize_mode": "min-max", "color_jitter": {"enabled": False, "hue": 0.0}}
    theirs |= {"camera_layout": [*made.cameras, None][:3], "target_camera": made.cameras[0]}
    ours = {"unify_action": True}
    sample, expected = made.build(**theirs | keys)[3], made.build(**ours)[3]
    for key in ("action", "action_mask", "proprio", "proprio_mask", "video"):
        np.testing.assert_array_equal(np.asarray(sample[key]), np.asarray(expected[key]))


def test_openwams_reading_of_robotwins_quaternions(tmp_path):
    made = hdf5_releases.robotwin(tmp_path)
    misread = Rotation.from_quat(made.native_states[0][:, 3:7])
    sample = made.build(quaternion_order="xyzw", normalize_mode=None)[0]
    close(sample["action"][:, 3:9], releases.columns6(misread)[1:9])
    path = made.build(quaternion_order="xyzw").normalization_stats_path
    with pytest.raises(DatasetError, match=r"xyzw.*but this config reads.*wxyz"):
        made.build(normalization_stats_path=path)


def test_vlabenchs_grippers_as_recorded(tmp_path):
    made = releases.vlabench(tmp_path)
    sample = made.build(opposite_grippers=True, normalize_mode=None)[0]
    assert sample["proprio"][0, 9] == made.native_states[0][0, 6] == 1 - made.states[0][0, 9]
    close(sample["action"], made.actions[0][:8])


@pytest.mark.parametrize(("release", "one_means"), [("lerobot", -1), ("easywam", 1)])
def test_a_libero_gripper_that_first_moves_in_a_later_file(release, one_means, tmp_path):
    made = releases.libero(tmp_path, release)
    edit_table(
        tmp_path / "data/chunk-000/file-000.parquet",
        lambda frame: frame.assign(
            action=[np.append(row[:6], row[6] ** 0) for row in frame.action]
        ),
    )
    dataset = made.build(normalize_mode=None)
    assert dataset[0]["action"][:, 9].tolist() == [one_means] * 8
    close(dataset[32]["action"][:7], made.actions[2])


def test_a_libero_release_must_say_what_its_ten_numbers_are(tmp_path):
    made = releases.libero(tmp_path)
    (tmp_path / "meta/conversion.json").write_text('{"output_representation": "absolute_eef10"}')
    with pytest.raises(DatasetError, match="'absolute_eef10', not 'native_delta_eef10'"):
        made.build()


def test_releases_of_one_benchmark_share_statistics(tmp_path):
    first, second = releases.libero(tmp_path / "a"), releases.libero(tmp_path / "b", "easywam")
    both = first.build(dataset_dir=str(tmp_path))
    close(both[len(both) // 2]["action"], min_max(second.actions[0][:8], second.actions))


@pytest.mark.parametrize(
    ("name", "blocks"),
    [("libero", ["libero", "libero_state"]), ("robotwin", ["eef"]), ("vlabench", [])],
)
@pytest.mark.filterwarnings("ignore:.*not computed for this config")
def test_openwams_statistics_files(name, blocks, downloads, tmp_path):
    made = downloads[1][name]
    width = made.actions[0].shape[1]
    block = {"min": [-2.0] * width, "max": [2.0] * width, "gripper_convention": "any"}
    np.save(tmp_path / "s.npy", dict.fromkeys(blocks, block) or block)
    action = made.build(normalization_stats_path=str(tmp_path / "s.npy"))[0]["action"]
    close(action[:, :3], made.actions[0][:8, :3] / 2)
    close(action[:, 3:9], made.actions[0][:8, 3:9])


def test_robocasa_names_its_tasks(downloads):
    made = downloads[1]["robocasa365"]
    dataset = made.build()
    assert (dataset[0]["task_name"], dataset[0]["episode_length"]) == ("OpenDrawer", 12)
    assert list(dataset.prompts()) == made.prompts


def test_the_variants_of_robotwins_lerobot_release(tmp_path):
    made = releases.two_arm_joints(tmp_path / "clean", lengths=[5])
    releases.two_arm_joints(tmp_path / "random", lengths=[9])
    sizes = [
        len(made.build(dataset_dir=str(tmp_path), variant=variant, normalize_mode=None))
        for variant in ("clean_50", "randomized_500", "both")
    ]
    assert sizes == [4, 8, 12]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("vlabench-canonical", {"type": "libero"}, "conversion.json is missing"),
        ("robocasa365-native", {"type": "libero"}, "no release of LIBERO.*action of width 12"),
        ("libero-openwam", {"action_mode": "joint"}, "offers only eef"),
        ("libero-openwam", {"transforms": {"rotation": {}}}, "Remove `transforms.rotation`"),
        ("robotwin-lerobot", {"unify_action": True}, "gives joints"),
        ("robotwin-lerobot", {"tasks": ["lift_pot"]}, "`tasks` is for the HDF5 release"),
        ("robotwin-lerobot", {"variant": "clean_50"}, "named 'clean'"),
    ],
)
def test_a_config_at_odds_with_the_release(name, settings, message, tmp_path):
    with pytest.raises(DatasetError, match=message):
        RELEASES[name](tmp_path / "data", lengths=[3]).build(**settings)


@pytest.mark.filterwarnings("ignore:.*not computed for this config")
@pytest.mark.parametrize("page", sorted(path.name for path in GUIDES.glob("*.md")))
def test_the_code_in_the_guides(page, downloads, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(downloads[0], tmp_path / "copy"))
    monkeypatch.setattr(registry, "DATASET_REGISTRY", dict(registry.DATASET_REGISTRY))
    examples = re.findall(r"```python\n(.*?)```", (GUIDES / page).read_text("utf-8"), re.S)
    assert examples
    exec("\n".join(examples), {"__name__": "example"})


@pytest.mark.parametrize("name", SLOTS)
def test_a_benchmarks_own_keys_are_in_its_guide(name):
    keys = registry.DATASET_REGISTRY[name].SETTINGS.model_fields.keys()
    page = (GUIDES / f"{name}.md").read_text("utf-8")
    assert [
        key for key in keys - ReaderSettings.model_fields.keys() if f"`{key}`" not in page
    ] == []
