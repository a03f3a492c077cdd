"""The tests by name. Studies are validated against this, so nothing heavy is imported."""

from typing import Literal, get_args

Test = Literal["contrast", "count", "filter", "open-contrast", "reading", "soft-reading"]
TESTS: tuple[Test, ...] = get_args(Test)

ON_MARKED_TEXT: tuple[Test, ...] = ("filter", "reading", "soft-reading")
"""Their weights come from text that was made with the key, so their guarantee is weaker."""
KEY_FREE = tuple(test for test in TESTS if test not in ON_MARKED_TEXT)
OPEN: tuple[Test, ...] = ("open-contrast", "reading", "soft-reading")
"""They need the suspect's weights, and the key's vocabulary in it."""
