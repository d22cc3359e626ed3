"""A tiny random UMT5, a plain padded forward pass, and cache files as other programs write them."""

import hashlib
import json
import string

import torch

TEMPLATE = "A video recorded from a robot's point of view executing the following instruction: {}"
LENGTH, WIDTH = 32, 16


def save_tiny_umt5(folder, seed=0, as_pipeline=False):
    """A pipeline is laid out as Wan's Diffusers release is."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast, UMT5Config, UMT5EncoderModel

    words = [*TEMPLATE.split(), "task", "pick", "up", "cup", "&", *string.digits]
    vocabulary = {w: n for n, w in enumerate(dict.fromkeys(["<pad>", "</s>", "<unk>", *words]))}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    parts = ("text_encoder", "tokenizer") if as_pipeline else ("", "")
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    ).save_pretrained(folder / parts[1])
    torch.manual_seed(seed)
    sizes = {"d_model": WIDTH, "d_kv": 4, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    model = UMT5EncoderModel(UMT5Config(vocab_size=len(vocabulary), **sizes))
    model.save_pretrained(folder / parts[0])
    if as_pipeline:
        path = folder / "text_encoder/config.json"
        changes = {"tie_word_embeddings": False, "is_encoder_decoder": True}
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return str(folder)


@torch.inference_mode()
def padded_forward(name, prompts, dtype=torch.float32, length=LENGTH):
    from transformers import AutoModelForTextEncoding, AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(name)(
        prompts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
    )
    model, mask = AutoModelForTextEncoding.from_pretrained(name, dtype=dtype), inputs.attention_mask
    states = model(input_ids=inputs.input_ids, attention_mask=mask).last_hidden_state
    return (states * mask[..., None]).to(dtype), mask.bool()


def save_foreign(folder, prompt, producer="easywam", dtype=torch.bfloat16, tokens=5, **fields):
    """Returns the file, and the context that training should see."""
    digest = hashlib.sha256(prompt.encode()).hexdigest()
    raw = torch.randn(LENGTH, WIDTH, generator=torch.manual_seed(int(digest[:8], 16))).to(dtype)
    mask = torch.arange(LENGTH) < tokens
    context = torch.where(mask[:, None], raw, 0)
    header = {"encoder_id": "wan22ti2v5b", "context_len": LENGTH, "prompt_hash": digest}
    label, payload = {
        "fastwam": ("t5_len{}.wan22ti2v5b", {"context": raw, "mask": mask}),
        "easywam-2": (
            "text_len{}.wan22ti2v5b",
            header | {"format_version": 2, "context": context, "mask": torch.ones_like(mask)},
        ),
        "easywam": (
            "text_len{}.wan22ti2v5b",
            header | {"format_version": 3, "context": context, "mask": mask},
        ),
        "flux": ("qwen3_flux2_len{}", {"text_hidden_states": context, "text_attention_mask": mask}),
    }[producer]
    folder.mkdir(exist_ok=True)
    path = folder / f"{digest}.{label.format(LENGTH)}.pt"
    torch.save(payload | fields, path)
    return path, context
