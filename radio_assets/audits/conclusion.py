"""From a table to a verdict. An audit, a study's bundle and a verifier all end here."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from radio_assets.evidence.decisions import LOOKS, sequential
from radio_assets.evidence.scoring import Evidence, score
from radio_assets.evidence.table import Table, log10_p_after, until
from radio_assets.store.verdicts import SMALL_EFFECT
from radio_assets.watermark.scheme import Scheme


@dataclass(frozen=True, slots=True)
class Conclusion:
    table: Table
    """Up to the look that decided."""
    evidence: Evidence
    result: dict[str, Any]


def conclude(table: Table, scheme: Scheme, alpha: float, cells: int | None = None) -> Conclusion:
    """A study's α is shared among its `cells`, and an audit's among the planned looks.

    Text that ends between two looks is tested there, with the share of the next.
    """
    if cells is None:
        sizes = [*(size for size in LOOKS if size < table.length), table.length]
        stop = sequential([log10_p_after(size, table, scheme) for size in sizes], alpha)
        table = until(table, min(stop.tokens, table.length)) if stop else table
    evidence = score(table, scheme)
    adjusted = min(0.0, evidence.log10_p + math.log10(cells or len(LOOKS)))
    detected = adjusted < math.log10(alpha) and evidence.decoys.sound
    result = {
        "verdict": "detected" if detected else "no evidence" if evidence.decoys.sound else "void",
        "tokens": table.length,
        "scored": int(evidence.curve.scored[-1]),
        "log10_p": evidence.log10_p,
        "adjusted_log10_p": adjusted,
        "too_small": not detected and evidence.effect.high > SMALL_EFFECT,
        "effect": asdict(evidence.effect),
        "decoys": {**asdict(evidence.decoys), "sound": evidence.decoys.sound},
    }
    return Conclusion(table, evidence, result)
