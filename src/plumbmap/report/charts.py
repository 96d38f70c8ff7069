"""Line charts for the reports."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plumbmap.report.render import encoded_url

LINES = (("#0a5fb4", "-"), ("#d55e00", "--"), ("#555555", ":"))
SIZE_IN = (4.2, 2.8)
STYLE = {"font.size": 8.5, "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}


class Chart(NamedTuple):
    """A drawn chart, as a data URL."""

    title: str
    url: str


def chart(
    title: str, x_label: str, rows: Sequence[Mapping[str, Any]], x: str, lines: Mapping[str, str]
) -> Chart | None:
    """A line chart of ``rows``; ``lines`` maps a column to its name in the legend.

    One row makes no line, so it gives None, without the cost of loading Matplotlib.
    """
    if len(rows) < 2:
        return None
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    from plumbmap.report.drawing import own_style

    def column(name: str) -> np.ndarray:
        return np.array([row[name] for row in rows], float)

    with own_style(STYLE):
        figure = Figure(figsize=SIZE_IN)
        axes = figure.add_axes((0.13, 0.16, 0.84, 0.73), xlabel=x_label)
        for (name, label), (colour, dashes) in zip(lines.items(), LINES):
            axes.plot(column(x), column(name), dashes, color=colour, label=label)
        axes.set_title(title, loc="left", weight="bold", y=1)
        axes.set_ylim(bottom=min(axes.dataLim.ymin, 0))
        axes.locator_params("y", nbins=5)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=isinstance(rows[0][x], int)))
        axes.grid(axis="y", color="#dde1e8")
        axes.legend(frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg")
    return Chart(title, encoded_url(svg.getvalue(), "image/svg+xml"))


def reliability(curve: Sequence[Mapping[str, Any]]) -> Chart | None:
    """The observed share of the class against its predicted probability."""
    lines = {"observed": "observed share", "predicted": "perfect"}
    return chart("Reliability", "predicted probability", curve, "predicted", lines)
