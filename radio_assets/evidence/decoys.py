"""The same table under keys that marked nothing. Small p-values must be as rare as they claim.

This checks hashing, merging and arithmetic. It cannot show that a table is independent of the
real key: controls do that.
"""

import hashlib
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from radio_assets.evidence.tails import binomial_tail, weighted_tail
from radio_assets.watermark.scheme import Scheme

LEVEL = 0.05
_KEYS = 200
# A sound table fails with a chance of twice this.
_LOG10_SURPRISE = -6


@dataclass(frozen=True, slots=True)
class Decoys:
    keys: int
    pairs: int
    alarms: int
    """How many gave p ≤ `LEVEL`."""
    lowest_log10_p: float

    @property
    def sound(self) -> bool:
        too_many = binomial_tail(self.alarms, self.keys, LEVEL)[0]
        too_low = self.lowest_log10_p + math.log10(self.keys)
        return bool(min(too_many, too_low) > _LOG10_SURPRISE)


def decoy_schemes(scheme: Scheme, count: int, label: str = "") -> Iterator[Scheme]:
    """The key's settings under public secrets, which anyone can draw again from `label`."""
    for number in range(count):
        digest = hashlib.sha256(f"decoy {number} {label}".encode()).digest()
        secret = int.from_bytes(digest) % 2**scheme.secret_bits
        yield replace(scheme.key, secret=secret).colouring()


def try_decoys(
    windows: np.ndarray, tokens: np.ndarray, weights: np.ndarray, scheme: Scheme
) -> Decoys:
    rows = np.flatnonzero(weights)
    new_window = np.any(windows[rows[1:]] != windows[rows[:-1]], axis=1)
    rows = rows[: np.searchsorted(np.cumsum(new_window), scheme.decoy_windows) + 1]
    windows, tokens, weights = windows[rows], tokens[rows], weights[rows]
    decoys = decoy_schemes(scheme, _KEYS, scheme.key.key_id)
    null = NullScores(
        weights, scheme.green_rate, [weights @ d.score(windows, tokens) for d in decoys]
    )
    return Decoys(_KEYS, len(rows), len(null.alarms(LEVEL)), null.lowest_log10_p())


class NullScores:
    """One table's statistic under many keys. p falls as it rises, so few tails are computed."""

    def __init__(self, weights: np.ndarray, rate: float, statistics: Sequence[float]) -> None:
        self._order, ranked = np.argsort(statistics)[::-1], np.sort(statistics)[::-1]
        self._log10_p = cache(lambda rank: weighted_tail(weights, ranked[rank], rate))

    def alarms(self, level: float) -> np.ndarray:
        """Which keys gave p ≤ `level`."""
        ranks = range(len(self._order))
        count = bisect_left(ranks, True, key=lambda rank: self._log10_p(rank) > math.log10(level))
        return self._order[:count]

    def lowest_log10_p(self) -> float:
        return self._log10_p(0)
