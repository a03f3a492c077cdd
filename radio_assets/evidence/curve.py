"""Evidence as it accumulates."""

from dataclasses import dataclass

import numpy as np

PUBLIC_SPACING = 256
"""Pairs between points that leave the data folder. Closer ones would show each pair's colour."""


@dataclass(frozen=True, slots=True)
class Curve:
    """Equal-length arrays with at least one point. The last point is the result."""

    tokens: np.ndarray
    """How many of the suspect's tokens had been read."""
    scored: np.ndarray
    """How many pairs counted."""
    score: np.ndarray
    log10_p: np.ndarray


def public_points(scored: np.ndarray) -> list[int]:
    """Indices of the points that are safe to show: the last, and earlier ones well apart."""
    kept = [len(scored) - 1]
    while True:
        later = scored[kept[-1]]
        limit = later - max(PUBLIC_SPACING, later // 50)
        index = int(np.searchsorted(scored[: kept[-1]], limit, side="right")) - 1
        if index < 0 or not PUBLIC_SPACING <= scored[index] <= limit:
            return kept[::-1]
        kept.append(index)
