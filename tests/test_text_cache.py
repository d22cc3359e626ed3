"""Computing, storing and reading text embeddings."""

import fcntl
import multiprocessing
import os
import pickle
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from command_line import openwam  # noqa: F401
from encoders import LENGTH, TEMPLATE, WIDTH, padded_forward, save_foreign, save_tiny_umt5
from recordings import record
from safetensors import safe_open

from openwam import DatasetError, DatasetWarning
from openwam.dataloader import DATASET_REGISTRY, build_dataloader, build_dataset
from openwam.dataloader.lerobot import LeRobotReader
from openwam.text import TextCache, TextSettings, encoder, precompute, shards
from openwam.text.prompts import prompt_key, templated

# ruff: noqa: F811
PROMPTS = [TEMPLATE.format("pick up" + " cup" * (n % 7) + f" {n % 10}") for n in range(20)]
FORMS = pytest.mark.parametrize("packed", [False, True], ids=["files", "packed"])


@pytest.fixture(scope="module")
def umt5(tmp_path_factory):
    return save_tiny_umt5(tmp_path_factory.mktemp("models") / "Tiny-UMT5")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "text"


@pytest.fixture
def settings(folder):
    return lambda **more: TextSettings.parse(
        {"text_embedding_cache_dir": folder, "context_len": LENGTH, **more}
    )


@pytest.fixture
def no_encoder(monkeypatch):
    return lambda: monkeypatch.delattr(encoder, "TextEncoder")


def assert_embeds(settings, prompts, expected, tolerance=1e-5):
    cache = TextCache(settings)
    contexts, masks = map(torch.stack, zip(*(cache[prompt] for prompt in prompts), strict=True))
    assert contexts.dtype == expected[0].dtype and torch.equal(masks, expected[1])
    assert not contexts[~masks].any()
    ours, theirs = contexts.flatten(1).float(), expected[0].flatten(1).float()
    assert ((ours - theirs).norm(dim=1) <= tolerance * theirs.norm(dim=1)).all()


def test_the_key_of_a_known_prompt():
    assert prompt_key(templated("pick up the cup")).hex() == (
        "69e9b9f5d45c93710f2915e09ffcd93a0f882bc8ed3d63550f0f9dd5f0ec8a9a"
    )


@FORMS
@pytest.mark.parametrize(
    ("precision", "dtype", "suffix", "tolerance"),
    [
        ("bf16", torch.bfloat16, "", 2e-2),
        ("fp16", torch.float16, ".fp16", 3e-3),
        (False, torch.float32, ".fp32", 1e-5),
    ],
)
def test_embeddings_match_a_padded_forward_pass(
    settings, folder, umt5, monkeypatch, packed, precision, dtype, suffix, tolerance
):
    monkeypatch.setitem(encoder._BATCH_TOKENS, "cpu", 100)
    monkeypatch.setattr(encoder, "_SORTED_PROMPTS", 13)
    ours = settings(text_encoder=umt5, mixed_precision=precision)
    assert precompute(PROMPTS, ours, packed=packed).encoded == len(PROMPTS)
    assert_embeds(ours, PROMPTS, padded_forward(umt5, PROMPTS, dtype), tolerance)
    names = list(folder.glob(f"*.text_len{LENGTH}.tinyumt5{suffix}.pt"))
    assert len(names) == (0 if packed else len(PROMPTS))


def test_a_pretrained_t5(settings):
    name, prompts = "google-t5/t5-small", ["Pick up the red cup.", TEMPLATE.format("open it")]
    try:
        expected = padded_forward(name, prompts)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    ours = settings(text_encoder=name, mixed_precision="no")
    precompute(prompts, ours)
    assert_embeds(ours, prompts, expected)


def test_a_diffusers_folder(settings, umt5, tmp_path):
    pipeline = save_tiny_umt5(tmp_path / "wan", as_pipeline=True)
    ours = settings(text_encoder=pipeline, mixed_precision="no")
    precompute(PROMPTS, ours)
    assert_embeds(ours, PROMPTS, padded_forward(umt5, PROMPTS))


def test_text_is_cleaned_after_it_is_hashed_and_a_cut_is_reported(settings, umt5):
    ours, long = settings(text_encoder=umt5, mixed_precision="no"), "cup " * 40
    prompts = [" \uff43\uff55\uff50 &amp;amp;\n cup", long]
    with pytest.warns(DatasetWarning, match="1 prompts were truncated to 32 .*`context_len` to 41"):
        precompute(prompts, ours)
    assert_embeds(ours, prompts, padded_forward(umt5, ["cup & cup", long]))


