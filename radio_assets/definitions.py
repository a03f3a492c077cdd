"""The Dagster code location."""

import dagster as dg

from radio_assets.defs.location import all_definitions
from radio_assets.store.folder import DataFolder


@dg.definitions
def defs() -> dg.Definitions:
    return all_definitions(DataFolder.default())
