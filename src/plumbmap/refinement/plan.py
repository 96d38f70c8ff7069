"""From a scene, labels and settings to everything that the rounds need, with the defaults that the data suggest."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.alignment.kernel import NEW_GROUND, OWN_GROUND
from plumbmap.alignment.layout import MAX_WHOLE_STATIONS, Layout, Roles, require_few_enough
from plumbmap.alignment.regions import Atlas, Sample
from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.io.placement import datum_step, densified, in_pixels, require_overlap
from plumbmap.io.vectors import crs_of, matching
from plumbmap.models.channels import Inputs
from plumbmap.models.model import MAX_CLASSES, Description, Model
from plumbmap.models.packaged import FeatureModel
from plumbmap.models.reading import as_trained, fit_inputs
from plumbmap.networks.architectures import widths_of
from plumbmap.networks.network import Architecture
from plumbmap.refinement.corridor import Block, Corridor, Reader, chequerboard, large_blocks, pixels_of
from plumbmap.refinement.learner import Learner, default_steps, predictor_for
from plumbmap.refinement.methods import METHODS
from plumbmap.refinement.methods.method import Given, Method
from plumbmap.refinement.predictions import Predictions
from plumbmap.refinement.recognition import FirstLook
from plumbmap.runs.memory import forget_cached, release_freed_memory
from plumbmap.scenes.scene import Scene
from plumbmap.settings import RefineSettings
from plumbmap.training import labels as label_io

MAX_SHIFT_PX = 1000
WORKING_SHIFT_PX = 64
WORKING_WIDTH_PX = 16
"""The image is read at a coarser pixel size if the largest shift or the usual width would span more than these."""
SPACING_PX = (0.25, 64)
SAMPLE_PX = 96
"""Side of the squares around the labels from which the bands' scaling is taken."""
LEVELS = 3
"""Of a compact network that learns from the labels alone."""
ADAPT_FROM_PX = {1: 8_000, 2: 40_000}
"""Of line, and of outline, which crowds more onto the same ground. With less, a minute of training gains little."""
ALL_TURNS_PX = 1_500_000
"""Up to this many pixels a model looks four ways, and beyond it two."""


