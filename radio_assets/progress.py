"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the units of work done so far and the units in all."""


def silent(done: int, total: int) -> None:
    """The progress callback for callers who do not watch."""