def test_our_files_are_easywams(settings, folder, umt5):
    precompute(PROMPTS[:1], settings(text_encoder=umt5))
    (path,) = folder.glob("*.pt")
    payload, header = torch.load(path, weights_only=True), path.name.split(".")
    fields = [
        payload[key] for key in ("prompt_hash", "context_len", "encoder_id", "format_version")
    ]
    assert fields == [header[0], LENGTH, "tinyumt5", 3]
    assert payload["context"].shape == (LENGTH, WIDTH) and payload["mask"].sum() == 17


@FORMS
def test_only_what_is_missing_is_encoded(settings, umt5, no_encoder, packed):
    ours = settings(text_encoder=umt5)
    precompute(PROMPTS[:5], ours, packed=packed)
    done = precompute(PROMPTS, ours)
    assert (done.encoded, done.kept, done.is_packed) == (15, 5, packed)
    no_encoder()
    assert precompute(PROMPTS, ours).kept == 20


@FORMS
def test_another_encoder_is_refused_until_all_is_overwritten(settings, umt5, tmp_path, packed):
    common = {"text_encoder_id": "mine", "mixed_precision": "no"}
    precompute(PROMPTS, settings(text_encoder=umt5, **common), packed=packed)
    other = settings(text_encoder=save_tiny_umt5(tmp_path / "other", seed=1), **common)
    for attempt in (TextCache(other).require, lambda prompts: precompute(prompts, other)):
        with pytest.raises(DatasetError, match=r"is from the encoder .*\+overwrite=true"):
            attempt(PROMPTS)
    assert precompute(PROMPTS, other, overwrite=True).encoded == 20
    assert_embeds(other, PROMPTS, padded_forward(other.text_encoder, PROMPTS))
    assert len(list(other.text_folder.glob("packed/*"))) == packed


def test_overwriting_leaves_no_stale_form(settings, folder, umt5):
    save_foreign(folder, PROMPTS[0])
    precompute(PROMPTS[:1], settings(), packed=True)
    ours = settings(text_encoder=umt5, text_encoder_id="wan22ti2v5b")
    precompute(PROMPTS[:1], ours, overwrite=True)
    expected = padded_forward(umt5, PROMPTS[:1], torch.bfloat16)
    assert_embeds(ours, PROMPTS[:1], expected, 2e-2)
    shutil.rmtree(folder / "packed")
    assert_embeds(ours, PROMPTS[:1], expected, 2e-2)


@FORMS
def test_ranks_share_the_prompts(settings, umt5, packed):
    ours = settings(text_encoder=umt5, mixed_precision="no")
    counts = [precompute(PROMPTS, ours, packed=packed, rank=r, world_size=3) for r in (2, 0, 1)]
    assert [done.encoded for done in counts] == [6, 7, 7]
    assert_embeds(ours, PROMPTS, padded_forward(umt5, PROMPTS))


@FORMS
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_run_resumes(settings, folder, umt5, monkeypatch, packed):
    contexts = [save_foreign(folder, prompt)[1] for prompt in PROMPTS]
    if not packed:
        precompute(PROMPTS, settings(), packed=True)
        for path in folder.glob("*.pt"):
            path.unlink()
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 4096 + 500)

    def until_killed():
        torch.set_num_threads(1)
        published, replace = iter(range(3)), os.replace
        os.replace = lambda *paths: (
            os.kill(os.getpid(), signal.SIGKILL)
            if next(published, None) is None
            else replace(*paths)
        )
        precompute(PROMPTS, settings(), packed=packed)

    run = multiprocessing.get_context("fork").Process(target=until_killed)
    run.start()
    run.join()
    assert run.exitcode == -signal.SIGKILL and list(folder.rglob("*.partial"))
    assert precompute(PROMPTS, settings(), packed=packed).kept == (12 if packed else 3)
    assert not list(folder.rglob("*.partial"))
    cache = TextCache(settings())
    assert all(map(torch.equal, (cache[prompt].context for prompt in PROMPTS), contexts))


