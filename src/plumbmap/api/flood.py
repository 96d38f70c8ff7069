"""``plumbmap.flood``: from a Sentinel-1 scene to water extents and printed maps."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from affine import Affine

from plumbmap.api.arguments import AreaOfInterest, Ground, Image, ModelSource
from plumbmap.api.keywords import keywords
from plumbmap.api.options import FloodOptions
from plumbmap.api.predict import Job
from plumbmap.api.results import Prediction
from plumbmap.io.tables import Row
from plumbmap.runs.repeat import EarlierRun
from plumbmap.settings import FloodSettings, Saved, Vectors


@keywords(FloodSettings)
def flood(
    image: Image,
    out: str | Path | None = None,
    *,
    before: Image | Sequence[Image] | None = None,
    dem: Image | None = None,
    area: AreaOfInterest | None = None,
    model: ModelSource | None = None,
    normal_water: Ground | None = None,
    exclude: Ground | None = None,
    zones: Vectors | None = None,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[FloodOptions],
) -> Prediction:
    """Map water in a terrain-corrected Sentinel-1 scene, with polygons, areas and maps to print.

    Args:
        image: A file, folder, zip, STAC item or address. Or a list of those, ``{band: image}``, an xarray object,
            ``(array, transform, crs)``, or a CSV table with the column ``image``, which gives a folder for each row.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        before: An earlier scene of the same ground, on any grid, or a list with one scene to an item. The extents
            are then of flood alone. In a table, every column whose name starts with ``before`` gives a row's own.
        dem: Heights in any CRS, to rule out hill shadow. In a table, the column ``dem`` gives a row's own.
        area: Polygons, or ``(west, south, east, north)`` in degrees. Only this ground is read, mapped and counted.
        model: Your own model: a file, a run folder or a `Model`. Default: ``"starter"``, the packaged one.
        normal_water: Permanent water, to tell from flood: a raster, polygons or an earlier result.
        exclude: Ground to report as not observed: polygons, a mask or an earlier result.
        zones: Polygons to total the areas by. They imply ``products=True``.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, with its model, normal water, exclusions and zones;
            or saved settings. Keywords override it.

    Returns:
        The arrays ``probability``, ``confidence`` and ``extent``, and a `MapSummary`. For a table, ``parts``.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        >>> radar, water = plumbmap.synthetic.flood(64)
        >>> result = plumbmap.flood(radar.save("radar.tif"), "flood", products=False)
        >>> sorted(path.name for path in result.folder.iterdir())
        ['confidence.tif', 'extent.tif', 'probability.tif', 'run.json']
    """
    earlier = EarlierRun.read(settings)
    job = Job.of(
        "flood",
        earlier.input("model", model) or "starter",
        FloodSettings.resolve(earlier.settings, options),
        area=earlier.input("area", area),
        normal_water=earlier.input("normal_water", normal_water),
        exclude=earlier.input("exclude", exclude),
        zones=earlier.input("zones", zones),
    )
    row = Row(image, before=_listed(earlier.input("before", before)), dem=earlier.input("dem", dem))
    return job.run(row, out, overwrite)


def _listed(before: Image | Sequence[Image] | None) -> tuple[Image, ...]:
    if before is None:
        return ()
    is_placed_array = isinstance(before, tuple) and any(isinstance(part, Affine) for part in before)
    if isinstance(before, list | tuple) and not is_placed_array:
        return tuple(image for image in before if not isinstance(image, str) or image)
    return (before,)  # type: ignore[return-value]
