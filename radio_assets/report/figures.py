"""The figures of a grid. They use no pyplot, which keeps global state and wants a screen."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from radio_assets.study.grid import spell

_PANELS_A_ROW = 4


@dataclass(frozen=True, slots=True)
class Series:
    """One test's curve on one student. δ is 0 for the control, and None if the scheme has none."""

    test: str
    delta: float | None
    h: int
    tokens: Sequence[int]
    log10_p: Sequence[float]


def encode(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    # TrueType, because publishers refuse the Type 3 fonts that a PDF would have.
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format=suffix, dpi=110)
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(encode(figure, 'png')).decode()}"


def student_label(delta: float | None, marked: str = "marked") -> str:
    return f"δ = {spell(delta)}" if delta else "control" if delta == 0 else marked


def detection_figure(series: Sequence[Series], alpha: float, marked: str = "marked") -> Figure:
    """log10 p against tokens: a panel for each test and h, and a line for each δ."""
    panels = sorted({(line.test, line.h) for line in series})
    deltas = sorted({line.delta for line in series if line.delta})
    shades = colormaps["plasma"](np.linspace(0, 0.8, len(deltas)))[::-1]
    colours: dict[float | None, Any] = {0: "0.45", None: "#a63603"}
    colours.update(zip(deltas, map(tuple, shades), strict=True))
    windows = len({h for _, h in panels})
    columns = min(_PANELS_A_ROW, windows if windows > 1 else min(3, len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = max(3 * columns, 8), 2.5 * rows + 0.8
    # Margins in inches. Having matplotlib find them takes most of the time of a small study.
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(0.9 / width, 0.6 / height, 1 - 0.15 / width, 1 - 0.7 / height, 0.3, 0.4)
    legend = {}
    for index, (test, h) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index, title=f"{test}, h = {h}")
        for line in series:
            if (line.test, line.h) == (test, h):
                (legend[student_label(line.delta, marked)],) = axes.plot(
                    line.tokens, line.log10_p, color=colours[line.delta], marker=".", markevery=[-1]
                )
        threshold = axes.axhline(math.log10(alpha), color="black", linestyle=":", linewidth=1)
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    legend[f"p = {alpha:g}"] = threshold
    figure.legend(legend.values(), legend, loc="upper center", ncols=6, frameon=False)
    figure.supxlabel("tokens tested", y=0.08 / height, fontsize="medium")
    figure.supylabel("log10 p (lower is stronger)", x=0.08 / width, fontsize="medium")
    return figure


def heat_map(log10_p: Mapping[tuple[float | None, int], float], alpha: float) -> Figure:
    """The last log10 p of each `(δ, h)`."""
    deltas = sorted({delta for delta, _ in log10_p}, key=lambda d: math.inf if d is None else d)
    windows = sorted({h for _, h in log10_p})
    values = np.array([[log10_p.get((delta, h), np.nan) for h in windows] for delta in deltas])
    size = (1.6 + 1.1 * len(windows), 0.7 + 0.55 * len(deltas))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot()
    threshold = -math.log10(alpha)
    scale = SymLogNorm(threshold, vmin=0, vmax=max(3 * threshold, np.nanmax(-values)))
    axes.imshow(-values, cmap="Oranges", norm=scale, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if scale(-value) > 0.6 else "black"
            weight = "bold" if -value > threshold else "normal"
            text = f"{value:z.1f}"
            axes.text(column, row, text, ha="center", va="center", color=colour, weight=weight)
    axes.set_xticks(range(len(windows)), [f"h = {h}" for h in windows])
    axes.set_yticks(range(len(deltas)), map(student_label, deltas))
    return figure


def loss_figure(losses: Sequence[float]) -> Figure:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="loss on answer tokens")
    axes.plot(range(1, len(losses) + 1), losses, marker=".", markevery=[-1])
    axes.spines[["top", "right"]].set_visible(False)
    return figure
