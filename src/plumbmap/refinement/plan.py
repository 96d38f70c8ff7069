"""From a scene, labels and settings to everything that the rounds need, with the defaults that the data suggest."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np

from plumbmap.alignment.layout import Layout, Roles
from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.io.placement import datum_step, in_pixels, require_overlap
from plumbmap.io.vectors import crs_of, geometries, matching
from plumbmap.models.model import MAX_CLASSES, Description, Model
from plumbmap.models.reading import as_trained, fit_inputs
from plumbmap.networks.architectures import widths_of
from plumbmap.networks.network import Architecture
from plumbmap.refinement.corridor import Corridor, Reader, chequerboard
from plumbmap.refinement.learner import Learner, default_steps
from plumbmap.refinement.methods import METHODS
from plumbmap.refinement.methods.method import Method
from plumbmap.scenes.scene import Scene
from plumbmap.settings import RefineSettings
from plumbmap.training import labels as label_io

MAX_SHIFT_PX = 1000
WORKING_SHIFT_PX, WORKING_WIDTH_PX = 64, 16
"""The image is read at a coarser pixel size if the largest shift or the usual width would span more than this."""


@dataclass(frozen=True, eq=False)
class Plan:
    scene: Scene
    """On the working grid: north up, square pixels."""
    frame: gpd.GeoDataFrame
    layout: Layout
    classes: tuple[str, ...]
    settings: RefineSettings
    """With the defaults filled in; but ``width`` stays None if it is to be measured."""
    datum: str | None
    given: Model | None

    @property
    def pixel_size(self) -> float:
        return self.scene.grid.pixel_size

    def method(self, checkpoints: Path) -> Method:
        settings, scene, method = self.settings, self.scene, METHODS[self.settings.method]
        complete = label_io.complete_area(settings.complete, scene)
        blocks = chequerboard(self.layout, complete, settings.seed)
        if self.given:
            description = self.given.description
        else:
            middles = [b.window.grown(-(min(b.window.shape) - 96) // 2) for b in blocks]
            inputs = fit_inputs([(scene, Window(*window[:2], 96, 96)) for window in middles], contrast=True)
            widths = widths_of(settings.network, 3)
            architecture = Architecture(
                name=settings.network, uncertainty=settings.uncertainty, widths=widths, dropout=settings.dropout,
                inputs=inputs.channels, outputs=len(self.classes) * (1 + method.traces),
            )  # fmt: skip
            description = Description(
                network=architecture, inputs=inputs, classes=self.classes, traces=method.traces,
                pixel_size=(self.pixel_size,) * 2 if scene.grid.crs else None,
            )  # fmt: skip
        corridor = Corridor(
            Reader(scene, description.inputs),
            blocks,
            complete,
            label_io.complete_area(settings.withhold, scene),
            settings,
        )
        return method(self.layout, Learner(corridor, description, settings, checkpoints), self.pixel_size, self.given)


def default_max_shift(pixel_size: float, georeferenced: bool) -> float:
    """25 pixels at 1 m. Labels do not get better with the imagery, so it is more pixels on finer images."""
    pixels = np.clip(25 * pixel_size**-0.3, 10, 60) if georeferenced else 25
    return float(f"{pixels * pixel_size:.2g}")


def make_plan(scene: Scene, frame: gpd.GeoDataFrame, label: str, settings: RefineSettings, given: Model | None) -> Plan:
    if given:
        scene = as_trained(scene, given.description)
    native, method = scene.grid.pixel_size, METHODS[settings.method]
    max_shift = settings.max_shift or default_max_shift(native, scene.grid.crs is not None)
    if not 0.1 <= max_shift / native <= (2 * WORKING_SHIFT_PX if given else MAX_SHIFT_PX):
        raise InputError(
            f"--max-shift {max_shift:g} is {max_shift / native:,.4g} pixels of {scene.label}; it must be from 0.1 to "
            f"{MAX_SHIFT_PX} ({2 * WORKING_SHIFT_PX} with --model). Distances are in metres where there is a CRS."
        )
    widths = label_io.widths(frame, settings, label_io.DEFAULT_WIDTH_PX * native)
    usual = float(np.median(widths)) if len(widths) else 0.0
    if usual / native > MAX_SHIFT_PX:
        raise InputError(f"A width of {usual:g} is {usual / native:,.0f} pixels; the limit is {MAX_SHIFT_PX}.")
    size = native if given else max(native, max_shift / WORKING_SHIFT_PX, usual / WORKING_WIDTH_PX)
    scene = scene.on(scene.grid.upright(size))
    size = scene.grid.pixel_size
    pixels = in_pixels(frame, label, scene)
    require_overlap(pixels, frame, label, scene)
    classes, kind = _classes(frame, settings, given)
    trusted, left_out = matching(frame, settings.lock), ~matching(frame, settings.select) & bool(settings.select)
    roles = Roles(kind, widths / 2 / size, trusted | left_out, (matching(frame, settings.follow) | left_out) & ~trusted)
    spacing = settings.spacing / size if settings.spacing else method.default_spacing(max_shift / size)
    for name, length in (("spacing", spacing), ("candidate-step", (settings.candidate_step or size) / size)):
        if not 0.25 <= length <= 64:
            raise InputError(f"--{name} is {length:.3g} pixels; it must be from 0.25 to 64.")
    shape = method.shape(settings.shape)
    layout = Layout.build(pixels, geometries(frame), roles, scene.outline, max_shift / size, spacing, shape)
    if not layout.visible.any():
        raise InputError(f"--select and --follow leave no feature of {label} to look for in {scene.label}.")
    steps = settings.steps or default_steps(layout.stations.stretch[layout.visible].sum())
    used = {"max_shift": max_shift, "steps": steps, "loss": settings.loss or method.default_loss}
    return Plan(
        scene, frame, layout, classes, settings.model_copy(update=used), datum_step(crs_of(frame), scene.grid), given
    )


def _classes(
    frame: gpd.GeoDataFrame, settings: RefineSettings, given: Model | None
) -> tuple[tuple[str, ...], np.ndarray]:
    names, kind = np.unique(label_io.class_names(frame, settings.class_field), return_inverse=True)
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"The field {settings.class_field} has {len(names)} values; the limit is {MAX_CLASSES} classes."
        )
    if given is None:
        return tuple(names.tolist()), kind
    known = given.description.classes
    if len(known) == 1:
        return known, np.zeros(len(frame), int)
    if not set(names) <= set(known):
        raise InputError(f"The model's classes are {', '.join(known)}. Give a --class-field with those values.")
    return known, np.array([known.index(name) for name in names])[kind]
