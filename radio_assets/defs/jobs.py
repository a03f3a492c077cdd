"""A study's jobs. A run has one partition, so stages are grouped by their axes."""

from typing import Any

import dagster as dg

from radio_assets.defs.assets import identifier
from radio_assets.defs.sweeps import SWEEP_ASSETS
from radio_assets.study.settings import Study
from radio_assets.workflows.graph import CELL, WINDOW, Stage, stages_of

RESULTS = ("detections", "report")
_DESCRIPTIONS = {
    "inputs": "First: the key, the prompts and the probes.",
    "control": "Second: the teacher's unmarked answers, and the control student.",
    "control_windows": "Third: test the control, for each h.",
    "cells": "Fourth: mark, train, probe and test, for each δ and h.",
    "sweeps": "Fifth: each point of the study's sweeps.",
    "results": "Last: load DuckDB and write the report.",
}
JOBS = tuple(_DESCRIPTIONS)


def job_of(stage: Stage) -> str:
    by_axes: dict[tuple[str, ...], str] = {CELL: "cells", WINDOW: "control_windows"}
    return by_axes.get(stage.axes, "control" if stage.inputs else "inputs")


def study_jobs(study: Study) -> list[Any]:
    stages = stages_of(study).values()
    members = {job: [stage.name for stage in stages if job_of(stage) == job] for job in JOBS}
    members["sweeps"] = list(SWEEP_ASSETS) if study.sweeps else []
    members["results"] = list(RESULTS)
    return [
        dg.define_asset_job(
            identifier(study.name, job),
            [dg.AssetKey([study.name, name]) for name in names],
            description=_DESCRIPTIONS[job],
        )
        for job, names in members.items()
        if names
    ]
