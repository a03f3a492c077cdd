"""The `contrast` test: weigh each pair by how much more the suspect chose it than expected.

The weights never see the key. So if the suspect, the reference and the unmarked text are
independent of the key, the tail holds whatever the weights turn out to be.
"""

from dataclasses import dataclass

import numpy as np

from radio_assets.evidence.curve import PUBLIC_SPACING, Curve
from radio_assets.evidence.pairs import fingerprints
from radio_assets.evidence.passages import Passages
from radio_assets.evidence.tails import weighted_tail
from radio_assets.watermark.scheme import Scheme

_PRIOR_COUNT = 8
# Most of the reference's guesses are unlikely and never chosen: much work, and no evidence.
_SMALLEST_SURPRISE = 0.02


@dataclass(frozen=True, slots=True)
class Expectations:
    """A reference model's likeliest tokens at every position of some passages: `[N, k]` each."""

    tokens: np.ndarray
    probabilities: np.ndarray


class ContrastTable:
    """The pairs that the suspect chose or the reference expected, and their weights."""

    def __init__(self, suspect: Passages, expected: Expectations, unmarked: Passages) -> None:
        if len(expected.tokens) != len(suspect.tokens) or suspect.h != unmarked.h:
            raise ValueError("The expectations and the unmarked text must match the passages.")
        known, frequency = np.unique(_window_marks(unmarked), return_counts=True)
        # A window that the teacher never writes is one that no student learned from it.
        marks = _window_marks(suspect)
        familiar = np.isin(marks, known)
        self._positions = suspect.positions[familiar]
        window = np.searchsorted(known, marks[familiar])
        self._probabilities = expected.probabilities[self._positions]

        # Column 0 is the suspect's choice; the others are the reference's guesses.
        tokens = np.column_stack(
            [suspect.tokens[self._positions], expected.tokens[self._positions]]
        )
        pairs, pair_of = np.unique(window[:, None] << 32 | tokens, return_inverse=True)
        self._pair_of = pair_of.reshape(tokens.shape)
        occurrence = np.zeros(len(known), dtype=np.int64)
        occurrence[window] = self._positions
        self.windows = suspect.windows(occurrence[pairs >> 32])
        self.tokens = pairs & 0xFFFFFFFF
        self._familiarity = np.log1p(frequency[pairs >> 32])

    def weights(self, tokens_read: int) -> np.ndarray:
        """Each pair's weight, from the suspect's first `tokens_read` tokens alone."""
        rows, size = np.searchsorted(self._positions, tokens_read), len(self.tokens)
        chosen = np.bincount(self._pair_of[:rows, 0], minlength=size)
        guesses = self._pair_of[:rows, 1:].ravel()
        expected = np.bincount(guesses, self._probabilities[:rows].ravel(), minlength=size)
        surprise = np.where(abs(chosen - expected) < _SMALLEST_SURPRISE, 0, chosen - expected)
        return surprise / (expected + _PRIOR_COUNT) * self._familiarity


def contrast_curve(
    suspect: Passages, expected: Expectations, unmarked: Passages, scheme: Scheme
) -> Curve:
    """Two points for each doubling of the tokens read, and one at the end."""
    table = ContrastTable(suspect, expected, unmarked)
    green = scheme.score(table.windows, table.tokens)
    total = len(suspect.tokens)
    sizes = (PUBLIC_SPACING * 2 ** np.arange(0, 32, 0.5)).astype(int)
    points = []
    for size in [*sizes[sizes < total], total]:
        weights = table.weights(size)
        score = weights @ (green - scheme.green_rate)
        log10_p = weighted_tail(weights, green, scheme.green_rate)
        points.append((size, np.count_nonzero(weights), score, log10_p))
    return Curve(*map(np.array, zip(*points, strict=True)))


def _window_marks(passages: Passages) -> np.ndarray:
    return fingerprints(passages.tokens, passages.positions, passages.h)
