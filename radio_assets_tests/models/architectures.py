"""Random-weight models of many architectures, and what stock transformers makes of them."""

import random

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from radio_assets.watermark.scheme import GreenScheme

VOCABULARY = 150
CONTEXT = 160
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "initializer_range": 0.1,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
_LLAMA = {
    "intermediate_size": 128,
    "max_position_embeddings": CONTEXT,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
}
_SLIDING = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
_LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 8,
    "long_factor": [4.0] * 8,
}

PACKED = {
    "llama": ("llama", _LLAMA | {"num_attention_heads": 6, "hidden_size": 192}),
    "llama, small heads": ("llama", _LLAMA | {"head_dim": 16}),
    "llama, wide heads": ("llama", _LLAMA | {"head_dim": 128, "num_key_value_heads": 1}),
    "mistral": ("mistral", _LLAMA | {"sliding_window": 7}),
    "mistral, small heads": ("mistral", _LLAMA | {"sliding_window": 7, "head_dim": 16}),
    "qwen2": ("qwen2", _LLAMA | _SLIDING),
    "qwen3": ("qwen3", _LLAMA | _SLIDING),
    "olmo2": ("olmo2", _LLAMA),
    "phi3": ("phi3", _LLAMA | {"sliding_window": 7}),
    "gpt2": ("gpt2", {"hidden_size": 128, "n_head": 2, "n_positions": CONTEXT}),
    "gpt_neox": ("gpt_neox", {"num_attention_heads": 1, "intermediate_size": 96}),
}
GENERAL = {
    "soft-capping": ("gemma2", _LLAMA | {"sliding_window": 7, "final_logit_softcapping": 2.0}),
    "alibi": ("bloom", {"n_head": 4}),
    "recurrent": ("mamba", {"state_size": 4}),
    "learned positions": ("opt", {"num_attention_heads": 4, "ffn_dim": 64}),
    "long rope": (
        "phi3",
        _LLAMA
        | {"head_dim": 16, "original_max_position_embeddings": 60, "rope_parameters": _LONG_ROPE},
    ),
}


def build(name, dtype=torch.float32):
    kind, settings = (PACKED | GENERAL)[name]
    config = AutoConfig.for_model(kind, **(_SIZES | settings))
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager", dtype=dtype)
    model.eval().requires_grad_(False)
    # Biases start at zero and norms at one, where leaving them out would go unseen.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def random_prompts(lengths, prefix=(), seed=0):
    draw = random.Random(seed)
    return [[*prefix, *draw.choices(range(VOCABULARY), k=length)] for length in lengths]


@torch.inference_mode()
def stock_logits(model, context, text):
    """The logits for each token of `text`, from one plain pass over this sequence alone."""
    tokens = torch.tensor([[*context, *text]], device=model.device)
    return model(tokens, use_cache=False).logits[0, len(context) - 1 : -1].float().cpu()


class Spy(GreenScheme):
    """Stands in for a watermark, and keeps each row of logits under the window it came with."""

    h, delta, law, score = CONTEXT, None, None, None

    def __init__(self):
        self.seen, self.scheme = {}, self

    def boost(self, logits, windows, delta):
        for row, window in zip(logits.cpu(), windows.tolist(), strict=True):
            self.seen.setdefault(tuple(window), row.clone())

    def logits(self, prompt, answer):
        padded = [0] * self.h + prompt + answer
        starts = range(len(prompt), len(prompt) + len(answer))
        return torch.stack([self.seen[tuple(padded[at : at + self.h])] for at in starts])
