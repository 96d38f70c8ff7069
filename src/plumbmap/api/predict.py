"""``plumbmap.predict``: calibrated layers for a scene of any size, or for a table of scenes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from plumbmap.api.arguments import Ground, Image, ModelSource
from plumbmap.api.keywords import keywords
from plumbmap.api.map_products import acquisition_time, write_outputs
from plumbmap.api.options import PredictOptions
from plumbmap.api.results import Prediction
from plumbmap.errors import InputError
from plumbmap.inference.mapper import Mapper
from plumbmap.io.tables import Row, is_table, read_table
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.notices import collecting, warn
from plumbmap.products.areas import Zones
from plumbmap.products.layers import predicted
from plumbmap.products.masks import mask_file, open_area
from plumbmap.progress import log
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.inputs import Input
from plumbmap.runs.repeat import EarlierRun
from plumbmap.scenes.context import check_earlier, open_dem
from plumbmap.scenes.scene import Scene
from plumbmap.settings import PredictSettings, Saved, Vectors

PRODUCTS = [
    "extent.gpkg",
    "areas.csv",
    "map.pdf",
    "map.png",
    "map_confidence.pdf",
    "map_confidence.png",
    "extent.qml",
    "probability.qml",
    "confidence.qml",
    "report.html",
    "item.json",
]


@keywords(PredictSettings)
def predict(
    image: Image,
    model: ModelSource | None = None,
    out: str | Path | None = None,
    *,
    exclude: Ground | None = None,
    zones: Vectors | None = None,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[PredictOptions],
) -> Prediction:
    """Write probability, confidence and extent on the image's own grid.

    Args:
        image: A file with the model's bands. Or a list of files, ``{band: image}``, an xarray object,
            ``(array, transform, crs)``, or a CSV table with the column ``image``, which gives a folder for each row.
        model: A file, a run folder, a `Model` or ``"starter"``. Needed unless ``settings`` is a run that had one.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        exclude: Ground to report as not observed: polygons, a mask or an earlier result.
        zones: Polygons to total the areas by. They imply ``products=True``.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, with its model, exclusions and zones;
            or saved settings. Keywords override it.

    Returns:
        The arrays ``probability``, ``confidence`` and ``extent``, and a `MapSummary`. For a table, ``parts``.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        >>> radar, water = plumbmap.synthetic.flood(64)
        >>> result = plumbmap.predict(radar.save("radar.tif"), "starter")
        >>> result.extent.shape, result.summary["classes"]
        ((64, 64), ['water'])
    """
    earlier = EarlierRun.read(settings)
    chosen = PredictSettings.resolve(earlier.settings, options)
    for role in earlier.inputs.keys() & {"normal_water", "before", "dem"}:
        raise InputError(f"The run to repeat had --{role.replace('_', '-')}, which predict does not take. Use flood.")
    model = earlier.input("model", model)
    if model is None:
        raise InputError("predict needs --model: a model from train or refine, or 'starter'.")
    job = Job.of(
        "predict", model, chosen, exclude=earlier.input("exclude", exclude), zones=earlier.input("zones", zones)
    )
    return job.run(Row(image), out, overwrite)


class Scenes(NamedTuple):
    """A scene to map, with what it is judged against."""

    image: Scene
    before: list[Scene]
    dem: Scene | None


@dataclass(frozen=True, eq=False)
class Job:
    """A model with its settings and masks, to be run on a scene or on every row of a table."""

    command: str
    model: Model
    settings: PredictSettings
    inputs: dict[str, Any]

    @classmethod
    def of(cls, command: str, model: ModelSource, settings: PredictSettings, **areas: Ground | None) -> Job:
        """Load the model. ``areas`` are the zones, the exclusions and the normal water."""
        if areas["zones"] is not None:
            settings = settings.model_copy(update={"products": True})
        inputs = {name: mask_file(source) for name, source in areas.items()} | {"model": model_source(model)}
        return cls(command, Model.load(inputs["model"]), settings, inputs)

    def run(self, given: Row, out: str | Path | None, overwrite: bool) -> Prediction:
        """Map a scene, or a table. Earlier scenes and a DEM that are given with a table serve rows that name none."""
        with RunFolder(self.command, out, overwrite) as run:
            summary = self._table(given, run) if is_table(given.image) else self._scene(self._open(given), run)
            return Prediction(*run.finish(self.settings, summary))

    def _open(self, row: Row) -> Scenes:
        scene = self._open_image(row.image)
        if row.before and scene.names not in (("vv",), ("vv", "vh")):
            raise InputError(f"--before compares VV and VH, and this model reads {', '.join(scene.names)}.")
        before = [self._open_image(image) for image in row.before]
        check_earlier(before, scene)
        return Scenes(scene, before, None if row.dem is None else open_dem(row.dem, scene, self.settings))

    def _open_image(self, image: Image) -> Scene:
        inputs = self.model.description.inputs
        return open_for(image, self.model.description, self.settings).bound(inputs.names, inputs.optional)

    def _table(self, given: Row, run: RunFolder) -> dict[str, Any]:
        table = given.image
        rows = read_table(table, labelled=False, with_context=self.command == "flood")
        rows = [replace(row, before=row.before or given.before, dem=row.dem or given.dem) for row in rows]
        stem, uses = Counter(row.stem.lower() for row in rows).most_common(1)[0]
        if uses > 1:
            raise InputError(f"{Path(table).name} has {uses} images named {stem}, whose results would share a folder.")
        # Every image is opened before any is mapped, so that a wrong one is refused before the long work.
        scenes = {}
        warnings = {}
        for row in rows:
            with collecting() as warnings[row.stem]:
                scenes[row.stem] = self._open(row)
        images = {stem: Input.of([one for one in own if one]) for stem, own in scenes.items()}
        parts = run.begin_table(table, images, self.inputs, self.settings)
        for number, stem in enumerate(scenes, 1):
            if not parts.reuse(stem, images[stem]):
                log.info("%d of %d: %s", number, len(scenes), stem)
                self._part(scenes[stem], run.files / stem, warnings[stem])
                parts.mark_finished(stem, images[stem])
        return {"parts": list(scenes)}

    def _part(self, scenes: Scenes, out: Path, warnings: Sequence[str]) -> None:
        """Map one row of a table. ``warnings`` are those given while it was opened."""
        with RunFolder(self.command, out, overwrite=True) as run:
            for text in warnings:
                warn(text)
            run.finish(self.settings, self._scene(scenes, run))

    def _scene(self, scenes: Scenes, run: RunFolder) -> dict[str, Any]:
        scene = scenes.image
        settings = self.settings
        mapper = replace(
            Mapper.plan(scene, self.model, settings).beside(scenes.before, scenes.dem),
            normal=open_area(self.inputs.get("normal_water"), scene, water=True),
            excluded=open_area(self.inputs["exclude"], scene, water=False),
        )
        zones = Zones.open(self.inputs["zones"], settings.zone_field, scene)
        outputs = [f"{name}.tif" for name in mapper.tile_model.bands]
        if settings.products:
            outputs += PRODUCTS
        if settings.trace:
            outputs.append("lines.gpkg")
        acquisition_time(mapper)  # a wrong one is refused before the work
        run.begin(
            {"image": scene, "before": scenes.before or None, "dem": scenes.dem, **self.inputs}, settings, outputs
        )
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
        }
        with run.timed("writing"):
            record = partial(run.record, settings, summary)
            areas = write_outputs(mapper, store, zones, run.files, water=self.command == "flood", record=record)
        if settings.products:
            summary["areas"] = areas
        return summary
