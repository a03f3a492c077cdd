"""SipHash-2-4 of token windows, on NumPy arrays and torch tensors alike.

It uses only operators on signed 64-bit integers, which wrap the same way in both libraries and
on every device, so one definition gives one green list everywhere.
"""

from typing import Any

_INITIAL = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)


def siphash(secret: bytes, windows: Any) -> Any:
    """Hash each row of int64 `windows`, taken as little-endian 32-bit tokens, to one int64."""
    h = windows.shape[1]
    halves = [int.from_bytes(secret[at : at + 8], "little", signed=True) for at in (0, 8)]
    zero = windows[:, 0] & 0
    state = [zero + (constant ^ halves[i % 2]) for i, constant in enumerate(_INITIAL)]

    words = [windows[:, i] | (windows[:, i + 1] << 32) for i in range(0, h - 1, 2)]
    # The last word has the message's length in its top byte; up to 31 tokens keep it positive.
    words.append((windows[:, -1] if h % 2 else zero) | (4 * h << 56))
    for word in words:
        state[3] ^= word
        state = _rounds(state, 2)
        state[0] ^= word
    state[2] ^= 0xFF
    a, b, c, d = _rounds(state, 4)
    return a ^ b ^ c ^ d


def _rounds(state: list[Any], count: int) -> list[Any]:
    a, b, c, d = state
    for _ in range(count):
        a += b
        c += d
        b = _rotate(b, 13, a)
        d = _rotate(d, 16, c)
        a = _rotate(a, 32, 0)
        c += b
        a += d
        b = _rotate(b, 17, c)
        d = _rotate(d, 21, a)
        c = _rotate(c, 32, 0)
    return [a, b, c, d]


def _rotate(word: Any, bits: int, then_xor: Any) -> Any:
    """Rotate left, in place. The mask removes the sign that `>>` drags in."""
    carried = word >> (64 - bits)
    carried &= (1 << bits) - 1
    word <<= bits
    word |= carried
    word ^= then_xor
    return word
