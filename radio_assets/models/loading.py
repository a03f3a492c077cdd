"""Load transformers' own definition of a model, on the best device and precision at hand."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from radio_assets.errors import ModelError
from radio_assets.models.settings import Checkpoint, Precision


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def choose_dtype(precision: Precision) -> torch.dtype:
    if precision != "auto":
        return getattr(torch, precision)
    if best_device().type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    # Without these instructions bf16 is emulated, and slower than float32.
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native else torch.float32


def load_model(checkpoint: Checkpoint, **options: Any) -> PreTrainedModel:
    try:
        return AutoModelForCausalLM.from_pretrained(
            checkpoint.name,
            revision=checkpoint.revision,
            dtype=choose_dtype(checkpoint.precision),
            device_map=best_device(),
            trust_remote_code=False,
            **options,
        )
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"Cannot load the model {checkpoint.name}: {cause}") from error
