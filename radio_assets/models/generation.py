"""Answer prompts with a local model, with or without a watermark."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import PreTrainedModel

from radio_assets.errors import ModelError
from radio_assets.models.continuous import Request, answer_continuously
from radio_assets.models.loading import check_tokens, context_limit, not_numbers
from radio_assets.models.logit_kernels import UNUSABLE
from radio_assets.models.merging import load_merged
from radio_assets.models.padded import answer_in_padded_batches
from radio_assets.models.runner import Runner, can_pack
from radio_assets.models.sampler import Sampler
from radio_assets.models.settings import Checkpoint, Sampling
from radio_assets.progress import Progress, silent
from radio_assets.watermark.scheme import Watermark


@dataclass(frozen=True, slots=True)
class Answer:
    tokens: list[int]
    """Without the stop token."""
    finished: bool
    """Whether it ended on a stop token, and not at a limit."""


class Writer:
    """A model that is loaded once and answers many times. It takes the model over."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._runner = Runner(model) if can_pack(model) else None

    @torch.inference_mode()
    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        sampling: Sampling,
        *,
        stop_tokens: Collection[int],
        watermark: Watermark | None = None,
        progress: Progress = silent,
    ) -> list[Answer]:
        requests = [self._request(index, prompt, sampling) for index, prompt in enumerate(prompts)]
        if not requests:
            return []
        sampler = Sampler(sampling, stop_tokens, watermark)
        answers: dict[int, Answer] = {}
        reported = -1

        def report(underway: float = 0) -> None:
            nonlocal reported
            if (done := len(answers) + int(underway)) > reported:
                progress(reported := done, len(requests))

        report()
        if self._runner:
            results = answer_continuously(self._runner, requests, sampler, report)
        else:
            results = answer_in_padded_batches(self._model, requests, sampler)
        for request, tokens in results:
            if tokens[-1] == UNUSABLE:
                raise not_numbers(self._model)
            finished = tokens[-1] in stop_tokens
            answers[request.index] = Answer(tokens[:-1] if finished else tokens, finished)
            report()
        return [answers[index] for index in range(len(requests))]

    def _request(self, index: int, prompt: Sequence[int], sampling: Sampling) -> Request:
        limit = context_limit(self._model.config)
        if not len(prompt):
            raise ModelError(f"Prompt {index + 1} has no tokens. Remove it, or give it a template.")
        if len(prompt) >= limit:
            raise ModelError(
                f"Prompt {index + 1} has {len(prompt)} tokens, which leaves no room for an answer "
                f"in the model's context of {limit}. Shorten or remove it."
            )
        tokens = [int(token) for token in prompt]
        check_tokens(self._model, tokens)
        return Request(index, tokens, min(sampling.max_new_tokens, limit - len(prompt)))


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
    """Each prompt's answer, in order. Its randomness depends on the seed and that prompt alone."""
    return Writer(load_merged(checkpoint, adapter, quantized)).generate(
        prompts, sampling, stop_tokens=stop_tokens, watermark=watermark, progress=progress
    )
