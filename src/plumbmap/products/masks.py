"""Normal water and excluded ground, from vectors, a raster or an earlier result."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from plumbmap.addresses import is_address
from plumbmap.codes import LIKELY, NORMAL, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.io.placement import open_polygons
from plumbmap.io.vectors import is_vector, label_of
from plumbmap.notices import warn
from plumbmap.runs.result import Result
from plumbmap.scenes.bands import words
from plumbmap.scenes.masks import UNKNOWN, WHITE, MaskLabels, open_mask
from plumbmap.scenes.sampling import spread
from plumbmap.scenes.scene import Scene

NORMAL_PERCENT = 50
MONTHS = 12
PERCENT_WORDS = {"occurrence", "occurence", "percent", "frequency"}
CLASS_WORDS = {"landcover", "cover", "worldcover", "lulc", "nlcd", "corine", "clc", "transitions", "recurrence"}
LEGENDS = (
    {10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100},  # ESA WorldCover and GlobeLand30
    {11, 12, 21, 22, 23, 24, 31, 41, 42, 43, 51, 52, 71, 72, 73, 74, 81, 82, 90, 95},  # NLCD
)
FEWEST_LEGEND_CLASSES = 4
MOST_LEGEND_CLASSES = 44
"""CORINE's, the longest legend in common use."""
LEAST_NEVER_WET = 0.1
"""In an occurrence map some of the dry ground is 0 or blank. A map of land cover gives all of it a class."""

DRY_ABOVE_DB = {"vv": -13.0, "vh": -21.0}
"""Ground that is brighter than this in each polarisation is not open water. Wind brightens only VV."""
SMOOTHING_PX = 7
LEAST_DRY_SHARE = 0.05
MOST_DRY_MARKED = 0.75


@dataclass(frozen=True, eq=False)
class Mask:
    """Polygons, or the codes ``low`` to ``high`` of a raster."""

    source: Area | MaskLabels
    low: int = 1
    high: int = 2**31 - 1

    def read(self, window: Window) -> np.ndarray:
        """Where the mask holds."""
        values = self.source.read(window)
        return values if values.dtype == bool else (values >= self.low) & (values <= self.high)

    def covers(self, window: Window) -> np.ndarray:
        """Where the mask says anything, be it yes or no."""
        if isinstance(self.source, MaskLabels):
            return self.source.read(window) != UNKNOWN
        return np.ones(window.shape, bool)


def mask_file(source: Any) -> Any:
    """An earlier result stands for its extent layer."""
    if isinstance(source, Result):
        return source.folder / "extent.tif"
    is_path = isinstance(source, str | Path) and not is_address(source)
    is_folder = is_path and Path(source).is_dir() and not is_vector(source)
    return Result.open(source).folder / "extent.tif" if is_folder else source


def open_area(source: Any, scene: Scene, *, water: bool) -> Mask | None:
    """Excluded ground or, with ``water``, normal water, which is checked against the scene."""
    if source is None:
        return None
    if is_vector(source):
        name = label_of(source)
        area = open_polygons(source, scene)
        if not len(area.tree.query(scene.grid.window.box, "intersects")):
            warn("%s has no polygon inside %s.", name, scene.label)
        mask = Mask(area)
    else:
        labels = open_mask(mask_file(source), scene, must_overlap=False)
        name = labels.source.label
        if not labels.touches(scene.grid.window):
            warn("%s does not reach %s.", name, scene.label)
            return Mask(labels)
        if labels.source.tags.get("plumbmap_layer") == "extent":
            return Mask(labels, LIKELY, NORMAL if water else SURE)
        mask = Mask(labels, *_water_codes(labels, scene)) if water else Mask(labels)
    if water:
        _require_water(mask, scene, name)
    return mask


