"""The entry point."""

import sys

import typer

from radio_assets.cli import audit, detect, keys, mark, sql, studies, ui
from radio_assets.cli.terminal import prepare_terminal, warn
from radio_assets.errors import RadioError

app = typer.Typer(
    help="Was that model trained on my model's output?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A pretty traceback can show local variables, and one of them may be a secret.
    pretty_exceptions_enable=False,
)
for command in (
    studies.run,
    ui.ui,
    studies.status,
    sql.sql,
    studies.report,
    studies.export,
    studies.fetch,
    ui.coordinator,
    ui.worker,
    mark.mark,
    detect.detect,
    audit.audit,
    audit.bundle,
    audit.verify,
):
    app.command()(command)
app.add_typer(keys.app, name="key")


def _dispatch() -> None:
    try:
        app()
    except Exception:
        from radio_assets.store.folder import DataFolder

        with DataFolder.default().naming_a_full_disk():
            raise


def main() -> None:
    prepare_terminal()
    try:
        _dispatch()
    except (RadioError, OSError) as error:
        warn(str(error))
        sys.exit(1)
