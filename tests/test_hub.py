"""`dataset_dir: hf://...`, against a stand-in server."""

import io
import shutil
import socket
import tarfile
import threading
import zipfile

import hdf5_releases
import numpy as np
import pytest
import releases
from hub_server import HubServer
from huggingface_hub import constants
from recordings import code, record, shown
from releases import TILES

from openwam import DatasetError

VIDEO = "videos/head/chunk-000/file-001.mp4"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server, resolve = HubServer(), socket.getaddrinfo

    def only_the_stand_in(host, port, *rest, **keywords):
        assert (host, port) == server.server_address
        return resolve(host, port, *rest, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "DOWNLOAD_CHUNK_SIZE": 256,
    }.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def made(tmp_path):
    return record(tmp_path / "data", cameras=("head", "wrist"), per_file=1)


def second_episode(made, url):
    return made.build(dataset_dir=url, episodes=[1], target_camera="head")


def test_only_what_is_in_use_is_downloaded(hub, made):
    dataset = second_episode(made, hub.publish("lab/arm", made.root))
    assert [file for file in hub.downloaded if not file.startswith("meta/")] == [
        "data/chunk-000/file-001.parquet",
        VIDEO,
    ]
    made.assert_frames(dataset, [1])
    np.testing.assert_array_equal(dataset.normalization_stats["max"], made.actions[1].max(0))


@pytest.mark.parametrize("cause", ["HF_HUB_OFFLINE", "no connection"])
def test_it_works_offline_afterwards(hub, made, monkeypatch, cause):
    url = hub.publish("lab/arm", made.root)
    path = second_episode(made, url).normalization_stats_path
    hub.commits.clear()
    if cause == "HF_HUB_OFFLINE":
        monkeypatch.setattr(constants, cause, True)
    else:
        hub.shutdown()
        hub.server_close()
    dataset = second_episode(made, url)
    made.assert_frames(dataset, [1])
    assert dataset.normalization_stats_path == path


def test_offline_a_file_that_was_never_fetched_is_named(hub, made, monkeypatch):
    url = hub.publish("lab/arm", made.root)
    second_episode(made, url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DatasetError, match="cannot supply videos/wrist/"):
        made.build(dataset_dir=url, episodes=[1], target_camera="wrist")


def test_a_second_run_fetches_only_the_rest(hub, made):
    url = hub.publish("lab/arm", made.root)
    hub.refused.add(VIDEO)
    with pytest.raises(DatasetError, match=f"cannot supply {VIDEO}"):
        second_episode(made, url)
    hub.refused.clear()
    hub.sent.clear()
    made.assert_frames(second_episode(made, url), [1])
    assert hub.downloaded == [VIDEO]


def test_a_dropped_connection_goes_on_where_it_stopped(hub, made):
    hub.cut_once.add(VIDEO)
    made.assert_frames(second_episode(made, hub.publish("lab/arm", made.root)), [1])
    first, second = (start for file, start in hub.sent if file == VIDEO)
    assert first == 0 < second


def test_revisions_and_folders(hub, tmp_path):
    old, new = record(tmp_path / "old/a/b", [3]), record(tmp_path / "new/a/b", [5])
    record(tmp_path / "new/a/c", [7])
    url = hub.publish("lab/arm", tmp_path / "old")
    hub.publish("lab/arm", tmp_path / "old", "refs/pr/1")
    assert len(old.build(dataset_dir=url)) == 3
    hub.publish("lab/arm", tmp_path / "new")
    assert len(new.build(dataset_dir=f"{url}/a/b/", normalize_mode=None)) == 5
    assert not any(file.startswith("a/c") for file in hub.downloaded)
    assert len(new.build(dataset_dir=url)) == 12
    assert len(old.build(dataset_dir=f"{url}@refs/pr/1/a/b")) == 3


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://lab/arm", "must look like hf://datasets/org/name"),
        ("hf://datasets/lab/arm/../x", "must look like"),
        ("hf://datasets/lab/leg", "lab/leg cannot be opened"),
        ("hf://datasets/lab/arm@v9", "lab/arm cannot be opened"),
        ("hf://datasets/lab/arm/absent", "no folder 'absent'"),
    ],
)
def test_a_wrong_url(hub, recording, url, message):
    hub.publish("lab/arm", recording.root)
    with pytest.raises(DatasetError, match=message):
        recording.build(dataset_dir=url)


