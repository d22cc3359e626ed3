"""The frame cache in memory and on disk: never a different frame, and each decoded once."""

import errno
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from recordings import at, code, edit_table, png, record, shown
from test_workers import assert_same, samples
from videos import CODECS, SIZE, encode, picture

from openwam import DatasetWarning
from openwam.cache import machine, memory
from openwam.cache.disk import DiskStore
from openwam.dataloader import build_dataloader
from openwam.errors import FrameError
from openwam.sources.lerobot import videos

RECORD = SIZE[0] * SIZE[1] * 3 + 16


def memory_files(process="self"):
    """The bytes in each frame cache that a process holds, by inode."""
    links = [p for p in Path(f"/proc/{process}/fd").iterdir() if p.exists()]
    found = [link.stat() for link in links if "openwam-frames" in os.readlink(link)]
    return {status.st_ino: status.st_blocks * 512 for status in found}


def used_bytes(dataset):
    return dataset._frames._memory[0].file.used_bytes


def assert_equals_uncached(made, dataset, **settings):
    plain = made.build(**settings | {"frame_cache_gb": 0, "frame_cache_dir": None})
    for index in np.random.default_rng(0).permutation(len(plain)):
        assert_same(dataset[index], plain[index])


@pytest.mark.parametrize("codec", [*CODECS, "png"])
@pytest.mark.parametrize("on_disk", [False, True])
def test_samples_are_the_same_cold_warm_and_uncached(tmp_path, codec, on_disk):
    made = record(tmp_path / "data", (30, 7), cameras=("head", "left"), codec=codec)
    settings = {"multiview": True, "camera_layout": ["head", None, "left"], "color_jitter": True}
    if on_disk:
        settings |= {"frame_cache_dir": tmp_path / "frames", "frame_cache_gb": 0}
    assert_equals_uncached(made, made.build(**settings), **settings)


@pytest.mark.parametrize("codec", ["av1", "h264-bframes", "h264-one-gop"])
def test_each_frame_is_decoded_once(tmp_path, drawn, codec):
    dataset = record(tmp_path, (90, 20), codec=codec).build()
    for index in np.random.default_rng(0).permutation(110):
        dataset[index]
    assert drawn() == 110


def test_frames_that_no_window_shows_are_not_kept(tmp_path, drawn):
    made = record(tmp_path, [41], codec="h264-one-gop")
    frames = {step for sample in made.build(window_stride=18) for step in shown(sample)}
    assert drawn() == len(frames) == 13


def test_a_plain_dataloaders_workers_share_one_copy_across_epochs(tmp_path, drawn):
    dataset = record(tmp_path, (60, 40), codec="av1").build()
    assert len(list(samples(dataset, shuffle=True))) == 100
    first_epoch = drawn()
    assert 100 <= first_epoch < 200  # Two workers may miss the same frame at once.
    assert len(list(samples(dataset, shuffle=True))) == 100
    assert drawn() == first_epoch


def test_a_small_budget_holds_a_fixed_part_and_costs_the_rest_nothing(tmp_path, drawn):
    made, budget = record(tmp_path, [30] * 6, codec="h264-bframes"), 70 * RECORD
    list(made.build(frame_cache_gb=0))
    uncached, dataset = drawn(), made.build(frame_cache_gb=budget / 1e9)
    made.assert_frames(dataset)
    assert budget / 2 < used_bytes(dataset) <= budget + 8192
    first_epoch = drawn() - uncached
    made.assert_frames(dataset)
    assert uncached / 2 < drawn() - uncached - first_epoch < first_epoch < uncached * 0.8


def test_training_validation_and_many_roots_share_one_budget(tmp_path):
    first, second = (record(tmp_path / name, [20] * 4) for name in "ab")
    settings = {"dataset_dir": [first.root, second.root], "val_fraction": 0.5}
    gc.collect()
    before = memory_files()
    splits = [
        first.build(split, frame_cache_gb=50 * RECORD / 1e9, **settings)
        for split in ("train", "val")
    ]
    assert [len(list(split)) for split in splits] == [80, 48]
    (used,) = (size for inode, size in memory_files().items() if inode not in before)
    assert 40 * RECORD < used <= 50 * RECORD + 8 * 4096


