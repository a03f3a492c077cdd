"""The one Dagster instance that `radio run` and `radio ui` share."""

from pathlib import Path

import dagster as dg
from filelock import Timeout

from radio_assets.defs.resources import run_lock
from radio_assets.store.folder import DataFolder

# To capture output, Dagster takes over the standard streams, and no progress bar could show.
_KEEP_THE_TERMINAL = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def dagster_home(folder: DataFolder) -> Path:
    home = folder.private("dagster")
    if not (home / "dagster.yaml").exists():
        folder.write(home / "dagster.yaml", Path(__file__).with_name("dagster.yaml").read_text())
    return home


def open_instance(folder: DataFolder) -> dg.DagsterInstance:
    # Two processes that create Dagster's SQLite tables at once can trip over each other.
    with folder.lock("dagster"):
        instance = dg.DagsterInstance.local_temp(str(dagster_home(folder)), _KEEP_THE_TERMINAL)
        fail_killed_runs(instance, folder)
    return instance


def fail_killed_runs(instance: dg.DagsterInstance, folder: DataFolder) -> None:
    """Dagster takes a killed run for a running one, and would keep the model pool for it."""
    statuses = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        # A run takes its lock before its first step starts.
        started = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.STEP_START)
        try:
            with folder.lock(run_lock(run.run_id)).acquire(blocking=False):
                latest = instance.get_run_by_id(run.run_id)
                if started.records and latest and not latest.is_finished:
                    instance.report_run_failed(latest, "The run's process was killed.")
        except Timeout:
            continue
