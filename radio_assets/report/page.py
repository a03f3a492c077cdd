"""The report: one HTML file that needs nothing else, and holds no secret."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from radio_assets.evidence.decisions import LOOKS
from radio_assets.report.figures import Series, data_uri, detection_figure, heat_map, student_label
from radio_assets.report.templates import fill
from radio_assets.store.verdicts import SMALL_EFFECT, Verdict
from radio_assets.study.settings import Speaker, Study


@dataclass(frozen=True, slots=True)
class Sample:
    author: str
    prompt: str
    text: str


@dataclass(frozen=True, slots=True)
class Finding:
    delta: float | None
    h: int
    training_rows: int
    green_share: float | None
    tokens: int
    tests: Mapping[str, Verdict]
    verdict: str
    samples: list[Sample]


@dataclass(frozen=True, slots=True)
class Report:
    study: Study
    teacher: Speaker
    student: Speaker
    key: dict[str, Any]
    findings: list[Finding]
    series: list[Series]
    warnings: list[str]
    trusted: bool
    """False when a control was flagged, or decoy keys scored too well."""
    unfinished: list[str]


def render(report: Report) -> str:
    decision = report.study.detection
    tested = [each for each in report.findings if decision.primary in each.tests]
    primary = {(each.delta, each.h): each.tests[decision.primary].log10_p for each in tested}
    return fill(
        "report.html",
        student=student_label,
        report=report,
        study=report.study,
        marked=[each for each in tested if each.delta != 0],
        controls=[each for each in tested if each.delta == 0],
        tested=tested,
        looks=LOOKS,
        small_effect=SMALL_EFFECT,
        figure=data_uri(detection_figure(report.series, decision.alpha)),
        heat_map=data_uri(heat_map(primary, decision.alpha)) if primary else None,
    )