def test_a_live_writers_file_is_left_alone(settings, folder):
    save_foreign(folder, "a")
    (theirs := folder / ".x.pt.1.partial").touch()
    with (folder / ".writers.lock").open("a+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        precompute(["a"], settings(), packed=True)
    assert theirs.exists()


@FORMS
@pytest.mark.parametrize(
    ("producer", "attended"),
    [("fastwam", LENGTH), ("easywam-2", LENGTH), ("easywam", 5), ("flux", 5)],
)
def test_other_programs_files(settings, folder, no_encoder, packed, producer, attended):
    path, context = save_foreign(folder, "a", producer)
    named = {"text_encoder_id": "qwen3_flux2"} if producer == "flux" else {}
    no_encoder()
    if packed:
        assert precompute(["a"], settings(**named), packed=True).converted == 1
        path.unlink()
    for convention, count in ((None, attended), ("tokens", 5), ("all", LENGTH)):
        found = TextCache(settings(context_mask=convention, **named))["a"]
        assert torch.equal(found.context, context)
        assert torch.equal(found.context_mask, torch.arange(LENGTH) < count)


def test_mixed_mask_conventions_need_a_choice(settings, folder):
    save_foreign(folder, "a", "fastwam")
    save_foreign(folder, "b")
    with pytest.raises(DatasetError, match="Set `context_mask`"):
        TextCache(settings()).require(["a", "b"])
    TextCache(settings(context_mask="all")).require(["a", "b"])


def test_additions_to_a_fastwam_cache_keep_its_convention(settings, folder, umt5):
    save_foreign(folder, "a", "fastwam")
    precompute(["a", "cup"], settings(text_encoder=umt5, text_encoder_id="wan22ti2v5b"))
    assert TextCache(settings())["cup"].context_mask.all()


def test_a_shard_is_plain_safetensors_without_padding(settings, folder):
    contexts = [save_foreign(folder, p, tokens=n + 1)[1][: n + 1] for n, p in enumerate(PROMPTS)]
    precompute(PROMPTS, settings(), packed=True)
    (path,) = folder.glob("packed/*")
    with safe_open(path, "pt") as shard:
        assert torch.equal(shard.get_tensor("rows"), torch.cat(contexts))
        assert bytes(shard.get_tensor("keys")[3].tolist()) == prompt_key(PROMPTS[3])
    cache = TextCache(settings())
    cache[PROMPTS[3]].context.zero_()
    for copy in (cache, pickle.loads(pickle.dumps(cache))):
        assert torch.equal(copy[PROMPTS[3]].context[:4], contexts[3])


def test_keys_that_end_in_zero_bytes(settings, folder):
    prompts = [text for text in map(str, range(1000)) if prompt_key(text).endswith(b"\0")]
    saved = [save_foreign(folder, prompt) for prompt in prompts]
    assert precompute(prompts, settings(), packed=True).converted >= 2
    for prompt, (path, context) in zip(prompts, saved, strict=True):
        path.unlink()
        assert torch.equal(TextCache(settings())[prompt].context, context)


def test_a_shard_of_format_version_1(settings):
    stored = settings(
        text_embedding_cache_dir=Path(__file__).parent / "data/text-v1", context_len=4
    )
    context, mask = TextCache(stored)["pick up the cup"]
    assert context.tolist() == [[0, 1], [2, 3], [4, 5], [0, 0]] and mask.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-9], "not a whole shard.*Delete it"),
        (lambda data: b"", "is empty"),
        (lambda data: data.replace(b'_version": "1', b'_version": "2'), "Upgrade openwam"),
    ],
)
def test_a_damaged_shard(settings, folder, change, message):
    save_foreign(folder, "a")
    precompute(["a"], settings(), packed=True)
    (path,) = folder.glob("packed/*")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(DatasetError, match=message):
        TextCache(settings())


