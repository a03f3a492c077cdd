"""Meta's scheme, from "Three Bricks to Consolidate Watermarks" (Fernandez et al., 2023)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from radio_assets.errors import KeyRingError
from radio_assets.watermark.scheme import Scheme

if TYPE_CHECKING:
    import torch


class ThreeBricks(Scheme):
    secret_bits = 64
    needs_vocab_size = True
    decoy_windows = 64
    weakness = "torch keeps only 32 bits of its seeds, so it can be found by search"

    @property
    def green_rate(self) -> float:
        return int(self.key.gamma * self._width) / self._width

    @property
    def _width(self) -> int:
        return self.key.vocab_size or 0

    def score(self, windows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        green = np.empty(len(tokens), dtype=np.bool_)
        if tokens.max(initial=0) >= self._width:
            raise KeyRingError(f"Token {tokens.max()} is past the key's vocab size, {self._width}.")
        for rows, green_list in self._green_lists(windows.tolist()):
            is_green = np.zeros(self._width, dtype=np.bool_)
            is_green[green_list.numpy()] = True
            green[rows] = is_green[tokens[rows]]
        return green

    def boost(self, logits: torch.Tensor, windows: torch.Tensor, delta: float) -> None:
        if logits.shape[1] != self._width:
            raise KeyRingError(
                f"The key's vocab size is {self._width}, but the model has "
                f"{logits.shape[1]} logits. Use a key made for this model."
            )
        for rows, green_list in self._green_lists(windows.tolist()):
            for row in rows:
                logits[row, green_list] += delta

    def _green_lists(self, windows: list[list[int]]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Each distinct seed's rows and green tokens. A permutation is slow, so draw each once."""
        import torch

        rows_by_seed = defaultdict(list)
        for row, window in enumerate(windows):
            seed = self.key.secret
            for token in window:
                seed = (35317 * seed + token) % (2**64 - 1)
            rows_by_seed[seed].append(row)
        generator = torch.Generator("cpu")
        for seed, rows in rows_by_seed.items():
            order = torch.randperm(self._width, generator=generator.manual_seed(seed))
            yield rows, order[: int(self.key.gamma * self._width)]
