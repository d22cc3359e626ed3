"""Readers written against OpenWAM's hooks, and against the raw ones."""

import json

import numpy as np
import pandas as pd
import pytest
from recordings import at, code, edit_table, record, shown

from openwam import DatasetError, DatasetWarning
from openwam.dataloader.bases import MultiLeRobotV3Reader
from openwam.dataloader.bases.lerobot_v3_reader import LeRobotV3Reader
from openwam.dataloader.utils.eef import LEFT_ARM_DIM_MASK, single_arm_20d
from openwam.dataloader.utils.normalization import pin_rot6d_identity


class OneArm(LeRobotV3Reader):
    DATASET_NAME = "OneArm"
    NEEDED_COLS = ("action", "observation.state", "task_index")
    HEAD_CAMERA, LEFT_WRIST_CAMERA = "head", "wrist"
    ACTION_DIM_MASK = LEFT_ARM_DIM_MASK
    STATS_FILENAME, STATS_DIM = "eef_stats.json", 10
    DEPLOY_ACTION_MODE, DEFAULT_NORMALIZE_MODE = "eef", "min-max"
    CONFIG_KEYS = (*LeRobotV3Reader.CONFIG_KEYS, "enable_action_supervision")

    def __init__(self, dataset_dir, *, enable_action_supervision=True, **kwargs):
        self._supervised = enable_action_supervision
        super().__init__(dataset_dir, **kwargs)

    def _action_20d(self, win):
        if not self._supervised:
            return None
        return single_arm_20d(
            np.stack(win["action"].values), self._normalization_stats, self._normalize_mode
        )

    def _proprio_20d(self, win):
        state = np.stack(win["observation.state"].values[:1])
        return single_arm_20d(state, self._normalization_stats, self._normalize_mode)


def one_arm_data(root, bound=20):
    made = record(root, cameras=("head", "wrist"), widths=(10, 10))
    (root / "meta/eef_stats.json").write_text(
        json.dumps({"min": [-bound] * 10, "max": [bound] * 10})
    )
    return made


@pytest.fixture
def made(tmp_path):
    return one_arm_data(tmp_path / "data")


def test_an_openwam_subclass_runs(made):
    dataset = OneArm.from_config(
        made.config(
            multiview=True,
            height=384,
            width=320,
            target_camera="head",
            camera_layout=None,
            unify_action=True,
            unify_action_map=["0-9", "34-43"],
        )
    )
    sample = at(dataset, 1, 2)
    np.testing.assert_allclose(sample["action"][:, :10], made.actions[1][2:10] / 20, atol=1e-6)
    np.testing.assert_allclose(sample["proprio"][0, :10], made.states[1][2] / 20, atol=1e-6)
    assert (
        sample["action_mask"][0].tolist()
        == sample["proprio_mask"][0].tolist()
        == [True] * 10 + [False] * 70
    )
    assert shown(sample, (0, 256, 160, 384))[0] == code(1, 2, 1)
    np.testing.assert_allclose(
        dataset.denormalize_action(sample["action"])[:, :10], made.actions[1][2:10], atol=1e-5
    )
    deployed = np.load(made.root / "meta/normalization_stats.npy", allow_pickle=True).item()
    assert deployed["eef"]["max"].tolist() == [20] * 10


def test_its_own_keys_are_forwarded_and_others_refused(made):
    sample = OneArm.from_config(made.config(enable_action_supervision=False, normalize_mode=None))[
        0
    ]
    assert not sample["action_mask"].any()
    np.testing.assert_array_equal(sample["proprio"][0, :10], made.states[0][0])
    with pytest.raises(DatasetError, match="Did you mean 'enable_action_supervision'"):
        OneArm.from_config(made.config(action_supervision=False))
    with pytest.raises(DatasetError, match="Did you mean 'height'"):
        OneArm(made.root, heigth=3)


