"""Run a study's missing steps in this process, with no daemon."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import dagster as dg

from radio_assets.defs.assets import identifier
from radio_assets.defs.instance import open_instance
from radio_assets.defs.jobs import JOBS, RESULTS, job_of
from radio_assets.defs.location import definitions_for
from radio_assets.defs.resources import Watcher
from radio_assets.errors import RadioError
from radio_assets.study.settings import Cell
from radio_assets.workflows.plan import Plan, Step

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(
    plan: Plan,
    steps: Sequence[Step],
    watcher: Watcher,
    on_cell: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """One run for each job and partition, then the results."""
    study = plan.study
    runs: dict[tuple[str, Cell], list[str]] = defaultdict(list)
    for step in sorted(steps, key=lambda step: JOBS.index(job_of(step.stage))):
        runs[job_of(step.stage), step.cell].append(step.stage.name)
    runs["results", Cell()] = list(RESULTS)
    cells = [cell for job, cell in runs if job == "cells"]

    repository = definitions_for([study], plan.folder, watcher).get_repository_def()
    with open_instance(plan.folder) as instance:
        for (job, cell), names in runs.items():
            if job == "cells":
                on_cell(cells.index(cell), len(cells))
            try:
                repository.get_job(identifier(study.name, job)).execute_in_process(
                    QUIET,
                    instance,
                    partition_key=cell.partition_key or None,
                    asset_selection=[dg.AssetKey([study.name, name]) for name in names],
                )
            except dg.Failure as failure:
                raise RadioError(failure.description) from failure
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
