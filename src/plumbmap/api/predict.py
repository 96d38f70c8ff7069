"""``plumbmap.predict``: calibrated layers for a scene of any size, or for a table of scenes."""

from pathlib import Path
from typing import Unpack

from plumbmap.api.arguments import AreaOfInterest, Ground, Image, ModelSource
from plumbmap.api.job import Job
from plumbmap.api.keywords import keywords
from plumbmap.api.options import PredictOptions
from plumbmap.api.results import Prediction
from plumbmap.errors import InputError
from plumbmap.io.tables import Row
from plumbmap.runs.repeat import EarlierRun
from plumbmap.settings import FloodSettings, PredictSettings, Saved, Vectors

ONLY_FLOOD = {"normal_water", "before", "dem", "assets", "landmarks"}


@keywords(PredictSettings)
def predict(
    image: Image,
    model: ModelSource | None = None,
    out: str | Path | None = None,
    *,
    area: AreaOfInterest | None = None,
    exclude: Ground | None = None,
    zones: Vectors | None = None,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[PredictOptions],
) -> Prediction:
    """Write probability, confidence and extent on the image's own grid.

    Args:
        image: A file or address with the model's bands. Or a list of those, ``{band: image}``, an xarray object,
            ``(array, transform, crs)``, or a CSV table with the column ``image``, which gives a folder for each row.
        model: A file, a run folder, a `Model` or ``"starter"``. Needed unless ``settings`` is a run that had one.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        area: Polygons, or ``(west, south, east, north)`` in degrees. Only this ground is read, mapped and counted.
        exclude: Ground to report as not observed: polygons, a mask or an earlier result.
        zones: Polygons to total the areas by. They imply ``products=True``.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, with its model, area, exclusions and zones;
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
    for role in earlier.inputs.keys() & ONLY_FLOOD:
        raise InputError(f"The run to repeat had --{role.replace('_', '-')}, which predict does not take. Use flood.")
    only_flood = FloodSettings.model_fields.keys() - PredictSettings.model_fields.keys() if earlier.inputs else set()
    saved = {name: value for name, value in earlier.settings.items() if name not in only_flood}
    chosen = PredictSettings.resolve(saved, options)
    model = earlier.input("model", model)
    if model is None:
        raise InputError("predict needs --model: a model from train or refine, or 'starter'.")
    job = Job.of(
        "predict",
        model,
        chosen,
        area=earlier.input("area", area),
        exclude=earlier.input("exclude", exclude),
        zones=earlier.input("zones", zones),
    )
    return job.run(Row(image), out, overwrite)
