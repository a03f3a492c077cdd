"""A study's grid as Dagster partitions."""

import dagster as dg

from radio_assets.study.settings import Cell, Grid, spell


def partitions_for(axes: tuple[str, ...], grid: Grid) -> dg.PartitionsDefinition | None:
    dimensions: dict[str, dg.PartitionsDefinition] = {
        axis: dg.StaticPartitionsDefinition([spell(value) for value in getattr(grid, axis)])
        for axis in axes
    }
    if len(dimensions) > 1:
        return dg.MultiPartitionsDefinition(dimensions)
    return next(iter(dimensions.values()), None)


def cell_of(context: dg.AssetExecutionContext, axes: tuple[str, ...]) -> Cell:
    if not axes:
        return Cell()
    # Dagster joins a key's dimensions sorted by name, which is the order of the axes.
    values = dict(zip(axes, context.partition_key.split("|"), strict=True))
    return Cell(float(values["delta"]) if "delta" in values else None, int(values["h"]))
