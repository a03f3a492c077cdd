"""Run a study's stages without Dagster."""

from radio_assets.store.artifacts import Artifact
from radio_assets.store.folder import DataFolder
from radio_assets.study.settings import Cell, Study
from radio_assets.workflows.graph import STAGES
from radio_assets.workflows.materialise import materialise
from radio_assets.workflows.plan import Plan


def bring_up(study: Study, folder: DataFolder, asset: str, cell: Cell) -> Artifact:
    """The asset's artifact, made with all that it needs unless it exists."""
    if artifact := Plan(study, folder).step(asset, cell).artifact:
        return artifact
    for name in STAGES[asset].inputs.values():
        bring_up(study, folder, name, cell)
    return materialise(study, folder, asset, STAGES[asset].project(cell))[0]
