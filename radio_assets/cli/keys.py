"""`radio key`."""

import getpass
import re
import sys
from typing import Annotated

import typer

from radio_assets.cli.terminal import print_table, warn
from radio_assets.errors import require

app = typer.Typer(help="Make, import and list keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]
SchemeName = Annotated[str, typer.Option("--scheme", help="greenlist or three-bricks.")]
Gamma = Annotated[float, typer.Option(help="The share of tokens that are green.")]
Window = Annotated[
    int | None, typer.Option("--h", help="The window size that text is marked with.")
]
Tokenizer = Annotated[str | None, typer.Option(help="The marking model's hub name or folder.")]
VocabSize = Annotated[
    int | None, typer.Option(help="The model's number of logits; by default from its config.")
]


@app.command("new", help="Draw a new secret key.")
@app.command("import", help="Store a key you already use. Its secret is read from standard input.")
def add(
    context: typer.Context,
    name: Name,
    scheme: SchemeName = "greenlist",
    gamma: Gamma = 0.25,
    h: Window = None,
    tokenizer: Tokenizer = None,
    vocab_size: VocabSize = None,
) -> None:
    from radio_assets.store.folder import DataFolder
    from radio_assets.store.keyring import KeyRing
    from radio_assets.watermark.key import scheme_class
    from radio_assets.workflows.keys import add_key

    folder = DataFolder.default()
    secret = _read_secret() if context.info_name == "import" else None
    stored = add_key(
        folder,
        name,
        scheme=scheme,
        gamma=gamma,
        h=h,
        tokenizer=tokenizer,
        vocab_size=vocab_size,
        secret=secret,
    )
    print(f'Key "{name}" has the id {stored.key.key_id}, which is safe to publish.')
    print(f"Its secret is in {KeyRing(folder).path(name)}. Back that file up, and keep it private.")
    if weakness := scheme_class(scheme).weakness:
        warn(f"A {scheme} key is weaker than a greenlist key: {weakness}.")


@app.command("list")
def list_keys() -> None:
    """List the keys, without their secrets."""
    from radio_assets.store.folder import DataFolder
    from radio_assets.store.keyring import KeyRing

    ring = KeyRing(DataFolder.default())
    keys = [ring.load(name).public() for name in ring.names()]
    columns = ("name", "scheme", "gamma", "h", "tokenizer", "key_id")
    if keys:
        print_table(columns, ([key[column] for column in columns] for key in keys))
    else:
        print("There are no keys yet. `radio key new NAME` draws one, and so does running a study.")


def _read_secret() -> int:
    """Never an argument: command lines end up in shell history and process lists."""
    text = getpass.getpass("Secret: ") if sys.stdin.isatty() else sys.stdin.read(1000)
    text = text.removeprefix("\ufeff").strip()
    require(
        re.fullmatch(r"[0-9]{1,100}", text) is not None,
        "The secret on standard input must be one decimal integer.",
    )
    return int(text)
