"""The stock model's loss, which training is checked against."""

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def stock_loss(model, examples):
    """transformers' own loss, one example at a time, as a mean over answer tokens."""
    total, count = 0, 0
    for example in examples:
        tokens = torch.tensor([[*example.prompt, *example.answer]], device=model.device)
        labels = tokens.clone()
        labels[0, : max(1, len(example.prompt))] = -100
        answers = int((labels >= 0).sum())
        total += answers * model(input_ids=tokens, labels=labels, use_cache=False).loss
        count += answers
    return total / count
