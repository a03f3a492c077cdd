"""Whether an artifact is what the experiment assumes it to be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from radio_assets.evidence.names import TESTS
from radio_assets.workflows.plan import Plan, Step

_MARK_LOG10_P = -3
# The 60 tests of a 4 × 4 grid's control cross this by chance in under one study in 10,000.
_CONTROL_LOG10_P = -6


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    description: str
    judge: Callable[[dict[str, Any]], tuple[bool, str]]
    """From an artifact's facts: whether it passes, and the finding in words."""
    voids_verdicts: bool = False


def _carries_mark(facts: dict[str, Any]) -> tuple[bool, str]:
    log10_p = facts["mark_log10_p"]
    return log10_p < _MARK_LOG10_P, f"`count` gives log10 p = {log10_p:.1f}"


def _learned(facts: dict[str, Any]) -> tuple[bool, str]:
    before, after = facts["loss_before"], facts["loss_after"]
    return after < before, f"its loss went from {before:.3f} to {after:.3f}"


def _shows_no_mark(facts: dict[str, Any]) -> tuple[bool, str]:
    lowest, test = min((facts.get(f"{test}_log10_p", 0), test) for test in TESTS)
    return lowest > _CONTROL_LOG10_P, f"its lowest log10 p is {lowest:.1f}, by {test}"


def _decoys_are_sound(facts: dict[str, Any]) -> tuple[bool, str]:
    tried = {t: facts[f"{t}_details"]["decoys"] for t in TESTS if f"{t}_details" in facts}
    findings = [
        f"{test}: {each['alarms']} of {each['keys']} at p ≤ 0.05, "
        f"lowest log10 p {each['lowest_log10_p']:.1f}"
        for test, each in tried.items()
    ]
    return all(each["sound"] for each in tried.values()), "; ".join(findings)


_LEARNED = Check("learned_something", "The saved adapter lowers the loss on its data.", _learned)
_NO_MARK = Check(
    "shows_no_mark",
    f"No test reaches log10 p = {_CONTROL_LOG10_P} on the control.",
    _shows_no_mark,
    voids_verdicts=True,
)
_DECOYS = Check(
    "decoys_are_sound",
    "Under decoy keys, small p-values are as rare as they claim to be.",
    _decoys_are_sound,
    voids_verdicts=True,
)
_MARKED = Check(
    "carries_its_mark", f"`count` finds the mark at log10 p < {_MARK_LOG10_P}.", _carries_mark
)
CHECKS = {
    "watermarked_datasets": [_MARKED],
    "lora_adapters": [_LEARNED],
    "control_adapter": [_LEARNED],
    "detection_scores": [_DECOYS],
    "control_scores": [_NO_MARK, _DECOYS],
    "control_marked_scores": [_NO_MARK, _DECOYS],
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
        if step.artifact:
            for check in CHECKS.get(step.stage.name, ()):
                passed, finding = check.judge(step.artifact.facts)
                if not passed:
                    failures.append(Failure(step, check, finding))
    return failures
