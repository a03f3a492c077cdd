"""What every watermarking scheme provides. Generation and detection share this one definition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    import numpy as np
    import torch

    from radio_assets.watermark.key import Key


class Scheme(ABC):
    """A key's colouring of `(window, token)` pairs. Distinct pairs are independent units."""

    secret_bits: ClassVar[int]
    needs_vocab_size: ClassVar[bool] = False
    weakness: ClassVar[str | None] = None
    """Why a new key of this scheme is weaker than the default, if it is."""
    decoy_windows: ClassVar[int] = 2**18
    """How many of a table's windows each decoy key can score in reasonable time."""

    def __init__(self, key: Key) -> None:
        self.key = key

    @property
    @abstractmethod
    def green_rate(self) -> float:
        """The chance that a pair of unmarked text is green."""

    @abstractmethod
    def score(self, windows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Whether each of `n` tokens is green after its window; `windows` is `[n, h]`."""

    @abstractmethod
    def boost(self, logits: torch.Tensor, windows: torch.Tensor, delta: float) -> None:
        """Add `delta` to each row's green logits, in place."""


@dataclass(frozen=True, slots=True)
class Watermark:
    """A scheme at one strength and window size: all that a sampler needs."""

    scheme: Scheme
    delta: float
    h: int

    def apply(self, logits: torch.Tensor, windows: torch.Tensor) -> None:
        """Mark float32 `logits [rows, V]` in place, given each row's last `h` tokens as int64."""
        self.scheme.boost(logits, windows, self.delta)
