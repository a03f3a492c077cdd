"""Score any test's table under a key."""

from dataclasses import dataclass

import numpy as np

from radio_assets.evidence.curve import Curve
from radio_assets.evidence.decisions import LOOKS
from radio_assets.evidence.decoys import Decoys, try_decoys
from radio_assets.evidence.effect import Effect, effect_of
from radio_assets.evidence.table import PlainTable, Table
from radio_assets.evidence.tails import binomial_tail, weighted_tail
from radio_assets.watermark.scheme import Scheme


@dataclass(frozen=True, slots=True)
class Evidence:
    curve: Curve
    looks: list[float]
    """log10 p at each planned look that the text reaches."""
    effect: Effect
    decoys: Decoys

    @property
    def log10_p(self) -> float:
        return float(self.curve.log10_p[-1])


def score(table: Table, scheme: Scheme) -> Evidence:
    green, rate = scheme.score(table.windows, table.tokens), scheme.green_rate
    looks = [size for size in LOOKS if size <= table.length]
    if isinstance(table, PlainTable):
        curve = _every_step(table, green, rate)
        scored = np.searchsorted(table.positions, looks)
        at_looks = binomial_tail(np.append(0, np.cumsum(green))[scored], scored, rate)
    else:
        between = [size * 3 // 2 for size in looks if size * 3 // 2 < table.length]
        curve = _at_sizes(table, green, rate, sorted({*looks, *between, table.length}))
        at_looks = curve.log10_p[np.isin(curve.tokens, looks)]
    weights = table.weights(table.length)
    decoys = try_decoys(table.windows, table.tokens, weights, scheme)
    return Evidence(curve, at_looks.tolist(), effect_of(weights, green, rate), decoys)


def log10_p_after(tokens_read: int, table: Table, scheme: Scheme) -> float:
    weights, green = table.weights(tokens_read), scheme.score(table.windows, table.tokens)
    return weighted_tail(weights, weights @ green, scheme.green_rate)


def _every_step(table: PlainTable, green: np.ndarray, rate: float) -> Curve:
    # With nothing to score, the one point is the empty start.
    steps = slice(1 if len(green) else 0, None)
    greens, scored = np.append(0, np.cumsum(green))[steps], np.arange(len(green) + 1)[steps]
    tokens = np.append(table.positions[:-1] + 1, table.length)
    return Curve(tokens, scored, greens, binomial_tail(greens, scored, rate))


def _at_sizes(table: Table, green: np.ndarray, rate: float, sizes: list[int]) -> Curve:
    points = []
    for size in sizes:
        weights = table.weights(size)
        log10_p = weighted_tail(weights, weights @ green, rate)
        points.append((size, np.count_nonzero(weights), weights @ (green - rate), log10_p))
    return Curve(*map(np.array, zip(*points, strict=True)))
