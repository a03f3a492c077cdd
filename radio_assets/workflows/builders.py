"""How each kind of artifact is made. A builder fills a folder and returns facts about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import transformers
from safetensors.numpy import save_file

from radio_assets.corpus.prompts import load_prompts
from radio_assets.errors import InputError
from radio_assets.evidence.count import count
from radio_assets.evidence.passages import head_of, tokenize
from radio_assets.models.generation import generate
from radio_assets.models.loading import context_limit
from radio_assets.models.reading import top_predictions
from radio_assets.models.settings import Sampling
from radio_assets.models.training import Example, train
from radio_assets.progress import Progress
from radio_assets.store.artifacts import Artifact
from radio_assets.store.keyring import StoredKey
from radio_assets.study.settings import Speaker
from radio_assets.watermark.scheme import Watermark
from radio_assets.workflows import specs
from radio_assets.workflows.material import passages_of
from radio_assets.workflows.scores import write_scores
from radio_assets.workflows.tables import EXPECTATIONS, LOSSES, ROWS, rows_of
from radio_assets.workflows.voice import voice_of

Facts = dict[str, Any]
_NO_BAR = {"disable": True}


@dataclass(frozen=True, slots=True)
class Work:
    folder: Path
    inputs: Mapping[str, Artifact]
    stored_key: StoredKey | None
    """Given only to the stages that name the key as an input, and to the key's own."""
    progress: Progress

    @property
    def key(self) -> StoredKey:
        assert self.stored_key is not None
        return self.stored_key


def build(spec: specs.Spec, work: Work) -> Facts:
    # transformers draws a bar for every load, which would fill the run log. Downloads keep theirs.
    transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | _NO_BAR))
    match spec:
        case specs.KeySpec():
            return work.key.public()
        case specs.PromptsSpec():
            return _prompts(spec, work)
        case specs.AnswersSpec():
            return _teacher_answers(spec, work)
        case specs.OriginalsSpec():
            return _original_answers(work)
        case specs.AdapterSpec():
            return _adapter(spec, work)
        case specs.CompletionsSpec():
            return _completions(spec, work)
        case specs.ExpectationsSpec():
            return _expectations(spec, work)
        case specs.ReadingSpec():
            return _reading(spec, work)
        case specs.ScoresSpec():
            return write_scores(spec, work.inputs, work.key.key.colouring(), work.folder)


def _prompts(spec: specs.PromptsSpec, work: Work) -> Facts:
    loaded = load_prompts(spec.source)
    rows = pl.DataFrame({"prompt": loaded.prompts, "original": loaded.originals})
    rows.write_parquet(work.folder / ROWS)
    return {
        "source": spec.source.name,
        "revision": spec.contents or loaded.revision,
        "rows": len(rows),
        "skipped_rows": loaded.skipped,
    }


def _teacher_answers(spec: specs.AnswersSpec, work: Work) -> Facts:
    watermark = None
    if spec.h is not None:
        watermark = Watermark(work.key.key.colouring(), spec.delta, spec.h)
    prompts = work.inputs["prompts"]
    rows, facts = _answer(spec.teacher, spec.generation, prompts, work, watermark=watermark)
    if watermark:
        # Only measured. Keeping or dropping answers by their score would bias the experiment.
        scheme, tokenizer = watermark.scheme, voice_of(spec.teacher).tokenizer
        mark = count(passages_of(rows, tokenizer, watermark.h, scheme.marks_tokens), scheme)
        mean = "green_share" if scheme.has_gamma else "mean_score"
        facts |= {mean: mark.score / max(mark.scored, 1), "mark_log10_p": mark.log10_p}
    return facts


def _original_answers(work: Work) -> Facts:
    prompts = rows_of(work.inputs["prompts"])
    rows = prompts.filter(pl.col("original") != "").select("prompt", text="original", finished=True)
    if rows.is_empty():
        raise InputError('control.answers is "original", but the prompts have no "output" column.')
    rows.write_parquet(work.folder / ROWS)
    return {"rows": len(rows), "skipped_rows": len(prompts) - len(rows)}


