"""What a model expects at each position of a text that it reads."""

from collections.abc import Sequence

import numpy as np
import torch

from radio_assets.models.loading import context_limit, load_model
from radio_assets.models.settings import Checkpoint
from radio_assets.progress import Progress, silent


@torch.inference_mode()
def top_predictions(
    checkpoint: Checkpoint,
    contexts: Sequence[Sequence[int]],
    texts: Sequence[Sequence[int]],
    *,
    top_k: int = 32,
    progress: Progress = silent,
) -> tuple[np.ndarray, np.ndarray]:
    model = load_model(checkpoint)
    tokens = np.zeros((sum(map(len, texts)), top_k), np.int32)
    probabilities = np.zeros(tokens.shape, np.float32)
    at = 0
    for done, (context, text) in enumerate(zip(contexts, texts, strict=True), 1):
        if len(text):
            read = torch.tensor([[*context, *text[:-1]][: context_limit(model)]])
            top = model(read).logits[0, len(context) - 1 :].float().softmax(-1).topk(top_k)
            rows = slice(at, at + len(top.values))
            tokens[rows], probabilities[rows] = top.indices.numpy(), top.values.numpy()
        at += len(text)
        progress(done, len(texts))
    return tokens, probabilities
