import math

import numpy as np
import pytest

from radio_assets.evidence.contrast import ContrastTable, Expectations, contrast_curve
from radio_assets.evidence.count import count
from radio_assets.evidence.passages import Passages
from radio_assets_tests.keys import seeded_key

WIDTH = 60


def test_weights_follow_the_formula():
    suspect = Passages.from_tokens([[1, 2, 1, 2, 9, 4]], 1)
    guesses = Expectations(np.array([[2, 3]] * 6), np.array([[0.5, 0.25]] * 6))
    unmarked = Passages.from_tokens([[1, 7, 1, 7, 1, 7]], 1)
    table = ContrastTable(suspect, guesses, unmarked)
    pairs = zip(table.windows[:, 0].tolist(), table.tokens.tolist(), strict=True)
    # Of the suspect's windows, only 1 is in the unmarked text, three times.
    assert dict(zip(pairs, table.weights(6), strict=True)) == pytest.approx(
        {(1, 2): (2 - 1) / (1 + 8) * math.log(4), (1, 3): (0 - 0.5) / (0.5 + 8) * math.log(4)}
    )
    assert table.weights(2)[0] == pytest.approx((1 - 0.5) / (0.5 + 8) * math.log(4))


def chain(law, length, draw):
    text = [0]
    for uniform in draw.random(length - 1):
        text.append(int(np.searchsorted(law[text[-1]].cumsum(), uniform)))
    return text


def test_a_faint_lean_that_count_misses_is_found():
    draw, scheme = np.random.default_rng(0), seeded_key(0).colouring()
    language = draw.dirichlet(np.ones(WIDTH), WIDTH)
    windows, tokens = np.divmod(np.arange(WIDTH**2), WIDTH)
    leaning = language * (1 + 0.4 * scheme.score(windows[:, None], tokens).reshape(WIDTH, WIDTH))
    unmarked = Passages.from_tokens([chain(language, 5000, draw)], 1)

    def both_tests(law):
        text = chain(law / law.sum(axis=1, keepdims=True), 20_000, draw)
        expected = Expectations(
            np.tile(np.arange(WIDTH), (len(text), 1)), language[np.roll(text, 1)]
        )
        suspect = Passages.from_tokens([text], 1)
        curve = contrast_curve(suspect, expected, unmarked, scheme)
        assert curve.tokens[-1] == len(text)
        return curve.log10_p[-1], count(suspect, scheme).log10_p

    by_contrast, by_count = both_tests(leaning)
    assert by_contrast < -20 and by_count > -6
    assert min(both_tests(language)) > -3