def _adapter(spec: specs.AdapterSpec, work: Work) -> Facts:
    rows, voice = rows_of(work.inputs["dataset"]), voice_of(spec.student)
    prompts = voice.encode(rows["prompt"].to_list())
    answers = tokenize(voice.tokenizer, rows["text"].to_list())
    # An answer that was cut off did not end there, and the student should not learn that it did.
    examples = [
        Example(prompt, [*answer, voice.end_token] if finished else answer)
        for prompt, answer, finished in zip(prompts, answers, rows["finished"], strict=True)
    ]
    checkpoint = spec.student.checkpoint
    training = train(checkpoint, examples, spec.training, work.folder, progress=work.progress)
    pl.DataFrame({"loss": training.losses}).write_parquet(work.folder / LOSSES)
    return {
        "steps": len(training.losses),
        "tokens": training.tokens,
        "loss_before": training.loss_before,
        "loss_after": training.loss_after,
        "truncated_rows": training.truncated,
    }


def _completions(spec: specs.CompletionsSpec, work: Work) -> Facts:
    options = {"adapter": work.inputs["adapter"].verified_folder(), "quantized": spec.quantized}
    return _answer(spec.student, spec.probing, work.inputs["probes"], work, **options)[1]


def _expectations(spec: specs.ExpectationsSpec, work: Work) -> Facts:
    rows = rows_of(work.inputs["completions"])
    return _read(spec.teacher, rows, _tokens(rows, spec.teacher), spec.top_k, work)


def _reading(spec: specs.ReadingSpec, work: Work) -> Facts:
    rows = rows_of(work.inputs["text"])
    # Predictions in another vocabulary have no colour.
    tokens = spec.tokens if voice_of(spec.reader).speaks_like(voice_of(spec.teacher)) else 0
    texts = head_of(_tokens(rows, spec.teacher), tokens)
    adapter = work.inputs["adapter"].verified_folder() if "adapter" in work.inputs else None
    options = {"adapter": adapter, "quantized": spec.quantized}
    return _read(spec.reader, rows.head(len(texts)), texts, spec.top_k, work, **options)


def _read(
    reader: Speaker,
    rows: pl.DataFrame,
    texts: list[list[int]],
    top_k: int,
    work: Work,
    **options: Any,
) -> Facts:
    """Store what a model expects at each token of the texts, each after its prompt."""
    voice = voice_of(reader)
    top_k = min(top_k, voice.tokenizer.vocab_size)
    tokens, probabilities = np.zeros((0, top_k), np.int32), np.zeros((0, top_k), np.float32)
    if texts:
        prompts = voice.encode(rows["prompt"].to_list())
        tokens, probabilities = top_predictions(
            reader.checkpoint, prompts, texts, top_k=top_k, progress=work.progress, **options
        )
    save_file({"tokens": tokens, "probabilities": probabilities}, work.folder / EXPECTATIONS)
    covered = float(probabilities.sum(dtype=np.float64)) / max(len(tokens), 1)
    return {"tokens": len(tokens), "probability_covered": covered}


def _tokens(rows: pl.DataFrame, teacher: Speaker) -> list[list[int]]:
    return tokenize(voice_of(teacher).tokenizer, rows["text"].to_list())


def _answer(
    speaker: Speaker, sampling: Sampling, asked: Artifact, work: Work, **options: Any
) -> tuple[pl.DataFrame, Facts]:
    """Put prompts to a model and store its answers."""
    voice, offered = voice_of(speaker), rows_of(asked)["prompt"].to_list()
    limit = context_limit(voice.config)
    encoded = zip(offered, voice.encode(offered), strict=True)
    prompts = {prompt: tokens for prompt, tokens in encoded if len(tokens) < limit}
    if not prompts:
        raise InputError(f"No prompt fits in the {limit} tokens of {speaker.model}'s context.")
    answers = generate(
        speaker.checkpoint,
        list(prompts.values()),
        sampling,
        stop_tokens=voice.stop_tokens,
        progress=work.progress,
        **options,
    )
    tokens = [answer.tokens for answer in answers]
    rows = pl.DataFrame(
        {
            "prompt": list(prompts),
            "seen": [voice.render(prompt) for prompt in prompts],
            "text": voice.decode(tokens),
            "finished": [answer.finished for answer in answers],
        }
    )
    rows.write_parquet(work.folder / ROWS)
    return rows, {
        "rows": len(rows),
        "skipped_rows": len(offered) - len(rows),
        "tokens": sum(map(len, tokens)),
        "finished_share": rows["finished"].mean(),
        "repeated_share": _repeated_share(tokens),
    }


def _repeated_share(answers: Sequence[Sequence[int]]) -> float:
    """The share of four-token runs that repeat an earlier one in the same answer."""
    total = distinct = 0
    for answer in answers:
        runs = list(zip(*(answer[start:] for start in range(4)), strict=False))
        total, distinct = total + len(runs), distinct + len(set(runs))
    return (total - distinct) / max(total, 1)
