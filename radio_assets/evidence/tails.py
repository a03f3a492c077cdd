"""The chance of a score at least this high, as log10 p: real results lie far below 1e-308."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_LN_10 = np.log(10)
_NEGLIGIBLE = 1e-17
_ROUNDING = 1e-10

# The inversion below repeats every _PERIOD standard deviations, blurs over 1/_SHARPNESS of one,
# and moves the threshold down by _MARGIN blurs. Together they cost about 1% + 0.8% per σ.
_PERIOD, _SHARPNESS, _MARGIN = 24, 300, 2.3
_FACTORS_AT_ONCE = 2**17


def binomial_tail(green: ArrayLike, scored: ArrayLike, rate: float) -> np.ndarray:
    """log10 P(Binomial(scored, rate) ≥ green), exactly, for each pair of counts."""
    k, n = np.broadcast_arrays(np.atleast_1d(green).astype(float), np.asarray(scored, float))
    p = np.where(k > 0, special.betainc(np.maximum(k, 1), n - k + 1, rate), 1.0)
    far = p < 1e-200
    log10_p = np.log10(np.where(far, 1.0, p))
    log10_p[far] = _far_binomial_tail(k[far], n[far], rate) / _LN_10
    return log10_p


def _far_binomial_tail(k: np.ndarray, n: np.ndarray, rate: float) -> np.ndarray:
    """The first term in log space, times the sum of the later ones relative to it."""
    log_choose = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    log_first = log_choose + k * np.log(rate) + (n - k) * np.log1p(-rate)
    term, total, step = np.ones_like(k), np.ones_like(k), 0
    while term.max(initial=0) > _NEGLIGIBLE:
        term *= (n - k - step) / (k + step + 1) * (rate / (1 - rate))
        total += term
        step += 1
    return log_first + np.log(total)


def weighted_tail(weights: np.ndarray, observed: float, rate: float) -> float:
    """log10 P(Σ weight · green ≥ observed), if each pair is green at `rate`.

    It is never under the exact value, whatever the weights, and usually a few percent over it.
    A saddlepoint approximation would understate p when a few weights dominate.
    """
    values, counts = np.unique(weights[weights != 0].astype(float), return_counts=True)
    if not len(values):
        return 0.0
    if len(values) == 1 and values[0] > 0:
        return float(binomial_tail(round(observed / values[0]), counts[0], rate)[0])
    highest, least = counts @ np.maximum(values, 0), np.abs(values).min()
    # The second term keeps a sum's rounding error from passing for the highest possible score.
    if highest - observed < least / 2 - _ROUNDING * highest:
        return float(counts @ np.log10(np.where(values > 0, rate, 1 - rate)))
    return min(0.0, _inverted_tail(values, counts, observed, rate) / _LN_10)


def _inverted_tail(values: np.ndarray, counts: np.ndarray, observed: float, rate: float) -> float:
    """The natural log of an upper bound on P(S ≥ observed), by Fourier inversion.

    For a standard normal Z, P(S ≥ t) ≤ P(S + blur·Z ≥ t − m·blur) / Φ(m). The blur makes the
    integrand die out, and the trapezoid rule's only error is aliasing, which adds probability.
    """
    tilt = _saddlepoint(values, counts, observed, rate)
    tilted = special.expit(special.logit(rate) + tilt * values)
    variances = counts * values**2 * tilted * (1 - tilted)
    spread = max(np.sqrt(variances.sum()), 1 / tilt)
    # Few distinct weights make a lumpy law, which needs a finer blur and can afford one.
    blur = spread / _SHARPNESS / (8 if len(values) <= 8 else 1)
    step = 2 * np.pi / (_PERIOD * spread)
    frequencies = np.arange(0, 9 / blur, step)

    z = tilt + 1j * frequencies
    integrand = np.exp((blur * z) ** 2 / 2 + z * _MARGIN * blur - 1j * frequencies * observed) / z
    order = np.argsort(-variances)
    integrand *= _characteristic(values[order], counts[order], tilted[order], frequencies)
    integrand[0] /= 2
    # The small constant outweighs rounding in the sum, so that the bound stays a bound.
    share = (integrand.real.sum() * step / np.pi + 1e-11) / special.ndtr(_MARGIN)

    log_mgf = counts @ np.logaddexp(np.log1p(-rate), np.log(rate) + tilt * values)
    return float(log_mgf - tilt * observed + np.log(min(share, 1.0)))


def _saddlepoint(values: np.ndarray, counts: np.ndarray, observed: float, rate: float) -> float:
    """About the tilt under which `observed` is the mean. Any positive tilt gives a true bound."""
    low = 1 / np.sqrt(rate * (1 - rate) * (counts @ values**2))
    high = low * 2**30
    for _ in range(20):
        middle = np.sqrt(low * high)
        mean = (counts * values) @ special.expit(special.logit(rate) + middle * values)
        low, high = (middle, high) if mean < observed else (low, middle)
    return float(low)


def _characteristic(
    values: np.ndarray, counts: np.ndarray, rates: np.ndarray, frequencies: np.ndarray
) -> np.ndarray:
    """E exp(i·u·S) at each frequency u. No factor exceeds 1, so a vanished product is dropped."""
    product = np.ones(len(frequencies), dtype=complex)
    alive, start = np.arange(len(frequencies)), 0
    while start < len(values):
        part = slice(start, start + max(1, _FACTORS_AT_ONCE // len(alive)))
        turns = np.exp(1j * np.outer(frequencies[alive], values[part]))
        product[alive] *= np.prod((1 + rates[part] * (turns - 1)) ** counts[part], axis=1)
        alive = alive[np.abs(product[alive]) > _NEGLIGIBLE]
        start = part.stop
    return product
