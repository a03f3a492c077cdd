"""Causal attention on the CPU, for tokens of many sequences at once.

A row of `qkv` is one token's query, key and value heads, each of `size` numbers. A row of `keys`
or `values` is one key head's cache, `size` numbers to a cell, and a token's sequence begins at cell
`starts[token]`. Keys are transposed in blocks of `LANES` cells, so one vector scores a whole block.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from radio_assets.models.lanes import LANES, exp, largest, load, maximum, splat, store, total
from radio_assets.models.panels import _prefetch


class Job(NamedTuple):
    qkv: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    positions: np.ndarray
    size: int
    scale: float
    window: int


@njit(cache=True)
def _remember(job: Job, token: int, key_head: int) -> None:
    size, row = job.size, job.qkv[token]
    cell = job.starts[token] + job.positions[token]
    value = row[len(row) - (len(job.keys) - key_head) * size :]
    key = row[len(row) - (2 * len(job.keys) - key_head) * size :]
    block = job.keys[key_head, cell // LANES * LANES * size + cell % LANES :]
    place = job.values[key_head, cell * size :]
    for i in range(size):
        block[i * LANES] = key[i]
    for i in range(size):
        place[i] = value[i]


@njit(cache=True, error_model="numpy")
def _softmax(scores: np.ndarray, row: int, first: int, end: int, scale: float) -> float:
    """Turn scores into weights that are not yet normalised, and return their normaliser."""
    low, high = first // LANES * LANES, -(-end // LANES) * LANES
    scores[row, low:first] = -np.inf
    scores[row, end:high] = -np.inf
    peaks = splat(-np.inf)
    for at in range(low, high, LANES):
        peaks = maximum(peaks, load(scores, row, at))
    peak, mass = splat(largest(peaks)), splat(0)
    for at in range(low, high, LANES):
        weights = exp((load(scores, row, at) - peak) * splat(scale))
        store(scores, row, at, weights)
        mass = mass + weights
    return 1 / total(mass)


@njit(cache=True, error_model="numpy")
def _attend_in_turn(job: Job, out: np.ndarray, worker: int, workers: int, decoding: bool) -> None:
    """Up to three query heads that share a key head go together, and share each load."""
    qkv, keys, values, starts, positions, size, scale, window = job
    group = out.shape[1] // size // len(keys)
    queries = np.zeros((3, size), np.float32)
    scores = np.empty((3, positions.max() // LANES * LANES + LANES), np.float32)
    for key_head in range(len(keys)):
        for token in range(worker, len(qkv), workers):
            if decoding:
                _remember(job, token, key_head)
            end = positions[token] + 1
            first = max(0, end - window)
            base, following = (
                starts[token] * size,
                starts[min(token + workers, len(qkv) - 1)] * size,
            )
            for head in range(key_head * group, (key_head + 1) * group, 3):
                count = min(3, (key_head + 1) * group - head)
                for member in range(count):
                    for at in range(0, size, LANES):
                        store(queries, member, at, load(qkv, token, (head + member) * size + at))

                # The cache comes from main memory, so each half fetches what the next one reads.
                for block in range(first // LANES * LANES, end, LANES):
                    a = b = c = splat(0)
                    for i in range(size):
                        at = base + block * size + i * LANES
                        _fetch(values, key_head, min(at, base + end * size))
                        key = load(keys, key_head, at)
                        a = a + splat(queries[0, i]) * key
                        b = b + splat(queries[1, i]) * key
                        c = c + splat(queries[2, i]) * key
                    store(scores, 0, block, a)
                    store(scores, 1, block, b)
                    store(scores, 2, block, c)

                norm_a = _softmax(scores, 0, first, end, scale)
                norm_b = _softmax(scores, 1, first, end, scale) if count > 1 else 0.0
                norm_c = _softmax(scores, 2, first, end, scale) if count > 2 else 0.0

                for part in range(0, size, LANES):
                    a = b = c = splat(0)
                    for position in range(first, end):
                        _fetch(keys, key_head, following + position * size + part)
                        value = load(values, key_head, base + position * size + part)
                        a = a + splat(scores[0, position]) * value
                        b = b + splat(scores[1, position]) * value
                        c = c + splat(scores[2, position]) * value
                    at = head * size + part
                    store(out, token, at, a * splat(norm_a))
                    if count > 1:
                        store(out, token, at + size, b * splat(norm_b))
                    if count > 2:
                        store(out, token, at + 2 * size, c * splat(norm_c))


@njit(inline="always")
def _fetch(cache: Any, row: int, at: int) -> None:
    _prefetch(cache, row, at)
    _prefetch(cache, row, at + LANES // 2)


@njit(cache=True, parallel=True)
def attend(job: Job, out: np.ndarray, workers: int, decoding: bool) -> None:
    """Store each token's key and value, and attend. When `decoding`, no two share a sequence."""
    if not decoding:
        for token in prange(len(out)):
            for key_head in range(len(job.keys)):
                _remember(job, np.intp(token), key_head)
    # Tokens come sorted by length, so workers take them in turn and not in runs.
    for worker in prange(workers):
        _attend_in_turn(job, out, np.intp(worker), workers, decoding)
