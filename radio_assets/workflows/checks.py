"""Whether an artifact is what the experiment assumes it to be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from radio_assets.workflows.plan import Plan, Step

TESTS = ("contrast", "count")
_MARK_LOG10_P = -3
# Both tests at four window sizes cross this by chance in under one study in 100,000.
_CONTROL_LOG10_P = -6


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    description: str
    judge: Callable[[dict[str, Any]], tuple[bool, str]]
    """From an artifact's facts: whether it passes, and the finding in words."""
    voids_verdicts: bool = False


def _carries_mark(facts: dict[str, Any]) -> tuple[bool, str]:
    share, log10_p = facts["green_share"], facts["mark_log10_p"]
    return log10_p < _MARK_LOG10_P, f"{share:.0%} of its pairs are green (log10 p {log10_p:.1f})"


def _learned(facts: dict[str, Any]) -> tuple[bool, str]:
    before, after = facts["loss_before"], facts["loss_after"]
    return after < before, f"its loss went from {before:.3f} to {after:.3f}"


def _shows_no_mark(facts: dict[str, Any]) -> tuple[bool, str]:
    lowest = min(facts[f"{test}_log10_p"] for test in TESTS)
    return lowest > _CONTROL_LOG10_P, f"its lowest log10 p is {lowest:.1f}"


_LEARNED = Check("learned_something", "The saved adapter lowers the loss on its data.", _learned)
CHECKS = {
    "watermarked_datasets": Check(
        "carries_its_mark", f"`count` finds the mark at log10 p < {_MARK_LOG10_P}.", _carries_mark
    ),
    "lora_adapters": _LEARNED,
    "control_adapter": _LEARNED,
    "control_scores": Check(
        "shows_no_mark",
        f"Neither test reaches log10 p = {_CONTROL_LOG10_P} on the control.",
        _shows_no_mark,
        voids_verdicts=True,
    ),
}


@dataclass(frozen=True, slots=True)
class Failure:
    step: Step
    check: Check
    finding: str

    def __str__(self) -> str:
        text = f"{self.step} failed the check {self.check.name}: {self.finding}."
        return (
            f"{text} Do not rely on this study's verdicts." if self.check.voids_verdicts else text
        )


def failed_checks(plan: Plan) -> list[Failure]:
    """Judged afresh, because Dagster forgets a failed check by the next run."""
    failures = []
    for step in plan.steps():
        if step.artifact and (check := CHECKS.get(step.stage.name)):
            passed, finding = check.judge(step.artifact.facts)
            if not passed:
                failures.append(Failure(step, check, finding))
    return failures
