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
from radio_assets.store.keyring import KeyRing, StoredKey
from radio_assets.store.ledger import Entry, Ledger
from radio_assets.study.settings import Cell, Study
from radio_assets.study.sweeps import Point
from radio_assets.workflows.keys import add_key
from radio_assets.workflows.plan import Plan, Step
from radio_assets.workflows.work import Work


def materialise(
    study: Study,
    folder: DataFolder,
    asset: str,
    cell: Cell,
    point: Point | None = None,
    *,
    progress: Progress = silent,
    dagster_run: str | None = None,
) -> tuple[Artifact, bool]:
    """The artifact, and whether it had to be made. Its inputs must be done."""
    if asset == "watermark_key":
        _draw_key_if_missing(study, folder, point)
    plan = Plan(study, folder).at(point)
    plan.check_decision()
    step = plan.step(asset, cell)
    artifact = step.artifact or _make(plan, step, progress, dagster_run)
    record(study, folder, step)
    return artifact, step.artifact is None


def record(study: Study, folder: DataFolder, *new: Step) -> None:
    """Update the study's record, so that the database shows only what fits its settings now."""
    ledger = Ledger(folder)
    with folder.lock(f"study-{study.name}"):
        old, plan = ledger.read(study.name), Plan(study, folder)
        plan.check_decision()
        entries = {each.place: each for each in old.entries}
        near: list[Step] = []
        for step in new:
            at = plan.at(step.point)
            if artifact := at.step(step.stage.name, step.cell).artifact:
                asset, delta, h, point = step.place
                entries[step.place] = Entry(asset, delta, h, artifact.folder.name, True, point)
            near += [*plan.steps([_whole(step, study)]), *(at.steps() if step.point else ())]

        def fits(step: Step) -> bool:
            return bool(step.artifact and step.artifact.folder.name == entries[step.place].address)

        # Looking at every cell after every step would take time in the square of their number.
        near = [step for step in near if step.place in entries]
        points = old.points | {s.point.key: s.point.columns() for s in new if s.point}
        if not new or any(entries[step.place].current != fits(step) for step in near):
            current = {s.place for s in plan.with_sweeps() if s.place in entries and fits(s)}
            entries = {at: replace(each, current=at in current) for at, each in entries.items()}
            points = {point.key: point.columns() for point in plan.points}
        updated = replace(
            old,
            primary_test=study.detection.primary,
            alpha=study.detection.alpha,
            cells=len(study.grid.cells),
            entries=list(entries.values()),
            points=points,
        )
        if updated != old:
            ledger.write(updated)


def _whole(step: Step, study: Study) -> Cell:
    """A cell that the step serves."""
    return next(cell for cell in study.grid.cells if step.stage.project(cell) == step.cell)


def _draw_key_if_missing(study: Study, folder: DataFolder, point: Point | None) -> None:
    with folder.lock(f"key-{study.key_name}"):
        plan = Plan(study, folder)
        own = plan.key or add_key(
            folder,
            study.key_name,
            scheme=study.key.scheme,
            gamma=study.key.gamma,
            for_study=True,
            tokenizer=plan.teacher.model,
            revision=plan.teacher.revision,
        )
        if point and plan.at(point).key is None:
            name, key = point.study.key_name, own.key.redrawn()
            KeyRing(folder).add(StoredKey(name, key, own.tokenizer, own.tokenizer_revision))


def _make(plan: Plan, step: Step, progress: Progress, dagster_run: str | None) -> Artifact:
    order, spec = step.order, step.spec
    if order is None or spec is None:
        waiting = [f"{each} is {each.state}" for each in step.inputs.values() if not each.artifact]
        raise ArtifactError(f"{step} cannot run: {'; '.join(waiting)}. Materialise that first.")

    # These load torch, which a study that is already done never needs.
    from radio_assets.workflows.builders import build
    from radio_assets.workflows.preflight import preflight

    # The first steps are quick, so a mistake anywhere in the study is found before any long one.
    everywhere = step.stage.kind in ("key", "prompts") or step.stage.name == "control_dataset"
    for each in (plan, *map(plan.at, plan.points if everywhere and not plan.point else ())):
        preflight(each)
    key = plan.key if "key" in (step.stage.kind, *step.inputs) else None
    return Artifacts(plan.folder).make(
        order,
        lambda draft, resume: build(spec, Work(draft, resume, order.inputs, key, progress)),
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
