"""The report in a bundle, for a reader who is no specialist."""

from collections.abc import Sequence
from typing import Any

from radio_assets.evidence.decisions import LOOKS
from radio_assets.report.figures import Series, data_uri, detection_figure
from radio_assets.report.templates import fill


def render_evidence(claim: dict[str, Any], tokens: Sequence[int], log10_p: Sequence[float]) -> str:
    plan = claim["plan"]
    series = Series(plan["test"], None, plan["h"], tokens, log10_p)
    threshold = plan["alpha"] / plan.get("cells", len(LOOKS))
    figure = data_uri(detection_figure([series], threshold, marked="suspect"))
    return fill("evidence.html", claim=claim, plan=plan, result=claim["result"], figure=figure)
