"""A study's jobs. A run has one partition, so stages are grouped by their axes."""

from typing import Any

import dagster as dg

from radio_assets.defs.assets import identifier
from radio_assets.study.settings import Study
from radio_assets.workflows.graph import CELL, STAGES, WINDOW, Stage

RESULTS = ("detections", "report")
_DESCRIPTIONS = {
    "inputs": "First: the key, the prompts and the probes.",
    "control": "Second: the teacher's unmarked answers, and the control student.",
    "control_windows": "Third: test the control, for each h.",
    "cells": "Fourth: mark, train, probe and test, for each δ and h.",
    "results": "Last: load DuckDB and write the report.",
}
JOBS = tuple(_DESCRIPTIONS)


def job_of(stage: Stage) -> str:
    by_axes: dict[tuple[str, ...], str] = {CELL: "cells", WINDOW: "control_windows"}
    return by_axes.get(stage.axes, "control" if stage.inputs else "inputs")


def study_jobs(study: Study) -> list[Any]:
    members = {job: [name for name in STAGES if job_of(STAGES[name]) == job] for job in JOBS}
    members["results"] = list(RESULTS)
    return [
        dg.define_asset_job(
            identifier(study.name, job),
            [dg.AssetKey([study.name, name]) for name in names],
            description=_DESCRIPTIONS[job],
        )
        for job, names in members.items()
    ]
