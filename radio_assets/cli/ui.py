"""`radio ui`."""

import os
import signal
import socket
import sys
from typing import Annotated

import typer

from radio_assets.errors import SettingError

_HOST = "127.0.0.1"
_WORKSPACE = """\
load_from:
  - python_module:
      module_name: radio_assets.definitions
      location_name: radio
"""


def ui(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY]...", help="Study files to show as well.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
) -> None:
    """Start Dagster's web server and daemon, over the same instance as `radio run`."""
    from radio_assets.defs.instance import dagster_home, open_instance
    from radio_assets.store.folder import DataFolder
    from radio_assets.workflows.studies import find_study, remember

    folder = DataFolder.default()
    for reference in studies or ():
        remember(*find_study(reference, folder), folder)
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise SettingError(f"Port {port} cannot be used. Choose another with --port.") from error
    open_instance(folder).dispose()
    home = dagster_home(folder)
    folder.write(home / "workspace.yaml", _WORKSPACE)

    print(f"Radio's UI is starting at http://{_HOST}:{port}. Ctrl-C stops it.", flush=True)
    os.environ.update(DAGSTER_HOME=str(home), RADIO_DATA_DIR=str(folder.root))
    os.chdir(home)
    # Started in the background, SIGINT is ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    options = ["--host", _HOST, "--port", str(port), "--log-level", "warning"]
    # Dagster's advice to use `dg dev` instead is not for Radio's users.
    python = [sys.executable, "-W", "ignore:Function `dev_command`"]
    os.execv(sys.executable, [*python, "-m", "dagster", "dev", *options])
