"""A study's stages and what each is made from. Dagster's assets are built from this table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from radio_assets.evidence.names import KEY_FREE, ON_MARKED_TEXT, TESTS
from radio_assets.study.grid import Cell
from radio_assets.study.settings import Study
from radio_assets.study.sweeps import Point

CELL, WINDOW = ("delta", "h"), ("h",)


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    kind: str
    """Stages of one kind run the same code: the control takes the same path as a cell."""
    axes: tuple[str, ...]
    inputs: dict[str, str]
    """By role, the stage that supplies it."""
    description: str
    tests: tuple[str, ...] = ()
    used: Callable[[Study], object] = lambda study: True

    @property
    def is_control(self) -> bool:
        return self.name.startswith("control")

    def project(self, cell: Cell) -> Cell:
        """This stage's partition that serves `cell`."""
        return Cell(**{axis: getattr(cell, axis) for axis in self.axes})

    def label(self, cell: Cell, point: Point | None = None) -> str:
        return f"{self.name} ({point.key if point else cell})" if point or self.axes else self.name


_KEY_FREE = {
    "key": "watermark_key",
    "unmarked": "unmarked_answers",
    "teacher_on_unmarked": "teacher_on_unmarked",
}
_MARKED = {
    "key": "watermark_key",
    "marked": "trained_rows",
    "teacher_on_marked": "teacher_on_marked",
}


def _training(axes: tuple[str, ...], *names: str) -> tuple[Stage, ...]:
    """From mixed rows to a finished student. The control and the cells go the same way."""
    mixed, paraphrased, edited, quality, adapter, retrained = names
    whose = "one cell's watermarked answers" if axes else "answers without the watermark"
    return (
        Stage(
            paraphrased,
            "paraphrases",
            axes,
            {"dataset": mixed},
            "The training answers in another model's words.",
            used=lambda study: study.paraphraser.model,
        ),
        Stage(
            edited,
            "edits",
            axes,
            {"dataset": paraphrased},
            "The training answers with words replaced, deleted and inserted.",
            used=lambda study: study.data.edited,
        ),
        _quality(quality, axes, edited, "training answers"),
        Stage(adapter, "adapter", axes, {"dataset": edited}, f"A student fine-tuned on {whose}."),
        Stage(
            retrained,
            "adapter",
            axes,
            {"adapter": adapter, "dataset": "clean_dataset"},
            "The student after a second fine-tuning, on clean text.",
            used=lambda study: study.retraining.rows,
        ),
    )


def _quality(name: str, axes: tuple[str, ...], text: str, what: str) -> Stage:
    description = f"Perplexity under an unmarked judge, repetition and length of the {what}."
    return Stage(
        name, "quality", axes, {"text": text}, description, used=lambda study: study.judge.tokens
    )


