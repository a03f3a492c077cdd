"""Users' SQL and the ready queries."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb

from radio_assets.errors import QueryError
from radio_assets.store.database import SQL

# MULTI is what a PIVOT parses to.
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


def ready_queries() -> dict[str, str]:
    paths = sorted(SQL.iterdir(), key=lambda path: path.name)
    return {
        path.name.removesuffix(".sql"): path.read_text(encoding="utf-8")
        for path in paths
        if path.name.endswith(".sql") and not path.name.startswith("schema")
    }


def run_query(
    connection: duckdb.DuckDBPyConnection, query: str, variables: Mapping[str, str]
) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """The columns and rows of SQL, or of a ready query by name."""
    ready = ready_queries()
    name = query.strip().removeprefix("sql/").removesuffix(".sql").replace("-", "_")
    if name not in ready and name.isidentifier():
        raise QueryError(f'There is no ready query "{query}". There are: {", ".join(ready)}.')
    sql = ready.get(name, query)
    wanted = sorted(set(re.findall(r"getvariable\('(\w+)'\)", sql)))
    if unknown := sorted(set(variables) - set(wanted)):
        raise QueryError(
            f'The query has no "{unknown[0]}". It takes: {", ".join(wanted) or "none"}.'
        )
    try:
        statements = connection.extract_statements(sql)
        # A write could land in the copy in memory that stands in for a locked file, and be lost.
        if not statements or any(each.type not in _READING for each in statements):
            raise QueryError("Give a query that reads. To write, open the database with DuckDB.")
        for variable, value in variables.items():
            connection.execute(f"SET VARIABLE {variable} = $1", [value])
        columns = [column[0] for column in connection.execute(sql).description]
        return columns, _rows(connection)
    except duckdb.Error as error:
        raise QueryError(str(error)) from error


def _rows(connection: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    try:
        while batch := connection.fetchmany(2048):
            yield from batch
    except duckdb.Error as error:
        raise QueryError(str(error)) from error
