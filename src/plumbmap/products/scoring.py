"""A finished map against a reference, counted tile by tile."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plumbmap.codes import EXCLUDED, LIKELY, NODATA, NORMAL, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.inference.blocks import DEFAULT_WORKERS, side_by_side
from plumbmap.io.tile_store import TileStore
from plumbmap.metrics import pixels
from plumbmap.metrics.pixels import CASES, PERCENTS
from plumbmap.runs.result import Result
from plumbmap.runs.summaries import MapSummary
from plumbmap.scenes.images import open_source
from plumbmap.scenes.masks import UNKNOWN, MaskLabels
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import Source
from plumbmap.settings import EvaluateSettings
from plumbmap.training.labels import Labels, complete_area, open_labels

TILE_PX = 1024
PICTURE_PX = 300
MOST_PICTURES = 8


class _Ground(NamedTuple):
    """One map with its reference."""

    layers: Mapping[str, Source]
    labels: Labels
    within: Area
    codes_by_percent: np.ndarray
    cases: TileStore


class _Tile(NamedTuple):
    counts: pixels.Counts
    mask_values: list[int]
    """Those of the scored pixels, other than the background's."""
    picture: np.ndarray | None
    """Of the cases, if the tile has any class or error."""


@dataclass
class Scorer:
    """Scores the maps of one model: a scene's, or those of every chip of a table."""

    classes: Sequence[str]
    settings: EvaluateSettings
    alone: bool
    """Whether there is one map only, which the reference must then overlap."""
    pictures: list[tuple[str, np.ndarray]] = field(default_factory=list)
    """Captioned pieces of the maps of cases, for the report."""
    _mask_values: set[int] = field(default_factory=set)

    def count(self, result: Result[MapSummary], reference: object, folder: Path) -> tuple[pixels.Counts, TileStore]:
        """The counts, and the map of the four cases as tiles in ``folder``."""
        ground = self._open(result, reference, folder)
        windows = ground.cases.windows
        folder.mkdir(parents=True, exist_ok=True)
        total = None
        with side_by_side(DEFAULT_WORKERS) as pool:
            for window, tile in zip(windows, pool.map(partial(self._tile, ground), windows)):
                total = total + tile.counts if total else tile.counts
                if isinstance(ground.labels, MaskLabels):
                    self._require_one_class(tile.mask_values)
                if tile.picture is not None and len(self.pictures) < MOST_PICTURES:
                    self.pictures.append((f"{folder.name}, from row {window.row}, column {window.col}", tile.picture))
        assert total is not None
        return total, ground.cases

    def _open(self, result: Result[MapSummary], reference: object, folder: Path) -> _Ground:
        settings = self.settings
        certainty = settings.certainty_from
        if f"{certainty}.tif" not in result.run["outputs"]:
            raise InputError(f"{result.folder} has no {certainty} layer. Predict with --layers {certainty}.")
        names = ["extent", "probability", certainty]
        if len(self.classes) > 1:
            if settings.class_values:
                raise InputError("--class-values is for a result of one class, and this has several.")
            names.append("classes")
        layers = {name: open_source(result.folder / f"{name}.tif") for name in names}
        extent = layers["extent"]
        scene = Scene((extent,), extent.names, extent.grid)
        ignored = tuple(value for value in settings.ignore if value not in settings.class_values)
        labels = open_labels(reference, scene, settings, ignored, "all", alone=self.alone)
        self._check(labels)
        within = complete_area("all" if settings.within is None else settings.within, scene)
        thresholds = list(result.summary["thresholds"].values())
        codes_by_percent = np.digitize(np.arange(PERCENTS) / 100, thresholds).astype(np.uint8)
        cases = TileStore(folder, extent.grid, {"cases": 1}, TILE_PX // settings.patch * settings.patch)
        return _Ground(layers, labels, within, codes_by_percent, cases)

    def _check(self, labels: Labels) -> None:
        if not isinstance(labels, MaskLabels):
            if self.settings.class_values:
                raise InputError("--class-values is for a reference that is a mask, and this is vectors.")
            return
        settled = "ignore" in self.settings.model_fields_set or self.settings.class_values
        if not settled and labels.is_black_and_white:
            raise InputError(
                f"{labels.source.label} holds only 0 and 255. "
                "Pass --ignore 255 if 255 means unknown, or --ignore '' if it is the class."
            )

    def _require_one_class(self, values: Sequence[int]) -> None:
        """Over all masks so far, since one chip may be all land and the next all water."""
        self._mask_values.update(values)
        if len(self.classes) == 1 and len(self._mask_values) > 1 and not self.settings.class_values:
            found = ", ".join(map(str, sorted(self._mask_values)[:10]))
            raise InputError(
                f"The reference has the values {found}, and the result has the one class {self.classes[0]}. "
                "Pass those that are this class as --class-values, and those that mean unknown as --ignore."
            )

    def _tile(self, ground: _Ground, window: Window) -> _Tile:
        settings = self.settings
        part = ground.cases.grid.part(window)
        read = {name: np.fmin(source.read(part), NODATA).astype(np.uint8) for name, source in ground.layers.items()}
        extent = read["extent"][0]
        certainty = read[settings.certainty_from][0]
        percent = np.minimum(read["probability"].sum(0, dtype=np.int16), 100)
        codes = ground.labels.read(window)
        known = (codes != UNKNOWN) & (extent < EXCLUDED) & ground.within.read(window)
        normal = extent == NORMAL
        extent[normal] = ground.codes_by_percent[percent[normal]]  # hidden, but the model said something there too
        best = read["classes"][0] if "classes" in read else (extent >= LIKELY).view(np.uint8)
        truth = self._class_numbers(ground.labels, codes)
        right = best == truth
        threshold = round(100 * settings.threshold, 6)
        cases = np.where(known, pixels.case_codes(~right, certainty < threshold), np.uint8(NODATA))
        ground.cases.write(window, {"cases": cases[None]})
        true = truth[known]
        size = len(self.classes) + 1
        counts = pixels.Counts(
            confusion=pixels.count((size, size), true, best[known]),
            by_percent=pixels.count((2, PERCENTS), true > 0, percent[known]),
            by_certainty=pixels.count((2, PERCENTS), right[known], certainty[known]),
            by_extent=pixels.count((2, SURE + 1), true > 0, extent[known]),
            cases=pixels.count((size, len(CASES)), true, cases[known]),
            patches=pixels.patch_cases(right, certainty, known, settings.patch, settings.patch_accuracy, threshold),
        )
        step = math.ceil(max(window.shape) / PICTURE_PX)
        shown = len(self.pictures) < MOST_PICTURES and (true.any() or not right[known].all())
        picture = cases[::step, ::step].copy() if shown else None
        return _Tile(counts, np.unique(codes[known & (codes > 0)]).tolist(), picture)

    def _class_numbers(self, labels: Labels, codes: np.ndarray) -> np.ndarray:
        """The reference's codes as places among the result's classes, from 1."""
        if self.settings.class_values:
            return np.isin(codes, self.settings.class_values).view(np.uint8)
        if len(self.classes) == 1:
            return np.minimum(codes, 1)
        numbers = codes.copy()
        for code in np.unique(codes[codes > 0]).tolist():
            name = labels.name(code)
            if name not in self.classes:
                raise InputError(
                    f"The reference has the class {name}; the model has {', '.join(self.classes)}. Check --class-field."
                )
            numbers[codes == code] = self.classes.index(name) + 1
        return numbers
