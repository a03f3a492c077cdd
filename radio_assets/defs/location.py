"""All studies and audits as one set of definitions."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from radio_assets.defs.assets import study_assets
from radio_assets.defs.audits import audit, audit_job
from radio_assets.defs.instance import fail_killed_runs
from radio_assets.defs.jobs import study_jobs
from radio_assets.defs.resources import Store, Watcher
from radio_assets.errors import SettingError
from radio_assets.store.folder import DataFolder
from radio_assets.study.files import load_study
from radio_assets.study.settings import Study
from radio_assets.workflows.studies import study_files


@dg.sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=60)
def killed_runs(context: dg.SensorEvaluationContext, store: Store) -> None:
    """Marks runs whose process died as failed, so that the queue moves on."""
    fail_killed_runs(context.instance, store.folder)


def definitions_for(
    studies: Sequence[Study], folder: DataFolder, watcher: Watcher
) -> dg.Definitions:
    return dg.Definitions(
        assets=[audit, *(asset for study in studies for asset in study_assets(study))],
        jobs=[audit_job, *(job for study in studies for job in study_jobs(study))],
        sensors=[killed_runs],
        resources={"store": Store(root=str(folder.root)), "watcher": watcher},
        # Steps hand over files, and a process for each would only import torch again.
        executor=dg.in_process_executor,
    )


def all_definitions(folder: DataFolder) -> dg.Definitions:
    """A study file with a mistake is shown with its error, and does not hide the others."""
    studies: dict[str, Study] = {}
    broken: dict[Path, str] = {}
    for path in study_files(folder):
        try:
            study = load_study(path)
            if studies.setdefault(study.name, study) is not study:
                raise SettingError(f'{path.name}: another study is named "{study.name}".')
        except SettingError as error:
            broken[path] = str(error)
    notices = [
        dg.AssetSpec(
            ["Invalid", f"study_{number}"],
            description=f"{path.name} cannot be loaded.",
            metadata={"file": dg.MetadataValue.path(path), "error": error},
            group_name="Invalid",
        )
        for number, (path, error) in enumerate(broken.items(), 1)
    ]
    return dg.Definitions.merge(
        definitions_for(list(studies.values()), folder, Watcher()), dg.Definitions(assets=notices)
    )
