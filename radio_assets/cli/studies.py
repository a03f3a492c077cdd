"""`radio run`, `status` and `report`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from radio_assets.cli.terminal import print_table, warn
from radio_assets.errors import SettingError

if TYPE_CHECKING:
    from pathlib import Path

    from radio_assets.study.settings import Cell, Grid
    from radio_assets.workflows.plan import Plan

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="demo, small, paper, or a TOML file.")
]


def run(
    study: StudyArgument,
    cell: Annotated[
        list[str] | None,
        typer.Option(metavar="DELTA,H", help="Only this cell and its control; may be repeated."),
    ] = None,
) -> None:
    """Materialise what is missing or stale, and print the results."""
    from radio_assets.store.database import open_results
    from radio_assets.workflows.materialise import record
    from radio_assets.workflows.plan import Plan
    from radio_assets.workflows.results import report_is_current, report_path
    from radio_assets.workflows.studies import remember

    plan, path = plan_of(study)
    cells = [parse_cell(each, plan.study.grid) for each in cell or ()]
    pending = [step for step in plan.steps(cells) if not step.recorded]
    remember(plan.study, path, plan.folder)
    record(plan.study, plan.folder)
    if pending or not report_is_current(plan):
        from radio_assets.cli.watcher import TerminalWatcher
        from radio_assets.defs.launch import launch

        watcher = TerminalWatcher()
        try:
            launch(plan, pending, watcher, watcher.on_cell)
        except KeyboardInterrupt:
            warn("Stopped. Finished steps are kept: give the same command to go on.")
            raise typer.Exit(130) from None
    else:
        warn("Everything is up to date.")
    with open_results(plan.folder) as database:
        if database.unavailable:
            warn(f"{database.unavailable}; it will catch up later. `radio sql` is current.")

    plan = Plan(plan.study, plan.folder)
    _print_results(plan)
    print(f"Report: {report_path(plan)}")
    if not _checks_hold(plan):
        raise typer.Exit(1)


def status(study: StudyArgument) -> None:
    """Show each cell: done, stale (and why) or missing."""
    from radio_assets.study.settings import Cell

    plan, _ = plan_of(study)
    grid = plan.study.grid
    places = [(f"control, h {h}", "control_scores", Cell(h=h)) for h in grid.h]
    places += [(str(cell), "detection_scores", cell) for cell in grid.cells]
    rows = []
    for label, asset, cell in places:
        step = plan.step(asset, cell)
        if step.artifact and asset == "detection_scores":
            step = plan.step("control_marked_scores", cell)
        detail = step.why_stale or (f"next: {step.first_undone}" if step.first_undone else "")
        rows.append((label, step.state, detail))
    print_table(("cell", "state", "why"), rows)
    _checks_hold(plan)


def report(study: StudyArgument) -> None:
    """Write the study's HTML report and print its path."""
    from radio_assets.workflows.reporting import write_report

    print(write_report(plan_of(study)[0]))


def plan_of(reference: str) -> tuple[Plan, Path]:
    from radio_assets.store.folder import DataFolder
    from radio_assets.workflows.plan import Plan
    from radio_assets.workflows.studies import find_study

    folder = DataFolder.default()
    study, path = find_study(reference, folder)
    return Plan(study, folder), path


def parse_cell(text: str, grid: Grid) -> Cell:
    try:
        numbers = tuple(map(float, text.replace("|", ",").split(",")))
    except ValueError:
        numbers = ()
    for cell in grid.cells:
        if tuple(filter(None, (cell.delta, cell.h))) == numbers:
            return cell
    cells = " ".join(cell.partition_key.replace("|", ",") for cell in grid.cells)
    raise SettingError(f"--cell {text} is not in the study's grid, which has: {cells}")


def _print_results(plan: Plan) -> None:
    from radio_assets.evidence.names import TESTS
    from radio_assets.workflows.results import results_of

    results, decision = results_of(plan), plan.study.detection
    tests = [test for test in TESTS if any(test in each.tests for each in results)]
    rows = [
        (
            "control" if each.delta == 0 else "marked",
            each.delta,
            each.h,
            each.scores.facts["tokens"],
            *(round(each.tests[t].log10_p, 1) if t in each.tests else None for t in tests),
            f"{p.effect:z.3f} ({p.effect_low:z.3f} to {p.effect_high:z.3f})" if p else None,
            each.verdict,
        )
        for each in results
        for p in [each.primary]
    ]
    print_table(("student", "δ", "h", "tokens", *tests, "effect (95%)", "verdict"), rows)
    cells = len(plan.study.grid.cells)
    holm = f", after Holm's correction for {cells} cells" if cells > 1 else ""
    print(
        f"\nTests show log10 p. The effect and the verdict are by {decision.primary}, "
        f"at p < {decision.alpha:g}{holm}."
    )


def _checks_hold(plan: Plan) -> bool:
    """Print every failed check, and say whether the verdicts still stand."""
    from radio_assets.workflows.checks import failed_checks

    failures = failed_checks(plan)
    for failure in failures:
        warn(str(failure))
    return not any(failure.check.voids_verdicts for failure in failures)
