"""Rows of a file, streamed through one library reader per format."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from radio_assets.errors import InputError
from radio_assets.progress import Progress, silent

Row = dict[str, Any]
"""Values by normalised column name."""

MAX_TEXT_CHARACTERS = 5_000_000
MAX_LINE_CHARACTERS = 64_000_000
MAX_JSON_BYTES = 2**30
PLAIN_COLUMN, CHAT_COLUMN = "text", "messages"
PLAIN_FORMATS = ("txt", "text", "md")
FORMATS = ("json", "jsonl", "ndjson", "csv", "tsv", "parquet", *PLAIN_FORMATS)
_HEADER_WITHIN_ROWS = 20
_ROWS_AT_ONCE = 1024
_SEPARATORS = ",;\t|"


class _Whole(str):
    """An integer in JSON."""


# Numbers keep their spelling: a column of texts is never an inferred type.
_JSON = json.JSONDecoder(parse_int=_Whole, parse_float=str)


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix.removeprefix(".")


def normalise(column: str) -> str:
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def checked_text(value: Any, place: str) -> str:
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{place} holds a {type(value).__name__}, not text.")
    if len(text := str(value)) > MAX_TEXT_CHARACTERS:
        limit = f"{MAX_TEXT_CHARACTERS:,} characters"
        raise InputError(f"{place} is over the limit of {limit}; split it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{place} holds half of a surrogate pair, which is not text.") from None
    return text


def read_rows(path: Path, landmarks: Collection[str], progress: Progress = silent) -> Iterator[Row]:
    """The file's rows. `landmarks` are column names by which a CSV's header is found."""
    name, suffix = path.name, format_of(path)
    try:
        with path.open("rb") as raw:
            unpacked: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            with io.TextIOWrapper(unpacked, encoding="utf-8-sig") as file:
                if suffix == "parquet":
                    yield from named(_parquet(path, progress), name)
                elif suffix == "json":
                    # Seeking in a gzip file stops at its end, and keeps nothing in memory.
                    unpacked.seek(MAX_JSON_BYTES)
                    if unpacked.read(1):
                        raise InputError(
                            f"{name} is over the limit of {MAX_JSON_BYTES >> 30} GiB for one JSON "
                            "document. Save it as JSON Lines."
                        )
                    unpacked.seek(0)
                    yield from named(_json(file, name, progress), name)
                else:
                    size = path.stat().st_size
                    rows = _rows_of_lines(_lines(file, name), suffix, name, landmarks)
                    for number, row in enumerate(rows):
                        if number % _ROWS_AT_ONCE == 0 and size:
                            progress(raw.tell(), size)
                        yield row
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path.name} is nested too deeply to be a table of texts.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _lines(file: IO[str], source: str) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            limit = f"{MAX_LINE_CHARACTERS:,} characters"
            raise InputError(f"Line {number} of {source} is over the limit of {limit}.")
        yield line


def _rows_of_lines(
    file: Iterator[str], suffix: str, source: str, landmarks: Collection[str]
) -> Iterator[Row]:
    if suffix in ("csv", "tsv"):
        return _csv(file, source, landmarks)
    if suffix in ("jsonl", "ndjson"):
        return named(_json_lines(file, source), source)
    if suffix in PLAIN_FORMATS:
        return ({PLAIN_COLUMN: line.rstrip("\n")} for line in file)
    raise InputError(
        f"Cannot tell the format of {source}. Name it .json, .jsonl, .csv, .tsv, .parquet or .txt."
    )


def named(records: Iterable[Any], source: str) -> Iterator[Row]:
    """Records as rows. A bare string, or list of token ids or messages, is a row of one column."""
    spellings: dict[tuple[str, ...], list[str]] = {}
    for number, record in enumerate(records, 1):
        if record is None or isinstance(record, str) or _is_ids(record):
            yield {} if record is None else {PLAIN_COLUMN: record}
        elif isinstance(record, list) and isinstance(record[0], dict):
            yield {CHAT_COLUMN: record}
        elif isinstance(record, dict):
            keys = tuple(record)
            if keys not in spellings:
                spellings[keys] = _distinct(keys, source)
            yield dict(zip(spellings[keys], record.values(), strict=True))
        else:
            raise InputError(f"Row {number} of {source} is neither an object nor a string.")


def _is_ids(record: Any) -> bool:
    return isinstance(record, list) and all(isinstance(each, _Whole) for each in record)


def _distinct(columns: Iterable[str], source: str) -> list[str]:
    names = [normalise(column) for column in columns]
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(f'{source} has two columns named "{name}". Rename one.')
        seen.add(name)
    return names


def _parquet(path: Path, progress: Progress) -> Iterator[Row]:
    import polars as pl

    try:
        table = pl.scan_parquet(path, glob=False)
        total = table.select(pl.len()).collect().item()
        for number, batch in enumerate(table.collect_batches(chunk_size=_ROWS_AT_ONCE)):
            progress(number * _ROWS_AT_ONCE, total)
            yield from batch.iter_rows(named=True)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path.name} is not Parquet: {str(error).splitlines()[0]}") from error


def _json(file: IO[str], source: str, progress: Progress) -> Iterator[Any]:
    try:
        document = _JSON.decode(file.read())
    except json.JSONDecodeError as error:
        hint = " If it has one object a line, name it .jsonl." if error.msg == "Extra data" else ""
        raise InputError(f"{source} is not JSON: {error}.{hint}") from error
    records = (
        document
        if isinstance(document, list) and not (document and _is_ids(document))
        else [document]
    )
    for start in range(0, len(records), _ROWS_AT_ONCE):
        progress(start, len(records))
        yield from records[start : start + _ROWS_AT_ONCE]


def _json_lines(file: Iterator[str], source: str) -> Iterator[Any]:
    for number, line in enumerate(file, 1):
        try:
            if line.strip():
                yield _JSON.decode(line)
        except json.JSONDecodeError as error:
            raise InputError(f"Line {number} of {source} is not JSON: {error.msg}.") from error


def _csv(file: Iterator[str], source: str, landmarks: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(2 * MAX_TEXT_CHARACTERS)
    head = list(islice(file, _HEADER_WITHIN_ROWS))
    lines_above, separator, header = _csv_header(head, source, landmarks)
    spaced = f"{separator} " in head[lines_above - 1]
    lines = chain(head[lines_above:], file)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f'it has more cells than the header; quote text with "{separator}"')
            # Files that were joined together repeat their header.
            if [normalise(cell[:100]) for cell in cells[: len(header)]] != header:
                yield {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        line = lines_above + reader.line_num
        raise InputError(f"Line {line} of {source} is not valid CSV: {error}.") from error


def _csv_header(
    head: list[str], source: str, landmarks: Collection[str]
) -> tuple[int, str, list[str]]:
    """The header's line number, separator and names.

    Texts are full of commas, so only the header can tell the separator. A title or a line of
    text may spell a column's name too, but the header is the line that spells the most.
    """
    usual = "\t" if ".tsv" in source.lower() else ","
    readings = [
        (
            number,
            mark,
            next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True), []),
        )
        for number, line in enumerate(head, 1)
        for mark in dict.fromkeys(usual + _SEPARATORS)
    ]

    def fit(reading: tuple[int, str, list[str]]) -> int:
        return len({normalise(cell) for cell in reading[2]}.intersection(landmarks))

    filled = [reading for reading in readings if any(cell.strip() for cell in reading[2])]
    if not filled:
        raise InputError(f"{source} is empty.")
    number, separator, cells = best = max(filled, key=fit)
    if not fit(best):
        first = max((cells for line, _, cells in filled if line == number), key=len)
        raise InputError(
            f'{source} has no column "{next(iter(landmarks))}". Its first row has: '
            f"{', '.join(cell.strip()[:40] for cell in first[:12])}. Name the column to use."
        )
    return number, separator, _distinct(cells, source)
