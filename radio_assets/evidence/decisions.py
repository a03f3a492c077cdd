"""From p-values to verdicts, when there are many looks or many cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

LOOKS = tuple(128 * 2**doublings for doublings in range(20))
"""The token counts at which a verdict may be reached. Each spends an equal share of α.

They do not depend on a budget, so reading on later never gives back what was spent.
"""


@dataclass(frozen=True, slots=True)
class Stop:
    tokens: int
    log10_p: float
    """Adjusted for all the looks that are planned."""


def sequential(log10_p: Sequence[float], alpha: float) -> Stop | None:
    """The first look that reaches a verdict, given the p-value at each look so far."""
    for tokens, value in zip(LOOKS, log10_p, strict=False):
        if (adjusted := value + math.log10(len(LOOKS))) < math.log10(alpha):
            return Stop(tokens, adjusted)
    return None


def tokens_needed(log10_p: Sequence[float], alpha: float) -> int | None:
    """The first look from which p stays under α. It describes a run, and is no stopping rule."""
    above = [look for look, value in enumerate(log10_p) if value >= math.log10(alpha)]
    first = max(above, default=-1) + 1
    return LOOKS[first] if first < len(log10_p) else None


def holm(log10_p: Sequence[float], family: int) -> list[float]:
    """Adjusted for `family` tests, of which those not given count as p = 1."""
    adjusted, floor = [0.0] * len(log10_p), -math.inf
    for rank, index in enumerate(sorted(range(len(log10_p)), key=log10_p.__getitem__)):
        floor = max(floor, log10_p[index] + math.log10(family - rank))
        adjusted[index] = min(floor, 0.0)
    return adjusted
