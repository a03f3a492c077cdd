"""Progress bars for `radio run`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import dagster as dg
from rich import progress as bars
from rich.console import Console

from radio_assets.defs.resources import Watcher
from radio_assets.progress import Progress


class TerminalWatcher(Watcher):
    """A bar on a terminal; in a log file, the run log's lines."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._bar_shown = False
        self._cells_started = 0.0

    @contextmanager
    def watch(self, context: dg.AssetExecutionContext, label: str) -> Iterator[Progress]:
        columns = (*bars.Progress.get_default_columns(), "left")
        self._bar_shown = self._console.is_terminal
        bar = bars.Progress(
            *columns,
            console=self._console,
            transient=True,
            disable=not self._bar_shown,
            refresh_per_second=2,
            speed_estimate_period=600,
        )
        task = bar.add_task(label, total=None)
        with bar, super().watch(context, label) as log:

            def progress(done: int, total: int) -> None:
                bar.update(task, completed=done, total=total)
                log(done, total)

            yield progress
        self._bar_shown = False

    def say(self, context: dg.AssetExecutionContext, message: str) -> None:
        super().say(context, message)
        if not self._bar_shown:
            self._console.print(message)

    def on_cell(self, done: int, total: int) -> None:
        if not done:
            self._cells_started = time.monotonic()
            return
        left = round((time.monotonic() - self._cells_started) * (total - done) / done)
        self._console.print(f"{done} of {total} cells done, about {timedelta(seconds=left)} left")