def test_another_process_uses_the_same_copy_and_a_kill_leaves_nothing(recording, drawn):
    script = (
        "import sys; from openwam.dataloader import build_dataset\n"
        f"dataset = build_dataset({recording.config()!r}); print(len(list(dataset)), flush=True)\n"
        "sys.stdin.read()"
    )
    in_shm = set(os.listdir("/dev/shm"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        assert other.stdout.readline() == b"39\n"
        dataset = recording.build()
        recording.assert_frames(dataset)
        assert drawn() == 0
        other.kill()
    del dataset
    gc.collect()
    assert used_bytes(recording.build()) == 0
    assert not [name for name in set(os.listdir("/dev/shm")) - in_shm if "openwam" in name]


def fake_system(root, files):
    meminfo = "MemTotal: 64000000 kB\nMemAvailable: 60000000 kB\nShmem: 1000 kB\n"
    for name, text in ({"proc/meminfo": meminfo} | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "budget", "room"),
    [
        ({}, 32_768_000_000, 32_766_976_000),
        (
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "8000\n",
                "sys/fs/cgroup/job/memory.current": "7000\n",
                "sys/fs/cgroup/job/memory.stat": "shmem 1000\ninactive_file 6000\n",
            },
            4000,
            3000,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/x\n4:memory:/docker/unseen\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "8000\n",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "5500\n",
                "sys/fs/cgroup/memory/memory.stat": "total_shmem 0\ntotal_active_file 200\n",
            },
            4000,
            700,
        ),
    ],
    ids=["machine", "v2-with-another-cache", "v1-nearly-full"],
)
def test_auto_goes_by_the_container(tmp_path, monkeypatch, files, budget, room):
    monkeypatch.setattr(machine, "SYSTEM", fake_system(tmp_path, files))
    store = memory.MemoryStore("test", None)
    assert memory.auto_budget() == budget
    assert store.has_room(room) and not store.has_room(room + 1)


@pytest.fixture
def stored(recording, tmp_path):
    """Builds the recording with a full frame_cache_dir, and no cache in memory."""

    def build(**settings):
        return recording.build(frame_cache_dir=tmp_path / "frames", frame_cache_gb=0, **settings)

    recording.assert_frames(build())
    return build


def test_a_later_run_decodes_nothing(recording, stored, drawn):
    recording.assert_frames(stored(seed=1, normalize_mode="z-score", episodes=[0, 1, 2]))
    assert drawn() == 0


def test_another_geometry_has_frames_of_its_own(recording, stored):
    swapped = {"height": SIZE[1], "width": SIZE[0]}
    assert_equals_uncached(recording, stored(**swapped), **swapped)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_replaced_video_is_noticed_even_at_the_same_size_and_time(recording, stored, on_disk):
    path = recording.video_file()
    versions = []
    for first in (100, 200):
        encode(path, [picture(first + n) for n in range(39)], "h264-intra", 10)
        versions.append(path.read_bytes())
    dataset = stored() if on_disk else recording.build()
    for first, content in zip((100, 200), versions, strict=True):
        path.write_bytes(content.ljust(max(map(len, versions)) + 8, b"\0"))
        os.utime(path, (1, 1))
        assert shown(dataset[0]) == [first + n for n in range(0, 9, 2)]


def test_changed_offsets_are_noticed(tmp_path):
    made = record(tmp_path / "data", (10, 10))
    dataset = made.build(frame_cache_dir=tmp_path / "frames")
    made.assert_frames(dataset)
    made.set_episodes(
        {"videos/head/from_timestamp": [1.0, 0.0], "videos/head/to_timestamp": [2.0, 1.0]}
    )
    dataset = made.build(frame_cache_dir=tmp_path / "frames")
    assert shown(dataset[0])[0] == code(1, 0)


def test_a_deleted_video_is_an_error_although_its_frames_are_kept(recording, stored):
    dataset = stored()
    recording.video_file().unlink()
    with pytest.raises(FrameError, match="is missing"):
        dataset[0]


