"""Gather a study's results into its report."""

from pathlib import Path

from radio_assets.errors import ArtifactError
from radio_assets.report.figures import Series
from radio_assets.report.page import Finding, Report, Sample, render
from radio_assets.workflows.checks import failed_checks
from radio_assets.workflows.plan import Plan, Step
from radio_assets.workflows.results import Result, report_path, results_of
from radio_assets.workflows.tables import public_curves, rows_of

_SAMPLES = 2


def series_of(step: Step) -> list[Series]:
    delta, h = 0 if step.stage.is_control else step.cell.delta, step.cell.h
    return [
        Series(test, delta, h or 0, curve["tokens"].to_list(), curve["log10_p"].to_list())
        for test, curve in (public_curves(step.artifact) if step.artifact else {}).items()
    ]


def write_report(plan: Plan) -> Path:
    results = results_of(plan)
    if not results or not plan.key:
        raise ArtifactError(f"The study {plan.study.name} has no current results. Run it first.")
    failures = failed_checks(plan)
    scoring = [step for step in plan.steps() if step.stage.kind == "scores"]
    report = Report(
        study=plan.study,
        teacher=plan.teacher,
        student=plan.student,
        key=plan.key.public(),
        findings=[_finding(result) for result in results],
        series=[line for step in scoring for line in series_of(step)],
        warnings=[str(failure) for failure in failures],
        trusted=not any(failure.check.voids_verdicts for failure in failures),
        unfinished=[str(step) for step in scoring if not step.artifact],
    )
    plan.folder.private("reports")
    path = report_path(plan)
    plan.folder.write(path, render(report))
    return path


def _finding(result: Result) -> Finding:
    completions = result.step.inputs["completions"]
    dataset = completions.inputs["adapter"].inputs["dataset"]
    assert completions.artifact and dataset.artifact
    samples = [
        Sample(author, prompt, text)
        for author, artifact in (("Training", dataset.artifact), ("Student", completions.artifact))
        for prompt, text in rows_of(artifact).head(_SAMPLES).select("prompt", "text").iter_rows()
    ]
    return Finding(
        delta=result.delta,
        h=result.h,
        training_rows=dataset.artifact.facts["rows"],
        green_share=dataset.artifact.facts.get("green_share"),
        tokens=result.scores.facts["tokens"],
        tests=result.tests,
        verdict=result.verdict,
        samples=samples,
    )
