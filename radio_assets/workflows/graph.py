"""A study's stages and what each is made from. Dagster's assets are built from this table."""

from dataclasses import dataclass

from radio_assets.evidence.names import KEY_FREE, ON_MARKED_TEXT, TESTS, Test
from radio_assets.study.settings import Cell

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
    tests: tuple[Test, ...] = ()

    @property
    def is_control(self) -> bool:
        return self.name.startswith("control")

    def project(self, cell: Cell) -> Cell:
        """This stage's partition that serves `cell`."""
        return Cell(**{axis: getattr(cell, axis) for axis in self.axes})

    def label(self, cell: Cell) -> str:
        return f"{self.name} ({cell})" if self.axes else self.name


_KEY_FREE = {
    "key": "watermark_key",
    "unmarked": "unmarked_answers",
    "teacher_on_unmarked": "teacher_on_unmarked",
}
_MARKED = {
    "key": "watermark_key",
    "marked": "watermarked_datasets",
    "teacher_on_marked": "teacher_on_marked",
}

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
        "control_adapter",
        "adapter",
        (),
        {"dataset": "control_dataset"},
        "A student fine-tuned like the others, on answers without the watermark.",
    ),
    Stage(
        "control_completions",
        "completions",
        (),
        {"adapter": "control_adapter", "probes": "probe_prompts"},
        "The control's answers to the probes.",
    ),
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
        {"text": "unmarked_answers", "adapter": "control_adapter"},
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
        "lora_adapters",
        "adapter",
        CELL,
        {"dataset": "watermarked_datasets"},
        "A student fine-tuned on one cell's watermarked answers.",
    ),
    Stage(
        "completions",
        "completions",
        CELL,
        {"adapter": "lora_adapters", "probes": "probe_prompts"},
        "The student's answers to the probes. No watermark is applied here.",
    ),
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
        {"text": "watermarked_datasets"},
        "The unmarked teacher's probabilities on the marked text, for `soft-reading`.",
    ),
    Stage(
        "student_on_marked",
        "reading",
        CELL,
        {"text": "watermarked_datasets", "adapter": "lora_adapters"},
        "The student's probabilities on the marked text, for `reading` and `soft-reading`.",
    ),
    Stage(
        "student_on_unmarked",
        "reading",
        CELL,
        {"text": "unmarked_answers", "adapter": "lora_adapters"},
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
        {"text": "watermarked_datasets", "adapter": "control_adapter"},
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
STAGES = {stage.name: stage for stage in _TABLE}
"""In an order in which they can run."""

MODEL_KINDS = ("dataset", "adapter", "completions", "expectations", "reading")
