"""Answer prompts with a local model, with or without a watermark."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import GenerationConfig, LogitsProcessorList

from radio_assets.models.loading import load_model
from radio_assets.models.settings import Checkpoint, Sampling
from radio_assets.progress import Progress, silent
from radio_assets.watermark.scheme import Watermark


@dataclass(frozen=True, slots=True)
class Answer:
    tokens: list[int]
    """Without the stop token."""
    finished: bool
    """Whether it ended on a stop token, and not at a limit."""


def generate(
    checkpoint: Checkpoint,
    prompts: Sequence[Sequence[int]],
    sampling: Sampling,
    *,
    stop_tokens: Collection[int],
    watermark: Watermark | None = None,
    adapter: Path | None = None,
    quantized: bool = False,
    progress: Progress = silent,
) -> list[Answer]:
    model = load_model(checkpoint, quantized=quantized)
    if adapter:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, adapter)
    model.generation_config = GenerationConfig()

    def mark(tokens, logits):
        if watermark:
            watermark.apply(logits, tokens[:, -watermark.h :].contiguous())
        return logits

    torch.manual_seed(sampling.seed)
    answers = []
    for start in range(0, len(prompts), 64):
        batch = prompts[start : start + 64]
        width = max(map(len, batch))
        rows = model.generate(
            input_ids=torch.tensor([[0] * (width - len(p)) + list(p) for p in batch]),
            attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in batch]),
            do_sample=True,
            top_k=0,
            top_p=sampling.top_p,
            temperature=sampling.temperature,
            max_new_tokens=sampling.max_new_tokens,
            eos_token_id=list(stop_tokens) or None,
            pad_token_id=0,
            logits_processor=LogitsProcessorList([mark]),
        )
        for row in rows[:, width:].tolist():
            end = next((i for i, token in enumerate(row) if token in stop_tokens), len(row))
            answers.append(Answer(row[:end], end < len(row)))
        progress(len(answers), len(prompts))
    return answers
