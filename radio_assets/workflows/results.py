"""A study's p-values and verdicts."""

import math
from dataclasses import dataclass
from pathlib import Path

from radio_assets.store.artifacts import Artifact
from radio_assets.store.ledger import Ledger
from radio_assets.workflows.checks import TESTS
from radio_assets.workflows.plan import Plan, Step


@dataclass(frozen=True, slots=True)
class Result:
    step: Step
    scores: Artifact
    delta: float
    """0 for the control."""
    h: int
    tokens: int
    log10_p: dict[str, float]
    detected: bool
    """By the primary test, at the end of its curve."""

    @property
    def verdict(self) -> str:
        return "detected" if self.detected else "no evidence"


def results_of(plan: Plan) -> list[Result]:
    """The cells that are done under the study's present settings, each h with its control."""
    decision, results = plan.study.detection, []
    for step in plan.steps():
        if step.stage.kind == "scores" and step.artifact and step.cell.h:
            facts = step.artifact.facts
            log10_p = {test: facts[f"{test}_log10_p"] for test in TESTS}
            detected = log10_p[decision.primary] < math.log10(decision.alpha)
            delta, h = step.cell.delta or 0, step.cell.h
            results.append(
                Result(step, step.artifact, delta, h, facts["tokens"], log10_p, detected)
            )
    return sorted(results, key=lambda result: (result.h, result.delta))


def report_path(plan: Plan) -> Path:
    return plan.folder.root / "reports" / f"{plan.study.name}.html"


def report_is_current(plan: Plan) -> bool:
    report, record = report_path(plan), Ledger(plan.folder).path(plan.study.name)
    return report.exists() and report.stat().st_mtime_ns > record.stat().st_mtime_ns
