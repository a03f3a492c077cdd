"""Bring one place of a study up to date."""

import subprocess
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from radio_assets.errors import ArtifactError
from radio_assets.progress import Progress, silent
from radio_assets.store.artifacts import Artifact, Artifacts
from radio_assets.store.folder import DataFolder
from radio_assets.store.ledger import Entry, Ledger
from radio_assets.study.settings import Cell, Study
from radio_assets.workflows.keys import add_key
from radio_assets.workflows.plan import Plan, Step


def materialise(
    study: Study,
    folder: DataFolder,
    asset: str,
    cell: Cell,
    *,
    progress: Progress = silent,
    dagster_run: str | None = None,
) -> tuple[Artifact, bool]:
    """The artifact, and whether it had to be made. Its inputs must be done."""
    if asset == "watermark_key":
        _draw_key_if_missing(study, folder)
    plan = Plan(study, folder)
    plan.check_decision()
    step = plan.step(asset, cell)
    artifact = step.artifact or _make(plan, step, progress, dagster_run)
    record(study, folder, Entry(asset, cell.delta, cell.h, artifact.folder.name, current=True))
    return artifact, step.artifact is None


def record(study: Study, folder: DataFolder, *new: Entry) -> None:
    """Update the study's record, so that the database shows only what fits its settings now."""
    ledger = Ledger(folder)
    with folder.lock(f"study-{study.name}"):
        old = ledger.read(study.name)
        entries = {(each.asset, each.delta, each.h): each for each in (*old.entries, *new)}
        plan = Plan(study, folder)
        plan.check_decision()
        done = {
            (step.stage.name, step.cell.delta, step.cell.h, step.artifact.folder.name)
            for step in plan.steps()
            if step.artifact
        }
        updated = replace(
            old,
            primary_test=study.detection.primary,
            alpha=study.detection.alpha,
            cells=len(study.grid.cells),
            entries=[
                replace(entry, current=(*place, entry.address) in done)
                for place, entry in entries.items()
            ],
        )
        if updated != old:
            ledger.write(updated)


def _draw_key_if_missing(study: Study, folder: DataFolder) -> None:
    with folder.lock(f"key-{study.key_name}"):
        plan = Plan(study, folder)
        if plan.key is None:
            add_key(
                folder,
                study.key_name,
                scheme=study.key.scheme,
                gamma=study.key.gamma,
                for_study=True,
                tokenizer=plan.teacher.model,
                revision=plan.teacher.revision,
            )


def _make(plan: Plan, step: Step, progress: Progress, dagster_run: str | None) -> Artifact:
    order, spec = step.order, step.spec
    if order is None or spec is None:
        waiting = [f"{each} is {each.state}" for each in step.inputs.values() if not each.artifact]
        raise ArtifactError(f"{step} cannot run: {'; '.join(waiting)}. Materialise that first.")

    # These load torch, which a study that is already done never needs.
    from radio_assets.workflows.builders import Work, build
    from radio_assets.workflows.preflight import preflight

    preflight(plan)
    key = plan.key if "key" in (step.stage.kind, *step.inputs) else None
    return Artifacts(plan.folder).make(
        order,
        lambda draft: build(spec, Work(draft, order.inputs, key, progress)),
        code_version(),
        dagster_run,
    )


@cache
def code_version() -> str:
    """The release and, in a checkout, the commit."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return version("radio-assets")
    command = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip()
    return f"{version('radio-assets')}+{commit}"