_TABLE = (
    Stage(
        "watermark_key",
        "key",
        (),
        {},
        "The study's secret key, drawn once and never replaced. Only its id is shown.",
    ),
    Stage("alpaca_prompts", "prompts", (), {}, "The prompts that the teacher answers."),
    Stage("probe_prompts", "prompts", (), {}, "The prompts that are put to each student."),
    Stage(
        "control_dataset",
        "dataset",
        (),
        {"prompts": "alpaca_prompts"},
        "Answers without the watermark: the teacher's, or the dataset's own.",
    ),
    Stage(
        "clean_dataset",
        "dataset",
        (),
        {"prompts": "alpaca_prompts"},
        "Answers without the watermark, for a second fine-tuning.",
        used=lambda study: study.retraining.rows,
    ),
    Stage(
        "unmarked_answers",
        "dataset",
        (),
        {"prompts": "alpaca_prompts"},
        "The teacher's answers without the watermark, which the weights of tests may use.",
    ),
    Stage(
        "teacher_on_unmarked",
        "reading",
        (),
        {"text": "unmarked_answers"},
        "The teacher's probabilities on its own answers: which pairs a mark would sway.",
    ),
    Stage(
        "control_mixed",
        "mixture",
        (),
        {"unmarked": "control_dataset"},
        "The rows that the control trains on.",
        used=lambda study: study.data.rows,
    ),
    *_training(
        (),
        "control_mixed",
        "control_paraphrased",
        "control_edited",
        "control_dataset_quality",
        "control_adapter",
        "control_retrained",
    ),
    Stage(
        "control_completions",
        "completions",
        (),
        {"adapter": "control_retrained", "probes": "probe_prompts"},
        "The control's answers to the probes.",
    ),
    _quality("control_quality", (), "control_completions", "control's answers"),
    Stage(
        "control_expectations",
        "expectations",
        (),
        {"completions": "control_completions"},
        "What the unmarked teacher would have written at each position of the control's answers.",
    ),
    Stage(
        "control_on_unmarked",
        "reading",
        (),
        {"text": "unmarked_answers", "adapter": "control_retrained"},
        "The control's probabilities on unmarked text, for `open-contrast`.",
    ),
    Stage(
        "control_scores",
        "scores",
        WINDOW,
        {
            "completions": "control_completions",
            "expectations": "control_expectations",
            "suspect_on_unmarked": "control_on_unmarked",
            **_KEY_FREE,
        },
        "The key-free tests on the control, at one window size. They should find nothing.",
        KEY_FREE,
    ),
    Stage(
        "watermarked_datasets",
        "dataset",
        CELL,
        {"prompts": "alpaca_prompts", "key": "watermark_key"},
        "The teacher's answers, with the watermark at one strength δ and window size h.",
    ),
    Stage(
        "mixed_datasets",
        "mixture",
        CELL,
        {"marked": "watermarked_datasets", "unmarked": "control_dataset"},
        "The rows that a student trains on: marked ones, and the control's.",
        used=lambda study: study.data.rows or 0 < study.data.share < 1,
    ),
    Stage(
        "trained_rows",
        "mixture",
        CELL,
        {"marked": "watermarked_datasets"},
        "The marked rows that the student trained on, for an owner who knows which they are.",
        used=lambda study: study.data.read == "trained",
    ),
    *_training(
        CELL,
        "mixed_datasets",
        "paraphrased_datasets",
        "edited_datasets",
        "dataset_quality",
        "lora_adapters",
        "retrained_adapters",
    ),
    Stage(
        "completions",
        "completions",
        CELL,
        {"adapter": "retrained_adapters", "probes": "probe_prompts"},
        "The student's answers to the probes. No watermark is applied here.",
    ),
    _quality("student_quality", CELL, "completions", "student's answers"),
    Stage(
        "reference_expectations",
        "expectations",
        CELL,
        {"completions": "completions"},
        "What the unmarked teacher would have written at each position of the student's answers.",
    ),
    Stage(
        "teacher_on_marked",
        "reading",
        CELL,
        {"text": "trained_rows"},
        "The unmarked teacher's probabilities on the marked text, for `soft-reading`.",
    ),
    Stage(
        "student_on_marked",
        "reading",
        CELL,
        {"text": "trained_rows", "adapter": "retrained_adapters"},
        "The student's probabilities on the marked text, for `reading` and `soft-reading`.",
    ),
    Stage(
        "student_on_unmarked",
        "reading",
        CELL,
        {"text": "unmarked_answers", "adapter": "retrained_adapters"},
        "The student's probabilities on unmarked text, for `open-contrast`.",
    ),
    Stage(
        "detection_scores",
        "scores",
        CELL,
        {
            "completions": "completions",
            "expectations": "reference_expectations",
            "suspect_on_unmarked": "student_on_unmarked",
            "suspect_on_marked": "student_on_marked",
            **_KEY_FREE,
            **_MARKED,
        },
        "Every test on the student, as curves of log10 p.",
        TESTS,
    ),
    Stage(
        "control_on_marked",
        "reading",
        CELL,
        {"text": "trained_rows", "adapter": "control_retrained"},
        "The control's probabilities on one cell's marked text, which it never trained on.",
    ),
    Stage(
        "control_marked_scores",
        "scores",
        CELL,
        {"completions": "control_completions", "suspect_on_marked": "control_on_marked", **_MARKED},
        "The tests that use one cell's marked text, on the control. They should find nothing.",
        ON_MARKED_TEXT,
    ),
)
"""All the stages that a study can have, in an order in which they can run."""

MODEL_KINDS = (
    "dataset",
    "paraphrases",
    "adapter",
    "completions",
    "expectations",
    "reading",
    "quality",
)


def stages_of(study: Study) -> dict[str, Stage]:
    """Where a study does not use a stage, that stage's first input takes its place."""
    unused = {"marked": study.data.share == 0, "unmarked": study.data.share == 1}
    stages: dict[str, Stage] = {}
    stand_ins: dict[str, str] = {}
    for stage in _TABLE:
        inputs = {role: stand_ins.get(name, name) for role, name in stage.inputs.items()}
        if stage.name == "mixed_datasets":
            inputs = {role: name for role, name in inputs.items() if not unused[role]}
        if stage.name == "lora_adapters" and study.existing.adapter:
            inputs = {"key": "watermark_key"}
        if stage.used(study):
            own = study.detection.tests if "contrast" in stage.tests else ()
            stages[stage.name] = replace(stage, inputs=inputs, tests=stage.tests + own)
        else:
            stand_ins[stage.name] = next(iter(inputs.values()))
    return stages
