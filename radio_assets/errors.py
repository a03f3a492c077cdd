"""Failures that a user can mend. Each message names the cause and the way out, in one line."""


class RadioError(Exception):
    """Shown to the user as it is, without a traceback."""


class SettingError(RadioError, ValueError):
    """A setting is misspelt or impossible."""


class InputError(RadioError):
    """A file or dataset cannot be read as it was meant."""


class ModelError(RadioError):
    """A model cannot be loaded, run or trained."""


class KeyRingError(RadioError):
    """A key is missing, damaged, or not the one that the work needs."""


class ArtifactError(RadioError):
    """A stored artifact is missing, stale or damaged."""


class DiskError(RadioError):
    """There is no room to write."""


class EndpointError(RadioError):
    """A model behind an API cannot be asked."""


class BundleError(RadioError):
    """An evidence bundle does not verify."""


class QueryError(RadioError):
    """The database refused a query."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise SettingError(message)
