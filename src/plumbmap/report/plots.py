"""Matplotlib pictures for ``demo`` and ``compare``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plumbmap.report import palette
from plumbmap.report.pictures import painter
from plumbmap.scenes.scene import Scene


def before_and_after(path: Path, scene: Scene, layers: Mapping[str, gpd.GeoDataFrame], titles: Sequence[str]) -> None:
    figure = Figure(figsize=(11, 5.8), dpi=110, layout="constrained")
    left, bottom, right, top = scene.grid.bounds
    picture = painter(scene, scene.grid.window)(scene.grid.window)
    for axes, title, name, colour in zip(
        figure.subplots(1, 2), titles, ("original", "refined"), (palette.BEFORE, palette.AFTER)
    ):
        axes.imshow(picture, extent=(left, right, bottom, top))
        if name == "refined":
            layers["band"].plot(ax=axes, color=colour, alpha=0.35)
        layers[name].plot(ax=axes, color=colour, linewidth=1.1)
        axes.set(title=title, xlim=(left, (left + right) / 2), ylim=((bottom + top) / 2, top))
        axes.set_axis_off()
    figure.savefig(path)


def comparison(path: Path, runs: pd.DataFrame, scores: Sequence[str], curves: Sequence[Mapping[str, Any]]) -> None:
    """A panel for each score, with a dot for each seed; then the rounds, where there are any."""
    by_round = ("iou", "sigma_px") if curves else ()
    count, names = len(scores) + len(by_round), list(dict.fromkeys(runs["name"]))
    figure = Figure(figsize=(12, (2.2 + 0.15 * len(names)) * -(-count // 3)), dpi=100, layout="constrained")
    panels = [figure.add_subplot(-(-count // 3), 3, i + 1) for i in range(count)]
    for axes, score in zip(panels, scores):
        axes.barh(np.arange(len(names)), runs.groupby("name")[score].mean()[names], color=palette.EXTENT[1])
        axes.plot(runs[score], runs["name"].map(names.index), "k.")
        axes.set_yticks(np.arange(len(names)), names, parse_math=False)
        axes.set(title=score, ylim=(len(names) - 0.5, -0.5))
    for axes, score in zip(panels[len(scores) :], by_round):
        for name, rounds in pd.DataFrame(curves).groupby("name", sort=False):
            axes.plot(rounds.groupby("round")[score].mean(), marker=".", label=name)
        axes.set(title=f"{score} by round")
        axes.legend(fontsize=7)
    figure.savefig(path)
