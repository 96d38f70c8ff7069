"""The run that `predict` and `flood` share: a model on one scene, or on each row of a table."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from plumbmap.addresses import is_address
from plumbmap.api.arguments import Image, ModelSource
from plumbmap.api.map_products import Outputs
from plumbmap.api.results import Prediction
from plumbmap.errors import InputError, OutsideAreaError
from plumbmap.gdal import holds_rasters
from plumbmap.inference.blocks import DEFAULT_WORKERS, cores
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.processes import share_out
from plumbmap.io.area_of_interest import AreaOfInterest
from plumbmap.io.tables import Row, is_table, read_table
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.networks.network import choose_device
from plumbmap.notices import collecting, warn
from plumbmap.products.layers import predicted
from plumbmap.products.masks import mask_file, open_area
from plumbmap.progress import log
from plumbmap.runs.arguments import as_argument
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.inputs import Input
from plumbmap.scenes.context import check_context, open_dem
from plumbmap.scenes.images import open_source
from plumbmap.scenes.scene import Scene
from plumbmap.settings import PredictSettings

MASKS = ("normal_water", "exclude", "zones")
"""Roles in which an earlier result stands for its extent."""
MAY_BE_RASTERS = ("normal_water", "exclude", "assets")
LARGEST_CHIP_PX = 2048**2
FEWEST_SHARED_MAPS = 12
FEWEST_SHARED_LAYERS = 60
"""Rows, with and without products, that take twice the three seconds in which a helper starts."""


class Scenes(NamedTuple):
    """A scene to map, with what it is judged against."""

    image: Scene
    before: list[Scene]
    dem: Scene | None


class Part(NamedTuple):
    """A row of a table, ready to be mapped."""

    row: Row
    scenes: Scenes
    out: Path
    warnings: Sequence[str]
    """Those given while it was opened."""


@dataclass(frozen=True, eq=False)
class Job:
    """A model with its settings and masks, to be run on a scene or on every row of a table."""

    command: str
    model: Model
    settings: PredictSettings
    inputs: dict[str, Any]
    area: AreaOfInterest | None

    @classmethod
    def of(cls, command: str, model: ModelSource, settings: PredictSettings, **given: Any) -> Job:
        """Load the model. ``given`` are the area, the zones, the masks and the assets, by role."""
        if given["zones"] is not None:
            settings = settings.model_copy(update={"products": True})
        inputs = {role: mask_file(source) if role in MASKS else source for role, source in given.items()}
        inputs["model"] = model_source(model)
        area = None if inputs.get("area") is None else AreaOfInterest.open(inputs["area"])
        return cls(command, Model.load(inputs["model"]), settings, inputs, area)

    def run(self, given: Row, out: str | Path | None, overwrite: bool) -> Prediction:
        """Map a scene, or a table. Earlier scenes and a DEM that are given with a table serve rows that name none."""
        with RunFolder(self.command, out, overwrite) as run:
            run.arguments = self._arguments(given)
            summary = self._table(given, run) if is_table(given.image) else self._scene(self._open(given), run)
            return Prediction(*run.finish(self.settings, summary))

    def _arguments(self, row: Row) -> dict[str, Any]:
        given = {"before": row.before or None, "dem": row.dem, **self.inputs}
        arguments = {role: as_argument(source) for role, source in given.items() if source is not None}
        return arguments | {"area": self.area.box} if self.area and self.area.box else arguments

    @cached_property
    def _described(self) -> dict[str, Any]:
        """The inputs as the record and the resume key take them."""
        described = {role: _opened_if_linked(self.inputs.get(role)) for role in MAY_BE_RASTERS}
        if self.area and self.area.box:
            described["area"] = Input(names=[self.area.box], stamps=[self.area.box])
        return self.inputs | described

    def _open(self, row: Row) -> Scenes:
        scene = self._open_image(row.image)
        if row.before and scene.names not in (("vv",), ("vv", "vh")):
            raise InputError(f"--before compares VV and VH, and this model reads {', '.join(scene.names)}.")
        try:
            before = [self._open_image(image) for image in row.before]
            dem = None if row.dem is None else open_dem(row.dem, scene, self.settings, self.area)
        except OutsideAreaError as error:  # which is no reason to leave the row out
            raise InputError(str(error)) from None
        if self.area:
            self.area.check_reach(scene.area, scene.grid)
        check_context(scene, before, dem)
        return Scenes(scene, before, dem)

    def _open_image(self, image: Image) -> Scene:
        inputs = self.model.description.inputs
        return open_for(image, self.model.description, self.settings, self.area).bound(inputs.names, inputs.optional)

    def _table(self, given: Row, run: RunFolder) -> dict[str, Any]:
        table = given.image
        listed = read_table(table, labelled=False, with_context=self.command == "flood")
        stem, uses = Counter(row.stem.lower() for row in listed).most_common(1)[0]
        if uses > 1:
            raise InputError(f"{Path(table).name} has {uses} images named {stem}, whose results would share a folder.")
        rows = {row.stem: replace(row, before=row.before or given.before, dem=row.dem or given.dem) for row in listed}
        scenes, warnings = self._open_rows(rows)
        images = {stem: Input.of([one for one in own if one]) for stem, own in scenes.items()}
        parts = run.begin_table(table, images, self._described, self.settings)
        missing = [stem for stem in scenes if not parts.reuse(stem, images[stem])]
        numbers = count(len(scenes) - len(missing) + 1)

        def finished(part: Part) -> None:
            parts.mark_finished(part.out.name, images[part.out.name])
            log.info("%d of %d: %s", next(numbers), len(scenes), part.out.name)

        todo = [Part(rows[stem], scenes[stem], run.files / stem, warnings[stem]) for stem in missing]
        share_out(self._part, todo, finished, self._processes(todo))
        return {"parts": list(scenes)}

    def _open_rows(self, rows: dict[str, Row]) -> tuple[dict[str, Scenes], dict[str, list[str]]]:
        """Every image is opened before any is mapped, so that a wrong one is refused before the long work."""
        scenes = {}
        warnings = {}
        outside = {}
        for stem, row in rows.items():
            with collecting() as warnings[stem]:
                try:
                    scenes[stem] = self._open(row)
                except OutsideAreaError as error:
                    outside[stem] = error
        if not scenes:
            raise next(iter(outside.values()))
        if outside:
            first = next(iter(outside))
            warn("%d of the table's images lie outside the area and are left out, such as %s.", len(outside), first)
        return scenes, warnings

    def _processes(self, parts: Sequence[Part]) -> int:
        """A large scene keeps the cores busy by itself, and a few chips are done before a helper has started."""
        settings = self.settings
        is_small = all(math.prod(part.scenes.image.grid.shape) <= LARGEST_CHIP_PX for part in parts)
        is_many = len(parts) >= (FEWEST_SHARED_MAPS if settings.products else FEWEST_SHARED_LAYERS)
        is_here = not settings.scheduler and choose_device(settings.device).type == "cpu"
        return min(settings.workers or DEFAULT_WORKERS, cores()) if is_small and is_many and is_here else 1

    def _part(self, part: Part) -> None:
        with RunFolder(self.command, part.out, overwrite=True) as run:
            run.arguments = self._arguments(part.row)
            for text in part.warnings:
                warn(text)
            run.finish(self.settings, self._scene(part.scenes, run))

    def _scene(self, scenes: Scenes, run: RunFolder) -> dict[str, Any]:
        scene = scenes.image
        settings = self.settings
        mapper = replace(
            Mapper.plan(scene, self.model, settings).beside(scenes.before, scenes.dem),
            normal=open_area(self.inputs.get("normal_water"), scene, water=True),
            excluded=open_area(self.inputs["exclude"], scene, water=False),
        )
        outputs = Outputs.open(mapper, self.inputs, water=self.command == "flood")
        inputs = {"image": scene, "before": scenes.before or None, "dem": scenes.dem, **self._described}
        run.begin(inputs, settings, outputs.names)
        with run.timed("predicting"):
            store = predicted(mapper, run.work / "layers")
        thresholds = mapper.tile_model.calibration.thresholds(settings.certainty)
        summary = {
            "classes": self.model.description.classes,
            "bands": scene.names,
            "thresholds": dict(zip(("maximum", "best", "minimum"), thresholds)),
            "unfamiliar_share": mapper.unfamiliar,
            "trust": mapper.tile_model.trust,
            "gain_db": mapper.working.gain_db,
            "sharpening": mapper.working.sharpening,
        }
        with run.timed("writing"):
            summary |= outputs.write(store, run.files, partial(run.record, settings, summary))
        return summary


def _opened_if_linked(source: Any) -> Any:
    """A raster behind an address or a STAC item has changed when it has, and not when the link's token has."""
    if isinstance(source, list):
        return [_opened_if_linked(part) for part in source]
    if is_address(source) or (isinstance(source, str | Path) and holds_rasters(source)):
        raster = open_source(source)
        return Scene((raster,), raster.names, raster.grid)
    return source