def test_every_hook_runs_in_order_and_takes_effect(made):
    edit_table(made.data_file(), lambda frame: frame.assign(note=[f"note {n}" for n in range(39)]))
    made.set_episodes({"segment_delta": [0, 5, 0]})
    calls = []

    class Hooked(OneArm):
        NEEDED_COLS = (*OneArm.NEEDED_COLS, "note")

        def _resolve_cameras(self, info):
            calls.append(("cameras", info["fps"], self._dataset_dir, self._multiview, self._height))
            return "wrist", None, None

        def _add_data_offsets(self, eps):
            super()._add_data_offsets(eps)
            calls.append(("offsets", eps["_data_row_offset"].tolist()))

        def _filter_episodes(self, eps_df):
            calls.append("filter")
            kept = eps_df[eps_df["episode_index"] == 1]
            return kept.assign(_valid_start=kept["segment_delta"], _valid_end=12)

        def _load_prompts(self):
            calls.append("prompts")

        def _load_stats(self, info):
            calls.append(("stats", self._normalize_mode, self._raw_action_dim, len(self._eps_df)))
            return {"min": np.full(10, -40), "max": np.full(10, 40)}

        def _post_init(self, info):
            calls.append("post")

        def _resolve_prompt(self, row, win):
            return f"{row['tasks'][0]}, {win['note'].iloc[0]}, {len(win)} rows"

        def _train_min_window_len(self):
            return 2

        def _n_supervised_action_steps(self, n):
            return n - 1

    dataset = Hooked(made.root, num_frames=9, video_stride=2, height=64)
    assert calls == [
        ("cameras", 10, made.root, False, 64),
        ("offsets", [0, 12, 32]),
        "filter",
        "prompts",
        ("stats", "min-max", 20, 1),
        "post",
    ]
    assert [sample["start_frame"] for sample in dataset] == [5, 6, 7, 8, 9, 10]
    sample = dataset[3]
    assert sample["prompt"] == "task 1, note 20, 4 rows"
    assert shown(sample) == [code(1, step, 1) for step in (8, 10, 11, 11, 11)]
    assert sample["action_mask"][:, 0].tolist() == [True] * 3 + [False] * 5
    np.testing.assert_allclose(sample["action"][:3, :10], made.actions[1][8:11] / 40, atol=1e-6)


def test_a_hook_that_edits_its_window_spoils_nothing(made):
    class Editing(OneArm):
        def _action_20d(self, win):
            win["action"].values[0][:] += 1
            return super()._action_20d(win)

    dataset = Editing(made.root)
    assert dataset[0]["action"].equal(dataset[0]["action"])


@pytest.mark.parametrize("index", [pd.RangeIndex(3), pd.Index([2, 0, 1])])
def test_annotated_prompts(made, index):
    class Annotated(OneArm):
        PROMPT_SOURCE = "episode_annotated"

    texts = pd.DataFrame({"task": [f"story {n}" for n in index]}, index.rename("episode_index"))
    texts.to_parquet(made.root / "meta/tasks_annotated.parquet")
    assert at(Annotated(made.root), 2)["prompt"] == "story 2"


def test_absent_files(made):
    class Lenient(OneArm):
        PROMPT_FILE_REQUIRED = False

    (made.root / "meta/tasks.parquet").unlink()
    assert at(Lenient(made.root), 1)["prompt"] == "task 1"
    with pytest.raises(FileNotFoundError, match=r"tasks\.parquet"):
        OneArm(made.root)
    (made.root / "meta/eef_stats.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"eef_stats\.json"):
        Lenient(made.root)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"HEAD_CAMERA": None}, "needs a head camera"),
        ({"STATS_FILENAME": None}, "has no statistics"),
        ({"ACTION_DIM": 14, "ACTION_DIM_MASK": None}, "declares a width of 14"),
        ({"ACTION_DIM_MASK": [True]}, "its mask has shape"),
        ({"NEEDED_COLS": ("acton",)}, "Did you mean 'action'"),
        ({"_action_20d": lambda self, win: np.full((len(win), 20), np.nan)}, "not finite"),
    ],
)
def test_a_subclass_that_breaks_the_contract(made, attributes, message):
    with pytest.raises(DatasetError, match=message):
        type("Broken", (OneArm,), attributes)(made.root)[0]


