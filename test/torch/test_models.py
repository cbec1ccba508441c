"""Real architectures, in strict mode, against eager PyTorch.

Each runs twice: small, with random weights, which needs no network; and pretrained, by name.
"""

from contextlib import nullcontext

import pytest
import timm
import torch
import transformers as hf
from support import no_recompiles, strictly

SMALL = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2}
T5 = {"d_ff": 64, "num_decoder_layers": 1, "decoder_start_token_id": 0}
WHISPER = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 36}

# The name, the class, and a small configuration.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", hf.AutoModel, hf.BertConfig(**SMALL)),
    "resnet18": ("timm/resnet18.a1_in1k", None, None),
    "distilgpt2": ("distilbert/distilgpt2", hf.AutoModelForCausalLM, hf.GPT2Config(**SMALL)),
    "vit": (
        "google/vit-base-patch16-224",
        hf.AutoModelForImageClassification,
        hf.ViTConfig(**SMALL),
    ),
    "t5": ("google-t5/t5-small", hf.AutoModelForSeq2SeqLM, hf.T5Config(**SMALL, **T5)),
    "whisper": ("openai/whisper-tiny", hf.AutoModelForSpeechSeq2Seq, hf.WhisperConfig(**WHISPER)),
}

# What runs without --all-models. Tracing the others takes PyTorch minutes.
USUAL = {"minilm": "pretrained", "resnet18": "pretrained", "distilgpt2": "random"}


def download(name):
    repository, kind, _ = MODELS[name]
    try:
        if kind is None:
            return timm.create_model(f"hf_hub:{repository}", pretrained=True)
        return kind.from_pretrained(repository)
    except OSError as error:
        pytest.skip(f"{repository} cannot be had from Hugging Face: {str(error)[:200]}")


@pytest.fixture(params=["random", "pretrained"])
def load(request, device):
    def load(name):
        _, kind, configuration = MODELS[name]
        if not (USUAL.get(name) == request.param or request.config.getoption("--all-models")):
            pytest.skip("it needs --all-models")
        if request.param == "pretrained":
            model = download(name)
        else:
            model = kind.from_config(configuration) if kind else timm.create_model("resnet18")
        return model.to(device).eval()

    return load


@torch.no_grad()
def compare(model, batches, device, freeze=False, **keywords):
    """The first batch pays for the second. The third has a size of 1, which PyTorch specialises
    anyway, so it tries the other settings."""
    compiled = strictly(model, dynamic=True, freeze=freeze)
    for i, batch in enumerate(batches):
        batch = {name: x.to(device) for name, x in batch.items()} | keywords
        if i == 2:
            torch.compiler.reset()
            compiled = strictly(model, freeze=not freeze)
        with no_recompiles() if i == 1 else nullcontext():
            ours = compiled(**batch)
        theirs = model(**batch)
        ours, theirs = (y if isinstance(y, torch.Tensor) else y[0] for y in (ours, theirs))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())


def tokens(batch, length):
    return torch.randint(10, 5000, (batch, length))


def padded_text(batch, length):
    lengths = torch.linspace(length, 2, batch)[:, None]
    return {
        "input_ids": tokens(batch, length),
        "attention_mask": (torch.arange(length) < lengths).long(),
    }


def test_minilm(load, device):
    texts = [padded_text(*shape) for shape in ((2, 9), (5, 70), (1, 16))]
    compare(load("minilm"), texts, device, freeze=True)


def test_resnet18(load, device):
    shapes = (2, 3, 224, 224), (4, 3, 160, 160), (1, 3, 224, 224)
    compare(load("resnet18"), [{"x": torch.randn(shape)} for shape in shapes], device, freeze=True)


def test_vit(load, device):
    compare(load("vit"), [{"pixel_values": torch.randn(n, 3, 224, 224)} for n in (2, 4, 1)], device)


# A forward pass of these two that makes a cache calls copy.deepcopy, which Dynamo cannot trace.
# `generate`, below, makes the cache itself.


def test_t5(load, device):
    batches = [
        padded_text(batch, length) | {"decoder_input_ids": tokens(batch, answer)}
        for batch, length, answer in ((2, 9, 4), (3, 40, 21), (1, 5, 7))
    ]
    compare(load("t5"), batches, device, use_cache=False)


def test_whisper(load, device):
    batches = [
        {"input_features": torch.randn(batch, 80, 3000), "decoder_input_ids": tokens(batch, length)}
        for batch, length in ((2, 4), (3, 11), (1, 6))
    ]
    compare(load("whisper"), batches, device, use_cache=False)


def compare_generation(model, prompts, device, **options):
    """Greedy, with the cache. The encoder, if there is one, is called apart from `forward`."""
    options |= {"min_new_tokens": 12, "max_new_tokens": 12, "do_sample": False}
    options |= {"use_cache": True, "output_logits": True, "return_dict_in_generate": True}

    def generate():
        return [model.generate(x.to(device), **options) for x in prompts]

    expected = generate()
    for part in [model, model.get_encoder()] if model.config.is_encoder_decoder else [model]:
        part.forward = strictly(part.forward, dynamic=True, freeze=True)
    for ours, theirs in zip(generate(), expected, strict=True):
        assert ours.sequences.tolist() == theirs.sequences.tolist()
        assert ours.past_key_values.get_seq_length() >= 12
        torch.testing.assert_close(ours.logits, theirs.logits, rtol=1e-4, atol=1e-4)


def test_distilgpt2_generates_the_same_tokens(load, device):
    compare_generation(load("distilgpt2"), [tokens(2, 5), tokens(3, 12)], device, pad_token_id=0)


def test_t5_generates_the_same_tokens(load, device):
    compare_generation(load("t5"), [tokens(2, 5), tokens(3, 17)], device)


def test_whisper_generates_the_same_tokens(load, device):
    model = load("whisper")
    task = {"language": "en"} if hasattr(model.generation_config, "lang_to_id") else {}
    compare_generation(model, [torch.randn(n, 80, 3000) for n in (2, 5)], device, **task)
