"""The one form of every test: weights on distinct pairs, chosen without seeing their colours."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Table(Protocol):
    """No pair occurs twice, so that under a key unrelated to the table, rows are independent."""

    @property
    def windows(self) -> np.ndarray: ...

    @property
    def tokens(self) -> np.ndarray: ...

    @property
    def length(self) -> int:
        """How many tokens of text are behind the table."""

    def weights(self, tokens_read: int) -> np.ndarray:
        """Each pair's weight, from the text's first `tokens_read` tokens alone."""


@dataclass(frozen=True, slots=True)
class PlainTable:
    """Pairs that weigh 1 from the position at which each is first met."""

    windows: np.ndarray
    tokens: np.ndarray
    positions: np.ndarray
    length: int

    def weights(self, tokens_read: int) -> np.ndarray:
        return (self.positions < tokens_read).astype(float)
