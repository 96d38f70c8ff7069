"""Matplotlib pictures for ``demo`` and ``compare``."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from shapely.plotting import patch_from_polygon

from plumbmap.codes import POSSIBLE
from plumbmap.geometry.shapes import simple_parts
from plumbmap.report import palette
from plumbmap.report.drawing import own_style
from plumbmap.report.pictures import painter
from plumbmap.scenes.scene import Scene

PANELS_ACROSS = 3
BY_ROUND = ("iou", "sigma_px")


@own_style()
def before_and_after(path: Path, scene: Scene, layers: Mapping[str, gpd.GeoDataFrame], titles: Sequence[str]) -> None:
    """The upper left quarter of the scene twice: with the ``original`` lines, and the ``refined`` in their ``band``."""
    figure = Figure(figsize=(11, 5.8), dpi=110, layout="constrained")
    before, after = figure.subplots(1, 2)
    left, bottom, right, top = scene.grid.bounds
    picture = painter(scene, scene.grid.window)(scene.grid.window)
    # GeoDataFrame.plot would open a figure in the caller's pyplot.
    for polygon in simple_parts(layers["band"].geometry.to_numpy())[0]:
        after.add_patch(patch_from_polygon(polygon, facecolor=palette.AFTER, linewidth=0, alpha=0.35))
    _draw_lines(before, layers["original"], palette.BEFORE)
    _draw_lines(after, layers["refined"], palette.AFTER)
    for axes, title in zip((before, after), titles):
        axes.imshow(picture, extent=(left, right, bottom, top))
        axes.set(title=title, xlim=(left, (left + right) / 2), ylim=((bottom + top) / 2, top))
        axes.set_axis_off()
    figure.savefig(path)


def _draw_lines(axes: Axes, layer: gpd.GeoDataFrame, colour: str) -> None:
    lines, _ = simple_parts(layer.geometry.to_numpy())
    axes.add_collection(LineCollection([shapely.get_coordinates(line) for line in lines], colors=colour, lw=1.1))


@own_style()
def comparison(path: Path, runs: pd.DataFrame, scores: Sequence[str], rounds: Sequence[Mapping[str, Any]]) -> None:
    """A panel for each score, with a dot for each seed; then the rounds, where there are any."""
    by_round = BY_ROUND if rounds else ()
    names = list(dict.fromkeys(runs["name"]))
    count = len(scores) + len(by_round)
    down = math.ceil(count / PANELS_ACROSS)
    figure = Figure(figsize=(12, (2.2 + 0.15 * len(names)) * down), dpi=100, layout="constrained")
    panels = [figure.add_subplot(down, PANELS_ACROSS, i + 1) for i in range(count)]
    for axes, score in zip(panels, scores):
        means = runs.groupby("name")[score].mean()[names]
        axes.barh(np.arange(len(names)), means, color=palette.EXTENT[POSSIBLE])
        axes.plot(runs[score], runs["name"].map(names.index), "k.")
        axes.set_yticks(np.arange(len(names)), names)
        axes.set(title=score, ylim=(len(names) - 0.5, -0.5))
    for axes, score in zip(panels[len(scores) :], by_round):
        for name, own in pd.DataFrame(rounds).groupby("name", sort=False):
            axes.plot(own.groupby("round")[score].mean(), marker=".", label=name)
        axes.set(title=f"{score} by round")
        axes.legend(fontsize=7)
    figure.savefig(path)
