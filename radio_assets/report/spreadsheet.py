"""CSV in which text stays text."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, TextIO

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    lines = (map(_as_text, row) for row in chain([columns], rows))
    csv.writer(file, lineterminator="\n").writerows(lines)


def _as_text(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, also after white space."""
    if not isinstance(value, str):
        return value
    # It takes a lone carriage return for the end of a row, and only a line feed gets quoted.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    runs = value.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if runs else text
