"""A study's stages and what each is made from. Dagster's assets are built from this table."""

from dataclasses import dataclass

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

    def project(self, cell: Cell) -> Cell:
        """This stage's partition that serves `cell`."""
        return Cell(**{axis: getattr(cell, axis) for axis in self.axes})

    def label(self, cell: Cell) -> str:
        return f"{self.name} ({cell})" if self.axes else self.name


def _scoring_inputs(completions: str, expectations: str) -> dict[str, str]:
    return {
        "key": "watermark_key",
        "completions": completions,
        "expectations": expectations,
        "unmarked": "unmarked_answers",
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
        "The teacher's unmarked answers. They tell `contrast` which windows are common.",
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
        "control_scores",
        "scores",
        WINDOW,
        _scoring_inputs("control_completions", "control_expectations"),
        "Both tests on the control's answers, at one window size. They should find nothing.",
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
        "detection_scores",
        "scores",
        CELL,
        _scoring_inputs("completions", "reference_expectations"),
        "The `count` and `contrast` tests on the student's answers, as curves of log10 p.",
    ),
)
STAGES = {stage.name: stage for stage in _TABLE}
"""In an order in which they can run."""

MODEL_KINDS = ("dataset", "adapter", "completions", "expectations")