def test_a_changed_bit_in_a_shard_is_noticed(settings, folder):
    _, context = save_foreign(folder, "a")
    precompute(["a"], settings(), packed=True)
    (path,) = folder.glob("packed/*")
    data = bytearray(path.read_bytes())
    data[data.index(context[0].view(torch.uint8).numpy().tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(DatasetError, match=r"checksum.*Delete it"):
        TextCache(settings())["a"]


def test_a_changed_bit_in_a_file_is_noticed(settings, folder):
    path, context = save_foreign(folder, "a")
    data = bytearray(path.read_bytes())
    data[data.index(context[0].view(torch.uint8).numpy().tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(DatasetError, match=r"is damaged.*Delete it"):
        TextCache(settings())["a"]


@pytest.mark.parametrize("is_zip", [True, False])
def test_files_without_checksums_load(settings, folder, is_zip):
    path, context = save_foreign(folder, "a")
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        torch.save(torch.load(path), path, _use_new_zipfile_serialization=is_zip)
    assert TextCache(settings())["a"].context.equal(context)


class Command:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("saved", "keys", "message"),
    [
        ({}, {"mixed_precision": "fp16"}, "lacks .* 2 of 2 .*does hold .*mixed_precision=bf16"),
        ({}, {"context_len": 64}, "context_len=64.*does hold .*context_len=32"),
        ({}, {"text_encoder": "a/T5-x"}, "text_encoder_id=t5x.*does hold .*=wan22ti2v5b"),
        ({"dtype": torch.float32}, {"mixed_precision": "bf16"}, "holds float32 where bfloat16"),
        ({"dtype": torch.float32}, {}, "holds float32 where bfloat16"),
        ({"encoder_id": "other"}, {}, "has the encoder_id 'other'"),
        ({"prompt_hash": "0" * 64}, {}, "has the prompt_hash"),
        ({"format_version": 4}, {}, "format version 4"),
        ({"context": torch.ones(8, 4), "mask": torch.ones(8).bool()}, {}, "has 8 rows, not 32"),
        ({"context": torch.ones(LENGTH, 4).bfloat16()}, {}, "is 4 wide"),
        ({"mask": torch.ones(LENGTH)}, {}, "bool `mask`"),
        ({"extra": Command()}, {}, "holds more than tensors"),
    ],
)
def test_an_unfit_cache_fails_when_the_dataset_is_built(
    recording, folder, monkeypatch, saved, keys, message
):
    monkeypatch.chdir(folder.parent)
    save_foreign(folder, "task 0")
    save_foreign(folder, "task 1", **saved)
    with pytest.raises(DatasetError, match=message) as error:
        recording.build(**{"text_embedding_cache_dir": folder, "context_len": LENGTH} | keys)
    assert "`openwam text-cache CONFIG " in str(error.value) and not Path("ran").exists()


def test_only_the_prompts_that_windows_start_on_are_needed(recording, folder):
    recording.set_cell("task_index", 1, 1)
    save_foreign(folder, "task 0")
    keys = {"text_embedding_cache_dir": folder, "context_len": LENGTH, "episodes": [0, 2]}
    assert recording.build(window_stride=2, **keys)[0]["context"].shape == (LENGTH, WIDTH)
    with pytest.raises(DatasetError, match="1 of 2 prompts, such as 'task 1'"):
        recording.build(**keys)


@pytest.mark.parametrize("template", ["{}", TEMPLATE])
def test_canonical_samples_gain_context(recording, folder, template):
    prompts = [template.format(f"task {n}") for n in (0, 1)]
    contexts = {prompt: save_foreign(folder, prompt)[1] for prompt in prompts}
    dataset = recording.build(
        text_embedding_cache_dir=folder, context_len=LENGTH, templated_prompt=template != "{}"
    )
    for batch in build_dataloader(dataset, 8, 1, output="uint8"):
        assert torch.equal(batch["context"], torch.stack([contexts[p] for p in batch["prompt"]]))
        assert (batch["context_mask"].sum(dim=1) == 5).all()
    assert "context" not in recording.build()[0]


def test_the_command_serves_any_readers_prompts(openwam, tmp_path, umt5, no_encoder):
    class Worded(LeRobotReader):
        def _resolve_prompt(self, row, win):
            return f"cup {row['episode_index']} {len(win) % 2}"

    DATASET_REGISTRY["worded"] = Worded
    first, second, third = (record(tmp_path / name) for name in "abc")
    pd.DataFrame({"task_index": [0, 1], "task": ["pick 0", "up@cup"]}).to_parquet(
        third.root / "meta/tasks.parquet"
    )
    sources = {
        "hooks": first.config(type="worded", val_fraction=0.4, normalize_mode=None),
        "roots": first.config(dataset_dir=[str(second.root), str(third.root)]),
    }
    config = {"type": "mixture", "datasets": sources, "text_encoder": umt5, "context_len": LENGTH}
    Path("c.yaml").write_text(yaml.safe_dump(config))
    assert "Set `text_embedding_cache_dir`" in openwam("text-cache", "c.yaml")[0]
    arguments = "c.yaml", "text_embedding_cache_dir=text", "mixed_precision=no"
    assert openwam("stats", *arguments)[0] == 0
    status, output = openwam("text-cache", *arguments)
    assert status == 0 and "prompts encoded" in output
    config |= {"text_embedding_cache_dir": "text", "mixed_precision": "no"}
    samples = list(build_dataset(config))
    expected, _ = padded_forward(umt5, [sample["prompt"] for sample in samples])
    torch.testing.assert_close(torch.stack([sample["context"] for sample in samples]), expected)
    with pytest.warns(DatasetWarning, match="left out"):
        assert "context" in build_dataset(config, "val")[0]
    assert " 0 kept" in openwam("text-cache", *arguments, "+overwrite=true")[1]
    no_encoder()
    assert openwam("text-cache", *arguments, "+packed=true")[1].startswith("0 prompts encoded")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text_encoder_id": "cosmos_reason1_7b"}, "Name that model in `text_encoder`"),
        ({"text_encoder": "./no/such/folder"}, "cannot be loaded"),
        ({"text_encoder_id": "../x"}, "`text_encoder_id`"),
        ({"mixed_precision": "fp8"}, "Valid: bf16, fp16, no"),
    ],
)
def test_a_bad_setting(settings, keys, message):
    with pytest.raises(DatasetError, match=message):
        precompute(["a"], settings(**keys))
