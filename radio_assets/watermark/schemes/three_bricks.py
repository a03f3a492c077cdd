"""Meta's scheme, from "Three Bricks to Consolidate Watermarks" (Fernandez et al., 2023)."""

from functools import reduce

import numpy as np

from radio_assets.watermark.permuted import MODULUS, PermutedScheme


class ThreeBricks(PermutedScheme):
    def seeds(self, windows: np.ndarray, tokens: np.ndarray) -> list[int]:
        return [
            reduce(lambda seed, token: (35317 * seed + token) % MODULUS, window, self.key.secret)
            for window in windows.tolist()
        ]


SCHEME = ThreeBricks
