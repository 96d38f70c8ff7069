"""``plumbmap.flood``: from a Sentinel-1 scene to water extents and printed maps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from affine import Affine

from plumbmap.api.arguments import AreaOfInterest, Ground, Image, ModelSource, Raster
from plumbmap.api.job import Job
from plumbmap.api.keywords import keywords
from plumbmap.api.options import FloodOptions
from plumbmap.api.results import Prediction, RefineResult
from plumbmap.io.tables import Row
from plumbmap.runs.repeat import EarlierRun
from plumbmap.settings import FloodSettings, Saved, Vectors

type Asset = Vectors | Raster | RefineResult
"""Points, lines or polygons; a raster of counts; or a run of `refine`, as its result or its folder."""


@keywords(FloodSettings)
def flood(
    image: Image,
    out: str | Path | None = None,
    *,
    before: Image | Sequence[Image] | None = None,
    dem: Image | None = None,
    area: AreaOfInterest | None = None,
    assets: Asset | Sequence[Asset] | Mapping[str, Asset] | None = None,
    landmarks: Vectors | Sequence[Vectors] | None = None,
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
        image: A file, a product folder, a zip, a STAC item or an address. Or a list of files, ``{band: image}``, an
            xarray object, ``(array, transform, crs)``, or a CSV table with the column ``image``, for a folder a row.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        before: An earlier scene of the same ground, on any grid, or a list with one scene to an item. The extents
            are then of flood alone. In a table, every column whose name starts with ``before`` gives a row's own.
        dem: Heights in any CRS, to rule out hill shadow. In a table, the column ``dem`` gives a row's own.
        area: Polygons, or ``(west, south, east, north)`` in degrees. Only this ground is read, mapped and counted.
        assets: What to count in the water: vectors, a raster of counts or a run of `refine`; a list of those; or
            ``{name: asset}``. They imply ``products=True``.
        landmarks: Places, roads or borders to draw on the maps without counting them. They imply it too.
        model: Your own model: a file, a run folder or a `Model`. Default: ``"starter"``, the packaged one.
        normal_water: Permanent water, to tell from flood: a raster, polygons or an earlier result.
        exclude: Ground to report as not observed: polygons, a mask or an earlier result.
        zones: Polygons to total the areas by. They imply ``products=True``.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, with every input but the image; or saved settings.
            Keywords override it.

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
    chosen = FloodSettings.resolve(earlier.settings, options)
    changes: dict[str, object] = {}
    if isinstance(assets, Mapping):
        changes["asset_names"] = tuple(map(str, assets))
        assets = list(assets.values())
    elif assets is not None and earlier.inputs and "asset_names" not in options:
        changes["asset_names"] = ()  # those of the earlier run were for other layers
    counted = _layers(earlier.input("assets", assets))
    drawn = _layers(earlier.input("landmarks", landmarks))
    if counted or drawn:
        changes["products"] = True
    job = Job.of(
        "flood",
        earlier.input("model", model) or "starter",
        chosen.model_copy(update=changes),
        area=earlier.input("area", area),
        normal_water=earlier.input("normal_water", normal_water),
        exclude=earlier.input("exclude", exclude),
        zones=earlier.input("zones", zones),
        assets=counted,
        landmarks=drawn,
    )
    row = Row(image, before=_listed(earlier.input("before", before)), dem=earlier.input("dem", dem))
    return job.run(row, out, overwrite)


def _layers(given: object) -> list[Any] | None:
    return [one.folder if isinstance(one, RefineResult) else one for one in _listed(given)] or None


def _listed(given: object) -> tuple[Any, ...]:
    """One input or several, without the empty names that ask for none."""
    if given is None:
        return ()
    is_placed_array = isinstance(given, tuple) and any(isinstance(part, Affine) for part in given)
    if isinstance(given, list | tuple) and not is_placed_array:
        return tuple(one for one in given if not isinstance(one, str) or one)
    return (given,)