def test_pictures_in_files_of_their_own_are_never_stale(tmp_path):
    made = record(tmp_path, [3], codec="png")
    cells = [{"bytes": None, "path": "a.png"}] * 3
    edit_table(made.data_file(), lambda frame: frame.assign(head=cells))
    dataset = made.build()
    for number in (5, 6):
        (tmp_path / "a.png").write_bytes(png(picture(number)))
        assert shown(dataset[0]) == [number] * 5


DAMAGE = {
    "a flipped bit": lambda data, _: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "cut mid-frame": lambda data, _: data[: RECORD * 5 // 2],
    "cut in a trailer": lambda data, _: data[: RECORD - 3],
    "zeroed": lambda data, _: bytes(len(data)),
    "shifted by a frame": lambda data, _: data[RECORD:],
    "another episode's": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_decoded_again_and_repaired(recording, stored, tmp_path, damage):
    first, second, _ = sorted(tmp_path.glob("frames/v1/*/*.frames"))
    sound = first.read_bytes()
    first.write_bytes(DAMAGE[damage](sound, second.read_bytes()))
    assert_equals_uncached(recording, stored())
    assert first.read_bytes()[: len(sound)] == sound


def test_a_link_in_the_folder_is_not_written_through(recording, stored, tmp_path):
    file, precious = next(tmp_path.glob("frames/v1/*/*.frames")), tmp_path / "precious"
    precious.write_text("mine")
    file.unlink()
    file.symlink_to(precious)
    with pytest.warns(DatasetWarning, match="No more frames"):
        recording.assert_frames(stored())
    assert precious.read_text() == "mine"


@pytest.mark.parametrize("how", ["foreseen", "on writing"])
def test_a_full_disk_is_reported_once_and_memory_takes_over(
    recording, tmp_path, monkeypatch, drawn, how
):
    write = os.pwritev

    def failing(descriptor, *arguments):
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith(".frames"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, *arguments)

    if how == "foreseen":
        monkeypatch.setattr(DiskStore, "free_bytes", 0)
    else:
        monkeypatch.setattr(os, "pwritev", failing)
    with pytest.warns(DatasetWarning, match="No more frames") as reports:
        recording.assert_frames(recording.build(frame_cache_dir=tmp_path / "frames"))
    assert len(reports) == 1 and drawn() <= 39 + 5  # The first window may be drawn twice.


def test_a_neighbours_damage_does_not_fail_a_sample(tmp_path):
    made = record(tmp_path, [24], codec="h264-bframes")
    with videos.VideoFile(str(made.video_file())) as video:
        offset, size = video.index.offsets[-2], video.index.sizes[-2]
    with made.video_file().open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))
    dataset = made.build()
    assert shown(at(dataset, 0)) == [0, 2, 4, 6, 8]
    with pytest.raises(FrameError, match="damaged"):
        list(dataset)


def test_frames_stored_in_version_1_are_used(tmp_path, monkeypatch, drawn):
    made = record(tmp_path / "data", [2])
    # The two parts of the key that no fixture can carry.
    monkeypatch.setattr(videos, "file_version", lambda path: "1 2 3")
    monkeypatch.setattr("openwam.dataloader.frame_cache.str", lambda path: "/data", raising=False)
    shutil.copytree(Path(__file__).parent / "data/frames-v1", tmp_path / "frames")
    dataset = made.build(frame_cache_dir=tmp_path / "frames", height=4, width=6)
    (batch,) = build_dataloader(dataset, 2, shuffle=False, output="uint8")
    assert drawn() == 0
    assert (batch["video"][:, 0, 0, 0, 0] > 128).tolist() == [False, True]


def test_a_budget_under_one_window_is_still_used(tmp_path, drawn):
    record_bytes = 64 * 96 * 3 + 16
    dataset = record(tmp_path, [40]).build(frame_cache_gb=3.5 * record_bytes / 1e9)
    assert shown(dataset[0]) == shown(dataset[0]) == [0, 2, 4, 6, 8] and drawn() == 5 + 2
