"""The text cache against padded batches and `torch.load`, on generated robot instructions."""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForTextEncoding, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from openwam.text import TextCache, precompute
from openwam.text.encoder import clean
from openwam.text.prompts import prompt_key, templated
from openwam.text.settings import DTYPES, TextSettings

_THINGS = ("bowl", "mug", "block", "hammer", "bottle", "alphabet soup", "moka pot", "stapler")
_LOOKS = ("", "red ", "black ", "small wooden ", "white and yellow ", "medium-sized plastic ")
_PLACES = ("the plate", "the basket", "the top drawer of the cabinet", "the stove", "the left pad")
_FORMS = (
    "pick up the {thing}",
    "push the {thing} to {place}",
    "put the {thing} on {place}",
    "pick up the {thing} next to the {other} and place it on {place}",
    "Use the {arm} arm to grab the {thing}, then set it down on {place}.",
    "put both the {thing} and the {other} in {place}",
    "Lift the {thing} with the {arm} arm, hand it over, and drop it beside the {other}.",
)


def instructions(count: int) -> list[str]:
    """Distinct sentences in the manner of LIBERO and RoboTwin."""
    rng, found = random.Random(0), dict[str, None]()
    while len(found) < count:
        thing, other = (rng.choice(_LOOKS) + rng.choice(_THINGS) for _ in range(2))
        words = {"place": rng.choice(_PLACES), "arm": rng.choice(("left", "right"))}
        found[rng.choice(_FORMS).format(thing=thing, other=other, **words)] = None
    return list(found)


@torch.inference_mode()
def padded_batches(prompts: list[str], settings: TextSettings) -> None:
    """FastWAM's way: batches of 16, padded to the full length, and a file for each prompt."""
    name, dtype = settings.text_encoder, getattr(torch, DTYPES[settings.mixed_precision])
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForTextEncoding.from_pretrained(name, dtype=dtype)
    settings.text_folder.mkdir()
    for first in range(0, len(prompts), 16):
        batch = prompts[first : first + 16]
        inputs = tokenizer(
            list(map(clean, batch)),
            padding="max_length",
            truncation=True,
            max_length=settings.context_len,
            return_tensors="pt",
        )
        masks = inputs["attention_mask"].bool()
        contexts = model(**inputs).last_hidden_state * masks[..., None]
        for prompt, context, mask in zip(batch, contexts, masks, strict=True):
            torch.save({"context": context.clone(), "mask": mask.clone()}, _file(prompt, settings))


def _file(prompt: str, settings: TextSettings) -> Path:
    return settings.text_folder / f"{prompt_key(prompt).hex()}.{settings.text_label}.pt"


def _seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def _microseconds_each(look_up: Callable, items: list) -> float:
    rounds = (_seconds(lambda: sum(1 for _ in map(look_up, items))) for _ in range(5))
    return statistics.median(rounds) / len(items) * 1e6


def _bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="google-t5/t5-small")
    parser.add_argument("--precision", default="bf16", choices=DTYPES)
    parser.add_argument("--prompts", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3, help="in turns; the median counts")
    arguments = parser.parse_args()
    disable_progress_bar()
    prompts = list(map(templated, instructions(arguments.prompts)))
    ways = {
        "padded batches": padded_batches,
        "openwam, files": precompute,
        "openwam, packed": partial(precompute, packed=True),
    }
    with tempfile.TemporaryDirectory() as work:
        folders = (f"{work}/{number}" for number in itertools.count())
        common = {"text_encoder": arguments.encoder, "mixed_precision": arguments.precision}
        padded_batches(prompts[:16], TextSettings(text_embedding_cache_dir=next(folders), **common))
        seconds, caches = {way: [] for way in ways}, {}
        for _, (way, job) in itertools.product(range(arguments.rounds), ways.items()):
            caches[way] = TextSettings(text_embedding_cache_dir=next(folders), **common)
            seconds[way].append(_seconds(partial(job, prompts, caches[way])))
        plain, files, packed = caches.values()
        cache, reference = TextCache(packed), TextCache(plain)
        tokens = statistics.mean(int(cache[prompt].context_mask.sum()) for prompt in prompts)
        pairs = [(cache[p].context.float(), reference[p].context.float()) for p in prompts[:200]]
        error = max((ours - theirs).norm() / theirs.norm() for ours, theirs in pairs)
        print(f"{len(prompts)} prompts of {tokens:.1f} tokens; worst relative error {error:.2g}")
        for way in ways:
            ours, theirs = (statistics.median(seconds[name]) for name in (way, "padded batches"))
            print(f"{way}: {ours:.2f} s, {theirs / ours:.2f}x")
        sizes = [_bytes(settings.text_folder) / 1e6 for settings in (files, packed)]
        print(f"files {sizes[0]:.0f} MB, packed {sizes[1]:.0f} MB: {sizes[1] / sizes[0]:.1%}")
        random.Random(0).shuffle(prompts)
        paths = [_file(prompt, plain) for prompt in prompts]
        theirs = _microseconds_each(partial(torch.load, weights_only=True), paths)
        ours = _microseconds_each(cache.__getitem__, prompts)
        print(f"torch.load {theirs:.0f} us, packed look-up {ours:.1f} us: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
