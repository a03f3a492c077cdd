"""The `count` test on a stream of text, too long to keep as a table."""

from dataclasses import dataclass

import numpy as np

from radio_assets.evidence.pairs import SeenPairs
from radio_assets.evidence.passages import Passages
from radio_assets.evidence.tails import binomial_tail
from radio_assets.watermark.scheme import Scheme


@dataclass(frozen=True, slots=True)
class Detection:
    tokens: int
    scored: int
    score: int
    """How many of the scored pairs are green."""
    log10_p: float


class Tally:
    """The test over a stream of passages. Memory grows with distinct pairs, not with text."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self._seen = SeenPairs()
        self._tokens = self._scored = self._score = 0

    def add(self, passages: Passages) -> None:
        green = _colours(passages, self._seen.keep_new(passages), self._scheme)
        self._tokens += len(passages.tokens)
        self._scored += len(green)
        self._score += int(np.count_nonzero(green))

    def result(self) -> Detection:
        log10_p = binomial_tail(self._score, self._scored, self._scheme.green_rate)
        return Detection(self._tokens, self._scored, self._score, float(log10_p[0]))


def count(passages: Passages, scheme: Scheme) -> Detection:
    tally = Tally(scheme)
    tally.add(passages)
    return tally.result()


def count_each(passages: Passages, scheme: Scheme) -> list[Detection]:
    """Every text tested by itself."""
    positions = SeenPairs().keep_new(passages, per_text=True)
    text, tokens = passages.text_of(positions), np.diff(passages.bounds)
    scored = np.bincount(text, minlength=len(tokens))
    score = np.bincount(text[_colours(passages, positions, scheme)], minlength=len(tokens))
    columns = (tokens, scored, score, binomial_tail(score, scored, scheme.green_rate))
    return [Detection(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def _colours(passages: Passages, positions: np.ndarray, scheme: Scheme) -> np.ndarray:
    return scheme.score(passages.windows(positions), passages.tokens[positions])