def test_robotwins_archives(hub, tmp_path):
    leaf = "aloha-agilex_clean_50"
    for task in ("lift_pot", "open_box"):
        made = hdf5_releases.robotwin(tmp_path / "plain", task, lengths=[9])
        target = tmp_path / f"repo/dataset/{task}/{leaf}"
        shutil.make_archive(target, "zip", tmp_path / "plain" / task, leaf)
    url = hub.publish("lab/twin", tmp_path / "repo")
    for _ in range(2):
        sample = made.build(dataset_dir=url, tasks=["open_box"])[0]
        assert (sample["prompt"], shown(sample, TILES[1])[1]) == (made.prompts[0], code(0, 2, 1))
    assert hub.downloaded == [f"dataset/open_box/{leaf}.zip"]
    assert not list((tmp_path / "hub").rglob("*.zip"))


def test_robodojos_episode_files(hub, tmp_path):
    made = hdf5_releases.robodojo(tmp_path / "repo/data/RoboDojo")
    hdf5_releases.robodojo(tmp_path / "repo/data/RoboDojo_real", variant="real", lengths=[3])
    url = hub.publish("lab/dojo", tmp_path / "repo")
    assert shown(made.build(dataset_dir=url, episodes=[2])[0], TILES[0])[0] == code(2, 0)
    assert hub.downloaded == ["data/RoboDojo/stack_bowls/arx_x5/data/episode_0000002.hdf5"]


def test_vlabenchs_archives(hub, tmp_path):
    made = releases.vlabench(tmp_path / "plain")
    for folder in ("meta", "data", *(f"videos/{camera}" for camera in made.cameras)):
        shutil.make_archive(tmp_path / "repo" / folder.replace("/", "__"), "tar", made.root, folder)
    url = hub.publish("lab/vla", tmp_path / "repo")
    sample = made.build(dataset_dir=url, multiview=False, normalize_mode=None)[32]
    assert shown(sample)[0] == code(2, 0)
    np.testing.assert_allclose(sample["action"][:7], made.actions[2], atol=1e-5)
    assert hub.downloaded == ["data.tar", "meta.tar", "videos__image.tar"]


def test_an_archive_beside_its_folder_is_not_used(hub, recording, tmp_path):
    shutil.make_archive(recording.root / "meta", "zip", record(tmp_path / "old", [3]).root, "meta")
    assert len(recording.build(dataset_dir=hub.publish("lab/arm", recording.root))) == 39
    assert "meta.zip" not in hub.downloaded


@pytest.mark.parametrize(
    ("name", "kind"), [("../../outside", tarfile.REGTYPE), ("info.json", tarfile.SYMTYPE)]
)
def test_an_archive_stays_in_its_folder(hub, recording, tmp_path, name, kind):
    (tmp_path / "repo").mkdir()
    with tarfile.open(tmp_path / "repo/meta.tar", "w") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, str(recording.root / "meta/info.json")
        tar.addfile(member, io.BytesIO())
    with pytest.raises(DatasetError, match=r"meta\.tar cannot be unpacked"):
        recording.build(dataset_dir=hub.publish("lab/arm", tmp_path / "repo"))
    assert not list(tmp_path.rglob("outside"))


def test_a_damaged_list_of_files_is_fetched_again(hub, made, tmp_path):
    url = hub.publish("lab/arm", made.root)
    second_episode(made, url)
    (note,) = (tmp_path / "hub").rglob("files.note")
    note.write_bytes(b"")
    made.assert_frames(second_episode(made, url), [1])


def test_an_archive_that_cannot_be_unpacked_is_named_and_not_kept(hub, recording, tmp_path):
    (tmp_path / "repo").mkdir()
    with zipfile.ZipFile(tmp_path / "repo/meta.zip", "w") as archive:
        for name in ("info.json", "info.json/inside"):
            archive.writestr(name, "{}")
    with pytest.raises(DatasetError, match=r"meta\.zip cannot be unpacked"):
        recording.build(dataset_dir=hub.publish("lab/arm", tmp_path / "repo"))
    assert not list((tmp_path / "hub").rglob("*.zip"))
