"""Augmentation, rotation conversion and layout, in the builder and in a reader."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from recordings import edit_table, record
from scipy.spatial.transform import Rotation

from openwam import DatasetError
from openwam.dataloader.transforms.builder import build_transforms, clip_rng
from openwam.dataloader.transforms.multiview import assemble_multiview_layout, crop_and_resize

EVERYTHING = {"augmentation": {"random_crop": {}, "color_jitter": {}, "horizontal_flip": {}}}


class Draws(np.random.Generator):
    """Uniform draws at a fixed place in their range."""

    def __init__(self, place):
        super().__init__(np.random.PCG64(0))
        self.place = np.array(place)

    def uniform(self, low, high):
        return low + (high - low) * self.place

    def random(self, size=None):
        return np.full(size or (), self.place)


def augment(name, settings, image, rng):
    transform = build_transforms(
        {"augmentation": {name: settings}}, None, image.height, image.width
    )
    return transform.apply({"video": [image]}, rng)["video"][0]


def pixels(sample):
    return np.stack(sample["video"])


@pytest.fixture
def image():
    return Image.fromarray(np.random.default_rng(0).integers(70, 170, (40, 60, 3), np.uint8))


@pytest.mark.parametrize("factors", [(1.2, 0.8, 1.1), (0.8, 1.2, 0.8), (1, 1, 1.2)])
def test_colour_jitter_is_pillows(image, factors):
    expected = image
    for enhancer, factor in zip(
        (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color), factors, strict=True
    ):
        expected = enhancer(expected).enhance(factor)
    found = augment("color_jitter", {}, image, Draws([*((np.array(factors) - 0.8) / 0.4), 0]))
    np.testing.assert_allclose(np.asarray(found, int), np.asarray(expected, int), atol=3)


def test_half_a_hue_turn_gives_the_opposite_colour_at_the_same_luma(image):
    found = augment("color_jitter", {"hue": 0.5}, image, Draws([0.5, 0.5, 0.5, 1]))
    grey = np.asarray(image.convert("L"), int)[..., None]
    np.testing.assert_allclose(np.asarray(found, int), 2 * grey - np.asarray(image), atol=2)


def test_crop_and_flip(image):
    cropped = augment("random_crop", {"scale": [0.5, 0.5]}, image, Draws(0.999))
    assert cropped == image.crop((30, 20, 60, 40)).resize((60, 40), Image.LANCZOS)
    assert augment("horizontal_flip", {"p": 1}, image, None) == ImageOps.mirror(image)
    assert augment("horizontal_flip", {"p": 0}, image, None) == image


def test_one_draw_serves_the_whole_clip_and_none_is_made_in_evaluation(image):
    transform = build_transforms(EVERYTHING, height=40, width=60)
    sample = {"video": [image] * 3, "first_frame_image": [image]}
    first, again, other = (transform(sample, clip_rng(0, 1, index)) for index in (2, 2, 3))
    assert first["video"] == first["first_frame_image"] * 3 == again["video"] != other["video"]
    assert transform.eval()(sample) == sample


def test_the_builder_converts_normalizes_and_undoes_both():
    rotations = Rotation.random(4, random_state=0)
    action = torch.tensor(np.column_stack([np.ones((4, 3)), rotations.as_rotvec(), np.arange(4)]))
    mask = torch.arange(4)[:, None].expand(4, 7) < 3
    stats = {"mean": np.zeros(10), "std": np.full(10, 2)}
    transform = build_transforms({"rotation": {}, "normalize": {"mode": "mean_std"}}, stats)
    sample = transform({"action": action, "action_mask": mask})
    np.testing.assert_allclose(sample["action"][:3, 3:6], rotations.as_matrix()[:3, :, 0] / 2)
    assert (
        sample["action_mask"].sum(1).tolist() == [10, 10, 10, 0] and not sample["action"][3].any()
    )
    restored = transform.unapply(sample)
    assert torch.allclose(restored["action"][:3], action[:3]) and torch.equal(
        restored["action_mask"], mask
    )


@pytest.mark.parametrize(
    ("mode", "scaled", "restored"),
    [
        ("q99", 0.5, 2),
        ("min_max", 0.25, 2),
        ("mean_std", 0.25, 2),
        ("scale", 0.25, 2),
        ("binary", 1, 1),
    ],
)
def test_the_builders_modes(mode, scaled, restored):
    stats = {"min": [-8], "max": [8], "q01": [-1], "q99": [3], "mean": [1], "std": [4]}
    transform = build_transforms({"normalize": {"mode": mode}}, stats)
    sample = transform({"action": np.array([[2.0]])})
    assert (sample["action"].item(), transform.unapply(sample)["action"].item()) == (
        scaled,
        restored,
    )


def test_the_builder_refuses_what_it_cannot_do():
    assert (
        build_transforms(None)
        is build_transforms({"augmentation": {"color_jitter": False}})
        is None
    )
    for config, message in [
        ({"normalize": {}}, "needs `normalization_stats`"),
        ({"rotation": {"source": "quaternion"}}, r"Did you mean \[3, 7\]"),
        ({"augmentation": {"random_crop": {"scale": [1, 0.5]}}}, "low <= high"),
    ]:
        with pytest.raises(DatasetError, match=message):
            build_transforms(config)


def test_a_reader_draws_from_seed_epoch_and_index_in_training_only(tmp_path):
    made = record(tmp_path, (10, 10))
    made.set_info(splits={"train": "0:1", "val": "1:2"})
    dataset = made.build(transforms=EVERYTHING)
    last = pixels(dataset[9])  # The same source frame five times.
    assert (last == last[0]).all()
    assert (last == pixels(made.build(transforms=EVERYTHING)[-1])).all()
    assert (last[-1] != pixels(dataset[8])[-1]).any()
    assert (last != pixels(made.build(transforms=EVERYTHING, seed=43)[9])).any()
    dataset.set_epoch(1)
    assert (last != pixels(dataset[9])).any()
    assert (
        pixels(made.build("val", transforms=EVERYTHING)[0]) == pixels(made.build("val")[0])
    ).all()


def test_cameras_keep_their_places_when_flipped(tmp_path):
    made = record(tmp_path, [3], cameras=("a", "b"))
    layout = {"multiview": True, "camera_layout": ["a", "b", None], "height": 96}
    plain = pixels(made.build(**layout)[1])
    flipped = pixels(
        made.build(**layout, transforms={"augmentation": {"horizontal_flip": {"p": 1}}})[1]
    )
    np.testing.assert_array_equal(flipped[:, 64:, :48], plain[:, 64:, 47::-1])
    np.testing.assert_array_equal(flipped[:, :64], plain[:, :64, ::-1])


def test_a_reader_converts_rotations_before_statistics_and_inverts_them(tmp_path):
    made = record(tmp_path, [30], widths=(7, 2))
    rotations, rows = Rotation.random(30, random_state=0), made.actions[0]
    rows[:, 3:6] = rotations.as_rotvec()
    edit_table(made.data_file(), lambda frame: frame.assign(action=list(rows)))
    dataset = made.build(transforms={"rotation": {}}, normalize_mode="z-score", unify_action=True)
    action = dataset[0]["action"]
    np.testing.assert_allclose(action[:, 6:9], rotations.as_matrix()[:8, :, 1], atol=1e-6)
    np.testing.assert_allclose(
        action[:, 9], ((rows - rows.mean(0)) / rows.std(0))[:8, 6], atol=1e-5
    )
    np.testing.assert_allclose(dataset.denormalize_action(action), rows[:8], atol=1e-5)


def test_the_l_layout_of_single_pictures():
    frames = {"a": Image.new("RGB", (9, 7), "red"), "c": Image.new("RGB", (5, 5), "blue")}
    canvas, missing = assemble_multiview_layout(
        frames, ["a", "b", "c"], 384, 320, return_missing_mask=True
    )
    expected = np.zeros((384, 320, 3))
    expected[:256, :, 0] = expected[256:, 160:, 2] = 255
    np.testing.assert_array_equal(canvas, expected)
    assert missing.getbbox() == (0, 256, 160, 384)


def test_crop_and_resize_keeps_the_centre(image):
    assert crop_and_resize(image, 20, 20) == image.resize((30, 20), Image.LANCZOS).crop(
        (5, 0, 25, 20)
    )
