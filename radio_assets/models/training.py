"""Fine-tune a student with LoRA or QLoRA, and save it as a stock peft adapter."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence

from radio_assets.errors import ModelError
from radio_assets.models.loading import import_bitsandbytes, load_model
from radio_assets.models.settings import Checkpoint, Recipe
from radio_assets.progress import Progress, silent


@dataclass(frozen=True, slots=True)
class Example:
    prompt: Sequence[int]
    answer: Sequence[int]


@dataclass(frozen=True, slots=True)
class Training:
    losses: list[float]
    tokens: int
    loss_before: float
    loss_after: float
    truncated: int


def train(
    checkpoint: Checkpoint,
    examples: Sequence[Example],
    recipe: Recipe,
    folder: Path,
    *,
    progress: Progress = silent,
) -> Training:
    options: dict[str, Any] = {"quantized": True} if recipe.method == "qlora" else {}
    base = load_model(checkpoint, **options)
    limit = min(recipe.max_length, getattr(base.config, "max_position_embeddings", math.inf))
    truncated = sum(len(e.prompt) + len(e.answer) > limit or not e.answer for e in examples)
    kept = [
        Example(e.prompt, e.answer[: int(limit) - len(e.prompt)])
        for e in examples
        if e.answer and len(e.prompt) < limit
    ]
    if not kept:
        raise ModelError("No example has an answer token to learn from. Raise max_length.")
    import_bitsandbytes()
    torch.manual_seed(recipe.seed)
    config = LoraConfig(
        r=recipe.rank, lora_alpha=recipe.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    model = get_peft_model(base, config).eval()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, recipe.learning_rate, weight_decay=0, fused=True)

    def loss_of(batch: Sequence[Example]) -> torch.Tensor:
        tokens = [torch.tensor([*e.prompt, *e.answer]) for e in batch]
        labels = [torch.tensor([*[-100] * len(e.prompt), *e.answer]) for e in batch]
        return model(
            input_ids=pad_sequence(tokens, True).to(base.device),
            labels=pad_sequence(labels, True, -100).to(base.device),
            use_cache=False,
        ).loss

    draw = random.Random(recipe.seed)
    sample = draw.sample(kept, min(8, len(kept)))
    with torch.no_grad():
        before = loss_of(sample).item()
    batches = []
    for _ in range(recipe.epochs):
        order = draw.sample(kept, len(kept))
        batches += [
            order[i : i + recipe.batch_size] for i in range(0, len(kept), recipe.batch_size)
        ]
    losses = []
    for step, batch in enumerate(batches):
        if recipe.schedule == "linear":
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * (1 - step / len(batches))
        loss = loss_of(batch)
        loss.backward()
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise ModelError(f"The loss is not finite at step {step + 1}. Lower learning_rate.")
        torch.nn.utils.clip_grad_norm_(weights, recipe.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()
        progress(step + 1, len(batches))

    model.peft_config["default"].save_pretrained(str(folder))
    save_file(get_peft_model_state_dict(model), folder / "adapter_model.safetensors")
    set_peft_model_state_dict(model, load_file(folder / "adapter_model.safetensors"))
    with torch.no_grad():
        after = loss_of(sample).item()
    tokens = recipe.epochs * sum(len(e.prompt) + len(e.answer) for e in kept)
    return Training(losses, tokens, before, after, truncated)
