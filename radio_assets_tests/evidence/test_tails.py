import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radio_assets.evidence.tails import binomial_tail, gamma_tail, plain_tail, weighted_tail
from radio_assets.watermark.laws import Bernoulli, Exponentials


def exact_binomial(green, scored):
    """With whole numbers, at γ = 1/4."""
    term, total = math.comb(scored, green) * 3 ** (scored - green), 0
    for k in range(green, scored + 1):
        total, term = total + term, term * (scored - k) // (3 * (k + 1))
    return math.log10(total) - scored * math.log10(4)


@given(st.integers(0, 3000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_binomial_tail_is_exact(counts):
    assert binomial_tail(*counts, 0.25)[0] == pytest.approx(exact_binomial(*counts), abs=1e-8)


@pytest.mark.parametrize("counts", [(6900, 20_000), (7000, 20_000), (15_300, 20_000), (9000, 9000)])
def test_binomial_tail_is_exact_where_floats_underflow(counts):
    assert binomial_tail(*counts, 0.25)[0] == pytest.approx(exact_binomial(*counts), abs=1e-8)
    assert binomial_tail(15_300, 20_000, 0.25)[0] < -5000


def exact_law(weights, rate):
    """P(S ≥ s) for whole-number weights by direct convolution, from the lowest s up."""
    lowest = weights[weights < 0].sum()
    law = np.zeros(abs(weights).sum() + 1)
    law[-lowest] = 1
    for weight in weights:
        law = (1 - rate) * law + rate * np.roll(law, weight)
    return lowest, np.cumsum(law[::-1])[::-1]


SHAPES = {
    "even": lambda draw: draw.integers(-60, 100, 400),
    "a few dominate": lambda draw: np.append(draw.integers(1, 20, 200), [3000, 2500, -2800, 4000]),
    "one dominates": lambda draw: np.append(draw.integers(1, 4, 150), 50_000),
    "heavy tailed": lambda draw: (draw.standard_t(1.5, 300) * 20).clip(-9000, 9000).astype(int),
    "nearly equal": lambda draw: np.append(np.full(120, 100), [1, 2, 3]),
    "few": lambda draw: draw.integers(1, 2000, 22),
    "negative": lambda draw: np.full(200, -3),
}


@pytest.mark.parametrize("rate", [0.25, 0.5])
@pytest.mark.parametrize("shape", SHAPES)
def test_weighted_tail_is_never_under_the_exact_value_and_stays_close(shape, rate):
    draw = np.random.default_rng(0)
    weights = SHAPES[shape](draw)
    lowest, tail = exact_law(weights, rate)
    exact, excess = [], []
    for lean in np.linspace(-0.1, 1, 30):
        green = draw.random(len(weights)) < rate + lean * ((weights > 0) - rate)
        exact.append(np.log10(tail[weights[green].sum() - lowest]))
        excess.append(weighted_tail(weights / 7, weights / 7 @ green, Bernoulli(rate)) - exact[-1])
    assert min(exact) < -6
    assert min(excess) > -1e-9
    telling = [over for over, p in zip(excess, exact, strict=True) if -12 < p < -2]
    assert np.median(telling) < np.log10(1.25)


def test_two_classes_of_weights_agree_with_exact_arithmetic_far_out():
    weights = np.append(np.ones(20_000), 1e-9)
    green = np.arange(len(weights)) < 15_300
    assert (
        0
        <= weighted_tail(weights, weights @ green, Bernoulli(0.25)) - exact_binomial(15_300, 20_000)
        < 1
    )


def test_no_weights_are_no_evidence():
    assert weighted_tail(np.zeros(3), 0, Bernoulli(0.25)) == 0


@pytest.mark.parametrize(
    ("score", "scored"), [(3, 1), (90, 100), (800, 1), (900, 100), (4000, 700)]
)
def test_gamma_tail_is_exact(score, scored):
    poisson = sum(Fraction(score**k, math.factorial(k)) for k in range(scored))
    exact = math.log10(poisson.numerator) - math.log10(poisson.denominator) - score / math.log(10)
    assert gamma_tail(score, scored)[0] == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("weights", [[9, 1], [30, 2, 1, -3], [5, 4, 3, 2, 1, -1, -7]])
@pytest.mark.parametrize("observed", [5, 60, 400, 9000])
def test_weighted_exponentials_against_their_closed_form(weights, observed):
    top = max(weights)
    terms = [
        math.prod(w / (w - other) for other in weights if other != w)
        * math.exp(observed / top - observed / w)
        for w in weights
        if w > 0
    ]
    exact = math.log10(sum(terms)) - observed / top / math.log(10)
    excess = weighted_tail(np.array(weights), observed, Exponentials()) - exact
    assert -1e-9 < excess < 0.1 + abs(exact) / 100


def test_a_dual_key_is_two_exponentials_for_each_pair():
    even = plain_tail(700, 500, Exponentials((0.5, 0.5)))
    assert 0 <= even - gamma_tail(1400, 1000) < 0.1