def _water_codes(labels: MaskLabels, scene: Scene) -> tuple[int, int]:
    """The lowest and highest code that mean normal water, from every code under the scene and a sample of the rest."""
    source = labels.source
    counts: Counter[int] = Counter()
    for codes in labels.every_code():
        found, sizes = np.unique(codes[codes > 0], return_counts=True)
        counts.update(dict(zip(found.tolist(), sizes.tolist())))
    if not counts or labels.paint:
        return 1, WHITE
    elsewhere = np.unique(np.nan_to_num(source.stored(spread(source.grid, 12))))
    present = (counts.keys() | set(elsewhere[elsewhere > 0].astype(int).tolist())) - {WHITE}
    hints = set(words(" ".join([source.label, *source.names, source.layers[0].unit_tag])))
    if not present:
        return WHITE, WHITE
    top = max(present)
    if "seasonality" in hints and top <= MONTHS and top > 1:
        warn("%s is read as months of water in a year; %d or more count as normal water.", source.label, MONTHS // 2)
        return MONTHS // 2, MONTHS
    if len(present) == 1 and (top == 1 or top >= NORMAL_PERCENT):
        return top, top
    if top <= 100 and (hints & PERCENT_WORDS or _is_occurrence(labels, present, hints, scene)):
        warn(
            "%s is read as water occurrence in percent; %d or more counts as normal water.",
            source.label,
            NORMAL_PERCENT,
        )
        return NORMAL_PERCENT, 100
    shown = ", ".join(map(str, sorted(present)[:12]))
    raise InputError(
        f"{source.label} has the classes {shown}, and it is unclear which are water. Give a mask of 0 for land and 1 "
        "for water. If it is occurrence in percent or seasonality in months, put that word in its name."
    )


def _is_occurrence(labels: MaskLabels, present: set[int], hints: set[str], scene: Scene) -> bool:
    if max(present) <= MONTHS or len(present) == 1 or hints & CLASS_WORDS:
        return False
    if len(present) >= FEWEST_LEGEND_CLASSES and any(present <= legend for legend in LEGENDS):
        return False
    if len(present) > MOST_LEGEND_CLASSES:
        return True
    windows = spread(scene.grid.covering(labels.source.grid).overlap(scene.grid.window), 6, area=scene.area)
    codes = np.stack([labels.read(window) for window in windows])
    dry = _dry_ground(scene, windows)
    if dry.mean() < LEAST_DRY_SHARE and not any(present <= legend for legend in LEGENDS):
        return True  # with no dry ground in sight, no 0 is to be expected
    land = codes[dry] if dry.mean() >= LEAST_DRY_SHARE else codes
    return bool(np.isin(land, (0, UNKNOWN, WHITE)).mean() >= LEAST_NEVER_WET)


def _dry_ground(scene: Scene, windows: list[Window]) -> np.ndarray:
    """Where radar shows no open water, as ``(window, row, col)``. Nowhere, if the scene has no VV."""
    if "vv" not in scene.names:
        return np.zeros((len(windows), *windows[0].shape), bool)
    radar = scene.bound([name for name in DRY_ABOVE_DB if name in scene.names])
    values = np.stack(radar.each(radar.read, windows), axis=1)
    limits = np.reshape([DRY_ABOVE_DB[name] for name in radar.names], (-1, 1, 1, 1))
    margins = np.nan_to_num(values - limits, nan=-100)
    return (ndimage.uniform_filter(margins, SMOOTHING_PX, axes=(2, 3)) > 0).all(axis=0)


def _require_water(mask: Mask, scene: Scene, name: str) -> None:
    """A mask of the land would erase the flood. It gives itself away by covering the ground that is dry."""
    windows = scene.squares(6)
    covered = np.stack([mask.covers(window) for window in windows])
    marked = np.stack([mask.read(window) for window in windows])
    dry = _dry_ground(scene, windows)
    if dry.mean() < LEAST_DRY_SHARE or (marked & dry).sum() < LEAST_DRY_SHARE * dry.sum():
        return
    # Where all that a raster covers is marked, its nodata may be the "no": then all dry ground counts.
    considered = dry & covered if (covered & ~marked).any() else dry
    share = marked[considered].mean()
    rest = covered & ~marked
    is_darker = rest.any() and dry[marked].mean() < dry[rest].mean()  # as a windy sea beside a little land is
    if share > MOST_DRY_MARKED and not is_darker:
        raise InputError(
            f"{name} marks {share:.0%} of the ground that {scene.label} shows as dry, so it seems to be the land. "
            "Normal water must mark the water: invert it."
        )