@dataclass(frozen=True, eq=False)
class Plan:
    scene: Scene
    """On the working grid: north up, square pixels."""
    original: Scene
    """As it was given."""
    frame: gpd.GeoDataFrame
    layout: Layout
    classes: tuple[str, ...]
    asked: RefineSettings
    """With ``max_shift`` filled in."""
    datum: str | None
    model: Model | FeatureModel | None
    """The user's model, a packaged one, or none."""

    @property
    def pixel_size(self) -> float:
        return self.scene.grid.pixel_size

    @property
    def feature(self) -> str:
        """What the labels are taken to be."""
        if isinstance(self.model, FeatureModel):
            return self.model.feature
        return "other" if self.asked.feature == "auto" else self.asked.feature

    @cached_property
    def sample(self) -> Sample | None:
        """Of a large layer. The networks are chosen and taught on it, so that costs the same for any such layer."""
        sample = Atlas(self.layout).sample() if self.asked.method == "field" else None
        if sample:
            forget_cached(self.layout, self.layout.paths)
        return sample

    @property
    def studied(self) -> Layout:
        """The sample, or else all the labels."""
        return self.sample.excerpt.layout if self.sample else self.layout

    @property
    def length_px(self) -> float:
        return float(self.layout.stations.stretch[self.layout.visible].sum())

    @property
    def adapts(self) -> bool:
        """Whether a packaged model is to teach networks of the job's own, which take over if they prove better."""
        if not isinstance(self.model, FeatureModel):
            return False
        return self.length_px > ADAPT_FROM_PX[self.model.dimension] or bool(self.asked.steps)

    @cached_property
    def settings(self) -> RefineSettings:
        """With the defaults filled in; but ``width`` stays None if it is to be measured, and ``steps`` without any."""
        steps = default_steps(self.length_px, self.asked) if self.model is None or self.adapts else None
        loss = self.asked.loss or METHODS[self.asked.method].default_loss
        return self.asked.model_copy(update={"steps": self.asked.steps or steps, "loss": loss})

    @cached_property
    def given(self) -> Given | None:
        """The model, and its first look at the labels, which is taken when it is asked for."""
        if self.model is None:
            return None
        if isinstance(self.model, FeatureModel):
            name = self.model.name
            model = self.model.for_scene(self._inputs, self.pixel_size if self.scene.grid.crs else None)
        else:
            name = "given"
            model = self.model
        blocks = large_blocks(self.studied)
        turns = self._turns(blocks)
        predictor = predictor_for(model.network, len(self.classes), self.settings)
        reader = Reader(self.scene, model.description.inputs)
        predictions = Predictions(reader, blocks, self.settings, [predictor], turns=turns, kept={})
        if name == "given":
            return Given(model, name, predictions, FirstLook(self.studied, predictions, OWN_GROUND))
        scaled = self.scene.grid.crs is not None or self.asked.feature != "auto"
        return Given(model, name, predictions, FirstLook(self.studied, predictions, NEW_GROUND, scaled), self.adapts)

    def _turns(self, blocks: list[Block]) -> int:
        """The views that the model takes. A lean does no harm if it only shows new networks a sample of footprints."""
        if self.sample and self.adapts and self.layout.is_rigid:
            return 1
        return 4 if pixels_of(blocks) < ALL_TURNS_PX else 2

    def method(self, checkpoints: Path) -> Method:
        description = self.given.model.description if self.given and not self.adapts else self._untrained()
        learner = Learner(self._corridor(description.inputs), description, self.settings, checkpoints)
        return METHODS[self.settings.method](self.layout, learner, self.pixel_size, self.given, self.sample)

    @cached_property
    def _areas(self) -> list[Area]:
        return [label_io.complete_area(area, self.scene) for area in (self.asked.complete, self.asked.withhold)]

    @cached_property
    def _folds(self) -> list[Block]:
        return chequerboard(self.studied, self._areas[0], self.asked.seed)

    def _corridor(self, inputs: Inputs) -> Corridor:
        complete, withheld = self._areas
        if self.sample:
            withheld = Area(np.append(withheld.shapes, shapely.get_parts(self.sample.rest)))
        return Corridor(Reader(self.scene, inputs), self._folds, complete, withheld, self.settings)

    @cached_property
    def _inputs(self) -> Inputs:
        middles = [block.window.grown(-(min(block.window.shape) - SAMPLE_PX) // 2) for block in self._folds]
        squares = [Window(middle.row, middle.col, SAMPLE_PX, SAMPLE_PX) for middle in middles]
        return fit_inputs([(self.scene, square) for square in squares], contrast=False)

    def _untrained(self) -> Description:
        settings = self.settings
        traces = METHODS[settings.method].traces
        inputs = self._inputs.model_copy(update={"contrast": True})
        architecture = Architecture(
            name=settings.network,
            uncertainty=settings.uncertainty,
            widths=widths_of(settings.network, LEVELS),
            dropout=settings.dropout,
            inputs=inputs.channels,
            outputs=len(self.classes) * (2 if traces else 1),
        )
        pixel_size = (self.pixel_size, self.pixel_size) if self.scene.grid.crs else None
        return Description(
            network=architecture, inputs=inputs, classes=self.classes, traces=traces, pixel_size=pixel_size
        )


def default_max_shift(pixel_size: float, georeferenced: bool) -> float:
    """25 pixels at 1 m. Labels do not get better with the imagery, so it is more pixels on finer images."""
    pixels = np.clip(25 * pixel_size**-0.3, 10, 60) if georeferenced else 25
    return float(f"{pixels * pixel_size:.2g}")


def plan_with(
    original: Scene, frame: gpd.GeoDataFrame, label: str, settings: RefineSettings, model: Model | FeatureModel | None
) -> Plan:
    """The plan for refining ``frame``, which messages call ``label``, with this model or with none."""
    method = METHODS[settings.method]
    georeferenced = original.grid.crs is not None
    max_shift = settings.max_shift or default_max_shift(original.grid.pixel_size, georeferenced)
    settings = settings.model_copy(update={"max_shift": max_shift})
    scene = as_trained(original, model.description) if isinstance(model, Model) else original
    widths = label_io.widths(frame, settings, label_io.DEFAULT_WIDTH_PX * scene.grid.pixel_size)
    leading = ~matching(frame, settings.follow)
    usual_width = float(np.median(widths[leading])) if leading.any() else 0.0
    scene = scene.on(scene.grid.upright(_working_size(scene, max_shift, usual_width, model)))
    size = scene.grid.pixel_size
    if isinstance(model, FeatureModel) and settings.width is None and settings.width_field is None:
        widths = np.full(len(frame), label_io.DEFAULT_WIDTH_PX * size)
    given = densified(frame, label, scene)
    pixels = in_pixels(gpd.GeoDataFrame(geometry=given, crs=frame.crs), label, scene)
    require_overlap(pixels, frame, label, scene)
    classes, roles = _roles(frame, settings, model, widths / 2 / size)
    spacing = settings.spacing / size if settings.spacing else method.default_spacing(max_shift / size)
    for name, length in (("spacing", spacing), ("candidate-step", (settings.candidate_step or size) / size)):
        if not SPACING_PX[0] <= length <= SPACING_PX[1]:
            raise InputError(f"--{name} is {length:.3g} pixels; it must be from {SPACING_PX[0]} to {SPACING_PX[1]}.")
    shape = method.shape(settings.shape)
    if shape in ("auto", "shift"):
        shape = model.shape if isinstance(model, FeatureModel) else "auto"
    layout = Layout.build(
        pixels, given, roles, scene.outline, max_shift / size, spacing, shape, size if georeferenced else None
    )
    if settings.method != "field":
        require_few_enough(len(layout.stations), MAX_WHOLE_STATIONS)
    del pixels
    release_freed_memory()
    if not layout.visible.any():
        raise InputError(f"--select and --follow leave no feature of {label} to look for in {scene.label}.")
    return Plan(scene, original, frame, layout, classes, settings, datum_step(crs_of(frame), original.grid), model)


def _working_size(scene: Scene, max_shift: float, width: float, model: Model | FeatureModel | None) -> float:
    """The side of the pixels that the method works on."""
    native = scene.grid.pixel_size
    fixed = isinstance(model, Model)
    if not 0.1 <= max_shift / native <= (2 * WORKING_SHIFT_PX if fixed else MAX_SHIFT_PX):
        raise InputError(
            f"--max-shift {max_shift:g} is {max_shift / native:,.4g} pixels of {scene.label}; it must be from 0.1 to "
            f"{MAX_SHIFT_PX} ({2 * WORKING_SHIFT_PX} with --model). Distances are in metres where there is a CRS."
        )
    if width / native > MAX_SHIFT_PX:
        raise InputError(f"A width of {width:g} is {width / native:,.0f} pixels; the limit is {MAX_SHIFT_PX}.")
    if fixed:
        return native
    if isinstance(model, FeatureModel) and scene.grid.crs:
        native = float(np.clip(native, *model.pixel_size))
    return max(native, max_shift / WORKING_SHIFT_PX, width / WORKING_WIDTH_PX)


def _roles(
    frame: gpd.GeoDataFrame, settings: RefineSettings, model: Model | FeatureModel | None, half_width: np.ndarray
) -> tuple[tuple[str, ...], Roles]:
    trusted = matching(frame, settings.lock)
    left_out = ~matching(frame, settings.select) & bool(settings.select)
    unseen = (matching(frame, settings.follow) | left_out) & ~trusted
    # A feature that is never looked for makes no class.
    classes, seen_kind = _classes(frame[~unseen], settings, model)
    kind = np.zeros(len(frame), int)
    kind[~unseen] = seen_kind
    return classes, Roles(kind, half_width, trusted | left_out, unseen)


def _classes(
    frame: gpd.GeoDataFrame, settings: RefineSettings, model: Model | FeatureModel | None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The names of the classes, and the number of each row's."""
    names, kind = np.unique(label_io.class_names(frame, settings.class_field), return_inverse=True)
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"The field {settings.class_field} has {len(names)} values; the limit is {MAX_CLASSES} classes."
        )
    if model is None:
        return tuple(names.tolist()), kind
    known = (model.feature,) if isinstance(model, FeatureModel) else model.description.classes
    if len(known) == 1:
        return known, np.zeros(len(frame), int)
    if not set(names) <= set(known):
        raise InputError(f"The model's classes are {', '.join(known)}. Give a --class-field with those values.")
    return known, np.array([known.index(name) for name in names], int)[kind]
