"""`radio detect`."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from radio_assets.cli.terminal import inert, print_table, progress_bar
from radio_assets.errors import require

_ALPHA = 1e-6
# Anyone can try every secret below this, so such a mark could be anyone's.
_GUESSABLE = 2**32


def detect(
    file: Annotated[Path, typer.Argument(help="JSON, JSON Lines, CSV, Parquet or text.")],
    key: Annotated[str, typer.Option(metavar="NAME")],
    text_column: Annotated[str | None, typer.Option(help="The column to test.")] = None,
    prompt_column: Annotated[str | None, typer.Option(help="What the model was shown.")] = None,
    no_prompt: Annotated[
        bool, typer.Option("--no-prompt", help="Also score what was copied from prompts.")
    ] = False,
    h: Annotated[int | None, typer.Option("--h", help="Window size; by default the key's.")] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="Where the key's tokenizer is, if it has moved.")
    ] = None,
    per_text: Annotated[bool, typer.Option("--per-text", help="Also test each text.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Test a file of texts for a key's mark."""
    from radio_assets.corpus.texts import TextFile
    from radio_assets.store.folder import DataFolder
    from radio_assets.store.keyring import KeyRing
    from radio_assets.workflows.detect import detect_file, window_for

    require(not (no_prompt and prompt_column), "Choose one of --prompt-column and --no-prompt.")
    folder = DataFolder.default()
    stored = KeyRing(folder).load(key)
    h = window_for(stored, h, folder)
    bar = progress_bar()
    task = bar.add_task("Testing", total=None)
    texts = TextFile(
        file,
        text_column,
        prompt_column,
        use_prompt=not no_prompt,
        progress=lambda done, total: bar.update(task, completed=done, total=total),
    )
    with bar:
        found = detect_file(texts, stored, h, tokenizer=tokenizer, per_text=per_text)

    result = {
        "key_id": stored.key.key_id,
        "scheme": stored.key.scheme,
        "h": h,
        "test": "count",
        "text_column": texts.text_column,
        "prompt_columns": texts.prompt_columns,
        "texts": found.texts,
        "empty_rows": texts.empty_rows,
        **asdict(found.overall),
        "alpha": _ALPHA,
        "detected": found.overall.log10_p < math.log10(_ALPHA),
    }
    rows = [{"row": row, **asdict(each)} for row, each in found.per_text.items()]
    if as_json:
        print(json.dumps(result | ({"per_text": rows} if per_text else {})))
        return
    if rows:
        print_table(list(rows[0]), ([round(value, 3) for value in row.values()] for row in rows))
        print()
    _print_summary(result, stored.key.gamma)
    if result["detected"] and stored.key.secret < _GUESSABLE:
        print("This key can be guessed, so the mark does not say whose it is.")


def _print_summary(result: dict[str, Any], gamma: float) -> None:
    prompts = " and ".join(f'"{column}"' for column in result["prompt_columns"])
    copies = f"skipping copies from {prompts}" if prompts else "with no prompt column"
    empty = f" Empty rows left out: {result['empty_rows']:,}." if result["empty_rows"] else ""
    print(inert(f'Read {result["texts"]:,} texts from "{result["text_column"]}", {copies}.{empty}'))
    print(
        f"{result['score']:,} of {result['scored']:,} pairs are green at h = {result['h']}; "
        f"chance gives {gamma * result['scored']:,.0f}. log10 p = {result['log10_p']:z.2f}"
    )
    if result["detected"]:
        print(f"These texts carry the key's mark (p < {_ALPHA:g}).")
        if not prompts:
            print("A model that repeats a marked prompt carries it too: give prompts if you can.")
    else:
        print(f"No evidence of the key's mark in {result['tokens']:,} tokens.")