def test_a_folder_of_roots_with_their_own_statistics(tmp_path):
    class Many(MultiLeRobotV3Reader):
        pass

    class Bucket(OneArm):
        @classmethod
        def _multibucket_wrapper(cls):
            return Many

    first, second = one_arm_data(tmp_path / "a"), one_arm_data(tmp_path / "b", bound=40)
    dataset = Bucket.from_config(first.config(dataset_dir=tmp_path))
    assert isinstance(dataset, Many) and len(dataset) == 78
    np.testing.assert_allclose(dataset[39]["action"][:, :10], second.actions[0][:8] / 40, atol=1e-6)
    with pytest.raises(DatasetError, match="Each root has its own statistics"):
        dataset.denormalize_action(dataset[0]["action"])


def test_raw_hooks_get_statistics_that_follow_the_code_and_the_trim(recording):
    def reader(gain):
        class Scaled(LeRobotV3Reader):
            NEEDED_COLS, HEAD_CAMERA, DEFAULT_NORMALIZE_MODE = ("action",), "head", "z-score"

            def _raw_actions(self, rows):
                return gain * rows["action"][:, :2]

            def _filter_episodes(self, eps_df):
                return eps_df.assign(_valid_start=3)

        return Scaled(recording.root)

    rows = np.concatenate([actions[3:, :2] for actions in recording.actions.values()])
    np.testing.assert_allclose(reader(1).normalization_stats["mean"], rows.mean(axis=0), rtol=1e-5)
    with pytest.warns(DatasetWarning, match="not computed for this config"):
        doubled = reader(2)
    np.testing.assert_allclose(
        doubled.normalization_stats["mean"], 2 * rows.mean(axis=0), rtol=1e-5
    )
    np.testing.assert_allclose(
        doubled.denormalize_action(doubled[0]["action"][0]), 2 * rows[0], atol=1e-5
    )


class Clipped(LeRobotV3Reader):
    NEEDED_COLS, HEAD_CAMERA, DEFAULT_NORMALIZE_MODE = ("action",), "head", "min-max"

    def __init__(self, dataset_dir, *, limit=1000, **kwargs):
        self.limit = limit
        super().__init__(dataset_dir, **kwargs)

    def _raw_actions(self, rows):
        return rows["action"].clip(max=self.limit)


@pytest.mark.filterwarnings("ignore:.*not computed for this config")
def test_a_subclasss_own_keywords_renew_its_statistics(recording):
    recording.set_cell("action", 35, np.float32([50, 0, 0]))
    assert [Clipped(recording.root, limit=n).normalization_stats["max"][0] for n in (20, 99)] == [
        20,
        50,
    ]


@pytest.mark.filterwarnings("ignore:.*not computed for this config")
@pytest.mark.parametrize("roots", [1, 2])
def test_statistics_that_a_hook_adjusts_are_the_ones_used_and_saved(tmp_path, roots):
    class Pinned(Clipped):
        def _load_stats(self, info):
            return pin_rot6d_identity(super()._load_stats(info), [0])

        def _post_init(self, info):
            assert self.normalization_stats["max"][0] == 1

    made = [record(tmp_path / str(n), seed=n) for n in range(roots)]
    dataset = Pinned.from_config(made[0].config(dataset_dir=tmp_path))
    saved = np.load(dataset.normalization_stats_path, allow_pickle=True).item()["joint"]
    greatest = np.concatenate([rows for root in made for rows in root.actions.values()]).max(axis=0)
    assert (
        saved["max"].tolist() == dataset.normalization_stats["max"].tolist() == [1, *greatest[1:]]
    )


def test_a_one_arm_reader_takes_back_its_own_deployment_file(made):
    first = OneArm(made.root)
    (made.root / "meta/eef_stats.json").unlink()
    again = OneArm(made.root, normalization_stats_path=first.normalization_stats_path)
    assert again[0]["action"].equal(first[0]["action"])


@pytest.mark.parametrize(
    ("hook", "setting"),
    [
        ({"_load_stats": lambda self, info: None}, {"normalization_stats_path": "given.npy"}),
        ({"_resolve_cameras": lambda self, info: ("head", None, None)}, {"target_camera": "wrist"}),
    ],
)
def test_a_setting_that_a_hook_would_ignore_is_refused(made, hook, setting):
    with pytest.raises(DatasetError, match=next(iter(setting))):
        type("Own", (OneArm,), hook)(made.root, **setting)
