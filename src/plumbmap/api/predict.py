"""``plumbmap.predict``: calibrated layers for a scene of any size, or for a table of scenes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from plumbmap.api.results import Prediction
from plumbmap.api.scene_mapping import predicted, publishing, traced
from plumbmap.errors import InputError
from plumbmap.inference.mapper import Mapper
from plumbmap.io.tables import is_table, read_table
from plumbmap.io.vectors import write_layer
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.products.areas import Zones
from plumbmap.products.masks import mask_file, open_area
from plumbmap.progress import log
from plumbmap.runs.folder import RECORD, RunFolder
from plumbmap.scenes.scene import Scene
from plumbmap.settings import PredictSettings

PRODUCTS = ["extent.gpkg", "areas.csv", "map.pdf", "map.png", "report.html", "item.json"]


def predict(
    image: Any,
    model: str | Path | Model,
    out: str | Path | None = None,
    *,
    exclude: Any = None,
    zones: Any = None,
    overwrite: bool = False,
    settings: Any = None,
    **options: Any,
) -> Prediction:
    """Write probability, confidence and extent on the image's own grid. A table gives a folder for each image.

    ``exclude`` is ground to report as not observed. ``zones`` are polygons to total the areas by; they imply
    ``products=True``. ``options`` are the fields of `PredictSettings`.
    """
    chosen = PredictSettings.resolve(settings, options)
    return Job.of("predict", model, chosen, exclude=exclude, zones=zones).run(image, out, overwrite)


@dataclass(frozen=True, eq=False)
class Job:
    command: str
    model: Model
    settings: PredictSettings
    inputs: dict[str, Any]

    @classmethod
    def of(cls, command: str, model: str | Path | Model, settings: PredictSettings, **areas: Any) -> Job:
        if areas["zones"] is not None:
            settings = settings.model_copy(update={"products": True})
        inputs = {name: mask_file(source) for name, source in areas.items()} | {"model": model_source(model)}
        return cls(command, Model.load(inputs["model"]), settings, inputs)

    def run(self, image: Any, out: str | Path | None, overwrite: bool) -> Prediction:
        with RunFolder(self.command, out, overwrite) as run:
            summary = self._table(image, run) if is_table(image) else self._scene(self._open(image), run)
            return Prediction(*run.finish(self.settings, summary))

    def _open(self, image: Any) -> Scene:
        inputs = self.model.description.inputs
        return open_for(image, self.model.description, self.settings).bound(inputs.names, inputs.optional)

    def _table(self, table: str | Path, run: RunFolder) -> dict[str, Any]:
        rows = read_table(table, labelled=False)
        stem, uses = Counter(row.stem.lower() for row in rows).most_common(1)[0]
        if uses > 1:
            raise InputError(f"{Path(table).name} has {uses} images named {stem}, whose results would share a folder.")
        scenes = {row.stem: self._open(row.image) for row in rows}
        run.begin({"table": table, "image": list(scenes.values()), **self.inputs}, self.settings, list(scenes))
        for number, (stem, scene) in enumerate(scenes.items(), 1):
            if not (run.files / stem / RECORD).exists():
                log.info("%d of %d: %s", number, len(scenes), stem)
                self.run(scene, run.files / stem, overwrite=True)
        return {"parts": list(scenes)}

    def _scene(self, scene: Scene, run: RunFolder) -> dict[str, Any]:
        settings, classes = self.settings, self.model.description.classes
        mapper = replace(
            Mapper.plan(scene, self.model, settings),
            normal=open_area(self.inputs.get("normal_water"), scene, water=True),
            excluded=open_area(self.inputs["exclude"], scene, water=False),
        )
        zones = Zones.open(self.inputs["zones"], settings.zone_field, scene)
        outputs = [f"{name}.tif" for name in mapper.tile_model.bands] + PRODUCTS * settings.products
        if settings.products or settings.trace:
            from plumbmap.api import map_products as products  # Matplotlib takes a second to load

            products.acquisition_time(mapper)
        run.begin({"image": scene, **self.inputs}, settings, outputs)
        with run.timed("predicting"):
            store = predicted(mapper, run.work / "layers")
        thresholds = mapper.tile_model.calibration.thresholds(settings.certainty)
        summary = {
            "classes": classes,
            "bands": scene.names,
            "thresholds": dict(zip(("maximum", "best", "minimum"), thresholds)),
            "unfamiliar_share": mapper.unfamiliar,
            "trust": mapper.tile_model.trust,
        }
        polygons = [partial(products.write_polygons, store, run.files / "extent.gpkg")] if settings.products else []
        with run.timed("writing"), publishing(store, classes, run.files, polygons) as layers:
            if settings.trace:
                lines = traced(store)
                network = products.on_map(lines, scene.grid, length=shapely.length(lines) * scene.grid.pixel_size)
                write_layer(network, run.files / "lines.gpkg", "lines", kind="LineString")
            if settings.products:
                record, water = partial(run.record, settings, summary), self.command == "flood"
                summary["areas"] = products.write_products(mapper, store, zones, run.files, water, record, layers)
        return summary
