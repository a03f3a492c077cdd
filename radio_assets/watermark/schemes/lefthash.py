"""transformers' default. It uses one token, whatever its `context_width` says."""

import numpy as np

from radio_assets.watermark.permuted import MODULUS, PermutedScheme


class LeftHash(PermutedScheme):
    usual_h = only_h = 1

    def seeds(self, windows: np.ndarray, tokens: np.ndarray) -> list[int]:
        return [self.key.secret * token % MODULUS for token in windows[:, -1].tolist()]


SCHEME = LeftHash
