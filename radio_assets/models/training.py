"""Fine-tune a student with LoRA or QLoRA, and save it as a stock peft adapter."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import PreTrainedModel

from radio_assets.errors import ModelError
from radio_assets.models.adapters import Adapters
from radio_assets.models.heap import retained_heap
from radio_assets.models.loading import check_tokens, context_limit, import_bitsandbytes, load_model
from radio_assets.models.micro_batches import fit_to_memory, split
from radio_assets.models.objective import Example, choose_objective
from radio_assets.models.settings import Checkpoint, Recipe
from radio_assets.progress import Progress, silent

__all__ = ["Example", "Training", "train"]

_SAMPLE = 8
# Reading a loss makes the host wait for a GPU, so there it is read only this often.
_STEPS_PER_READ = {"cpu": 1, "cuda": 16}


@dataclass(frozen=True, slots=True)
class Training:
    losses: list[float]
    """For each step, the mean over its answer tokens."""
    tokens: int
    """Prompt and answer tokens processed, in all epochs."""
    loss_before: float
    """The base model's, on one fixed sample of the examples."""
    loss_after: float
    """On the same sample, with the adapter as read back from its file."""
    truncated: int
    """Examples that were cut to fit, or dropped for having no answer token left."""


class Student:
    """A frozen model with adapters, ready for examples of up to `longest` tokens."""

    def __init__(self, model: PreTrainedModel, recipe: Recipe, longest: int) -> None:
        self.adapters = Adapters(model.eval(), recipe)
        self.objective = choose_objective(model, longest)
        self.budget = fit_to_memory(self.objective, self.adapters, longest)
        self.scaler = torch.amp.GradScaler(
            model.device.type, 2**12, enabled=model.dtype == torch.float16
        )

    def loss(self, batch: Sequence[Example], *, learn: bool = False) -> torch.Tensor:
        """The mean over answer tokens. With `learn`, its gradient is added to the adapters'."""
        targets, shares = sum(len(example.targets) for example in batch), []
        for part in split(batch, self.objective, self.budget):
            with torch.set_grad_enabled(learn):
                share = self.objective.loss(part) / targets
            if learn:
                self.scaler.scale(share).backward()
            shares.append(share.detach())
        return torch.stack(shares).sum()


@retained_heap()
def train(
    checkpoint: Checkpoint,
    examples: Sequence[Example],
    recipe: Recipe,
    folder: Path,
    *,
    progress: Progress = silent,
) -> Training:
    """Write `adapter_config.json` and `adapter_model.safetensors` into the existing `folder`."""
    model = load_model(checkpoint, quantized=recipe.method == "qlora")
    limit = min(recipe.max_length, context_limit(model.config))
    usable, truncated = _cut(examples, limit)
    check_tokens(model, [token for each in usable for token in (*each.prompt, *each.answer)])
    lengths = [len(example.prompt) + len(example.answer) for example in usable]

    draw = random.Random(recipe.seed)
    sample = draw.sample(usable, min(_SAMPLE, len(usable)))
    epochs = [draw.sample(usable, len(usable)) for _ in range(recipe.epochs)]
    starts = range(0, len(usable), recipe.batch_size)
    batches = [order[start : start + recipe.batch_size] for order in epochs for start in starts]

    try:
        student = Student(model, recipe, max(lengths))
        before = _finite(student.loss(sample).item(), "before training")
        losses = _descend(student, batches, recipe, progress)
        student.adapters.save(folder, checkpoint)
        student.adapters.load(folder)
        after = _finite(student.loss(sample).item(), "after training")
    except torch.OutOfMemoryError as error:
        raise ModelError(
            f'Too little memory to train {checkpoint.name}. Lower max_length, or use "qlora".'
        ) from error
    return Training(losses, recipe.epochs * sum(lengths), before, after, truncated)


def _cut(examples: Sequence[Example], limit: int) -> tuple[list[Example], int]:
    """The examples that have something to learn within the limit, and how many lost tokens."""
    cut = [
        Example(each.prompt, each.answer[: max(0, limit - len(each.prompt))]) for each in examples
    ]
    usable = [example for example in cut if len(example.targets)]
    if not usable:
        raise ModelError(
            f"None of the {len(examples)} examples has an answer within its first {limit} tokens. "
            "Give examples with answers, or raise max_length."
        )
    whole = sum(
        len(new.targets) > 0 and len(new.answer) == len(old.answer)
        for old, new in zip(examples, cut, strict=True)
    )
    return usable, len(examples) - whole


def _descend(
    student: Student, batches: Sequence[Sequence[Example]], recipe: Recipe, progress: Progress
) -> list[float]:
    flat, scaler = student.adapters.flat, student.scaler
    optimizer = _optimizer(flat, recipe)
    losses: list[float] = []
    unread = []
    progress(0, len(batches))
    for step, batch in enumerate(batches, 1):
        if recipe.schedule == "linear":
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * (1 - (step - 1) / len(batches))
        unread.append(student.loss(batch, learn=True))
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(flat, recipe.max_grad_norm)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad(set_to_none=False)
        if len(unread) == _STEPS_PER_READ[flat.device.type] or step == len(batches):
            for loss in torch.stack(unread).tolist():
                losses.append(_finite(loss, f"at step {len(losses) + 1}"))
            unread.clear()
        progress(step, len(batches))
    return losses


def _optimizer(flat: torch.Tensor, recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimizer == "paged_adamw" and flat.is_cuda:
        paged = import_bitsandbytes().optim.PagedAdamW32bit
        return paged([flat], recipe.learning_rate, weight_decay=0.0)
    return torch.optim.AdamW([flat], recipe.learning_rate, weight_decay=0.0, fused=True)


def _finite(loss: float, when: str) -> float:
    if not math.isfinite(loss):
        raise ModelError(
            f'The loss is {loss} {when}. Lower learning_rate, or set precision = "float32".'
        )
    return loss
