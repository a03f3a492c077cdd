"""How far a suspect leans toward the key, apart from how sure that is."""

from dataclasses import dataclass

import numpy as np

_NORMAL_95 = 1.96


@dataclass(frozen=True, slots=True)
class Effect:
    """The green share beyond chance, averaged by weight, and its 95% interval.

    With equal weights it is the green share less γ. A pair of negative weight counts by being red.
    """

    size: float
    low: float
    high: float


def effect_of(weights: np.ndarray, green: np.ndarray, rate: float) -> Effect:
    total = np.abs(weights).sum()
    if not total:
        return Effect(0.0, -1.0, 1.0)
    terms = weights * (green - rate)
    # The observed spread alone is too narrow when a few pairs all happen to be red.
    variance = max(terms @ terms, rate * (1 - rate) * (weights @ weights))
    size, margin = terms.sum() / total, _NORMAL_95 * np.sqrt(variance) / total
    return Effect(float(size), float(max(size - margin, -1)), float(min(size + margin, 1)))
