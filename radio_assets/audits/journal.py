"""What an audit has spent and received. Each entry is on disk before the audit goes on."""

import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

import polars as pl

from radio_assets.endpoints.replies import Reply
from radio_assets.store.folder import now

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS attempts (tokens_in INTEGER, tokens_out INTEGER, overrun INTEGER);
CREATE TABLE IF NOT EXISTS replies (
    number INTEGER PRIMARY KEY, prompt TEXT, seen TEXT, text TEXT, status TEXT, raw TEXT, at TEXT
);
CREATE TABLE IF NOT EXISTS readings (number INTEGER PRIMARY KEY, expectations BLOB);
"""
_COLUMNS = dict.fromkeys(("prompt", "seen", "text", "status", "raw", "at"), pl.String)


class Journal:
    """An attempt is charged the most that it could cost, until its reply says what it did cost.

    So one that times out, or is in flight when the audit is killed, stays charged in full.
    """

    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(folder / "journal.sqlite", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        totals = "SELECT count(*), total(tokens_in), total(tokens_out), max(overrun) FROM attempts"
        self.attempts, self.tokens_in, self.tokens_out, self._overrun = (
            int(each or 0) for each in self._database.execute(totals).fetchone()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._database.close()

    def reserve(
        self, tokens_in: int, tokens_out: int, affords: Callable[[int, int], bool]
    ) -> int | None:
        """The attempt's id, or None if it could take the totals past the budget."""
        with self._lock, self._database:
            # A server may add a prompt of its own, which shows in the first reply.
            tokens_in += self._overrun
            if not affords(self.tokens_in + tokens_in, self.tokens_out + tokens_out):
                return None
            self.attempts += 1
            self.tokens_in, self.tokens_out = (
                self.tokens_in + tokens_in,
                self.tokens_out + tokens_out,
            )
            row = (tokens_in, tokens_out, self._overrun)
            return self._database.execute("INSERT INTO attempts VALUES (?, ?, ?)", row).lastrowid

    def refund(self, attempt: int) -> None:
        with self._lock, self._database:
            self._settle(attempt, 0, 0)

    def store(self, attempt: int, number: int, prompt: str, seen: str, reply: Reply) -> None:
        with self._lock, self._database:
            row = (number, prompt, seen, reply.text, reply.status, reply.raw, now())
            self._database.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            if reply.usage:
                self._settle(attempt, *reply.usage)

    def numbers(self) -> set[int]:
        return {number for (number,) in self._database.execute("SELECT number FROM replies")}

    def replies(self) -> pl.DataFrame:
        rows = self._database.execute("SELECT * FROM replies ORDER BY number").fetchall()
        return pl.DataFrame(rows, {"number": pl.Int64, **_COLUMNS}, orient="row")

    def readings(self) -> dict[int, bytes]:
        return dict(self._database.execute("SELECT * FROM readings"))

    def store_readings(self, readings: dict[int, bytes]) -> None:
        with self._lock, self._database:
            self._database.executemany("INSERT INTO readings VALUES (?, ?)", readings.items())

    def _settle(self, attempt: int, tokens_in: int, tokens_out: int) -> None:
        query = "SELECT * FROM attempts WHERE rowid = ?"
        held_in, held_out, overrun = self._database.execute(query, [attempt]).fetchone()
        overrun = max(
            0, overrun + tokens_in + tokens_out - held_in - held_out, overrun + tokens_in - held_in
        )
        self._overrun = max(self._overrun, overrun)
        self.tokens_in += tokens_in - held_in
        self.tokens_out += tokens_out - held_out
        self._database.execute(
            "UPDATE attempts SET tokens_in = ?, tokens_out = ?, overrun = ? WHERE rowid = ?",
            (tokens_in, tokens_out, overrun, attempt),
        )
