import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radio_assets.evidence.decisions import LOOKS, holm, sequential, tokens_needed
from radio_assets.evidence.tails import binomial_tail


def test_holm_by_hand():
    adjusted = holm(np.log10([0.01, 0.04, 0.03, 0.005]), 4)
    assert 10 ** np.array(adjusted) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(-30, 0), max_size=6), st.integers(0, 4))
def test_cells_that_have_not_run_count_as_no_evidence(log10_p, missing):
    family = len(log10_p) + missing
    whole = holm(log10_p + [0] * missing, family)
    assert holm(log10_p, family) == pytest.approx(whole[: len(log10_p)])


@given(st.lists(st.floats(-9, 0), max_size=10), st.lists(st.floats(-9, 0), max_size=10))
def test_reading_on_never_changes_an_earlier_look(earlier, later):
    before, after = sequential(earlier, 1e-6), sequential(earlier + later, 1e-6)
    assert after == before or (before is None and after.tokens >= LOOKS[len(earlier)])


def test_the_sequential_rule_holds_its_level_where_stopping_at_a_dip_does_not():
    draw = np.random.default_rng(0)
    green = draw.binomial(np.diff(LOOKS, prepend=0), 0.25, (4000, len(LOOKS))).cumsum(axis=1)
    curves = binomial_tail(green, np.array(LOOKS), 0.25)
    assert 0.01 < np.mean([sequential(curve, 0.05) is not None for curve in curves]) <= 0.05
    assert (curves < math.log10(0.05)).any(axis=1).mean() > 0.3


def test_tokens_are_needed_until_p_stays_under():
    assert tokens_needed([-1, -7, -5, -8, -9], 1e-6) == 1024
    assert tokens_needed([-7, -5], 1e-6) is None
