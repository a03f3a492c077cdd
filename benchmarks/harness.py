"""Run each contender of a case in a process of its own, and put the results side by side."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from radio_assets.models.settings import Precision

HEADER = (
    "| Work | Setting | Radio, tokens/s | Radio, GB | Peer | Peer, tokens/s | Peer, GB | Ratio "
    "| Notes |\n|---|---|--:|--:|---|--:|--:|--:|---|"
)

T = TypeVar("T")


class Skipped(Exception):
    """Raised by a contender, or by `cases`, that lacks something. The message is the reason."""


@dataclass(frozen=True, slots=True)
class Options:
    data: Path | None
    threads: int
    precision: Precision = "auto"
    scale: float = 1.0
    peer_batch: int | None = None
    llama_bench: Path | None = None
    gguf: Path | None = None

    def file(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise Skipped(f"needs {name} in the folder that --data or RADIO_TEST_DATA names")
        return self.data / name

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass(frozen=True, slots=True)
class Measure:
    tokens: int
    """Useful tokens: no padding, and nothing after an answer's end."""
    seconds: float
    note: str = ""
    peak_bytes: int = 0
    """Filled in by the harness."""

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


Contender = Callable[[], Measure]
"""It is sent to a new process, so it is a module-level function or a `partial` of one."""


@dataclass(frozen=True, slots=True)
class Case:
    work: str
    setting: str
    radio: Contender
    peers: Mapping[str, Contender] = field(default_factory=dict)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


def table_rows(case: Case, options: Options, peers: dict[str, Measure | Skipped]) -> Iterator[str]:
    """One Markdown row for each peer. `peers` keeps their results, since cases share some."""
    ours = _in_own_process(case.radio, options)
    if isinstance(ours, Skipped):
        yield skipped_row(case.work, case.setting, ours)
        return
    start = [case.work, case.setting, *_figures(ours)]
    if not case.peers:
        yield _row(*start, "", "", "", "", ours.note)
    for name, peer in case.peers.items():
        theirs = peers[repr(peer)] = peers.get(repr(peer)) or _in_own_process(peer, options)
        if isinstance(theirs, Skipped):
            yield _row(*start, name, "", "", "", f"skipped: {theirs}")
        else:
            notes = "; ".join(filter(None, [ours.note, theirs.note]))
            yield _row(*start, name, *_figures(theirs), f"{ours.rate / theirs.rate:.2f}x", notes)


def skipped_row(work: str, setting: str, reason: Skipped) -> str:
    return _row(work, setting, *[""] * 6, f"skipped: {reason}")


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _figures(measure: Measure) -> tuple[str, str]:
    return f"{measure.rate:,.0f}", f"{measure.peak_bytes / 1e9:.1f}"


def _in_own_process(contender: Contender, options: Options) -> Measure | Skipped:
    for library in ("OMP", "MKL", "NUMBA", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = str(options.threads)
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_with_peak_memory, contender).result()
        except Skipped as reason:
            return reason


def _with_peak_memory(contender: Contender) -> Measure:
    measure = contender()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return replace(measure, peak_bytes=torch.cuda.max_memory_allocated())
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return replace(measure, peak_bytes=peak if sys.platform == "darwin" else peak * 1024)
