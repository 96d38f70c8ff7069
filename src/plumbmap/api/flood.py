"""``plumbmap.flood``: from a Sentinel-1 scene to water extents and printed maps."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from plumbmap.api.predict import Job
from plumbmap.api.results import Prediction
from plumbmap.models.model import Model
from plumbmap.settings import FloodSettings


def flood(
    image: Any,
    out: str | Path | None = None,
    *,
    model: str | Path | Model = "starter",
    normal_water: Any = None,
    exclude: Any = None,
    zones: Any = None,
    overwrite: bool = False,
    settings: Any = None,
    **options: Any,
) -> Prediction:
    """Map water in a terrain-corrected scene, a product folder or a table of scenes.

    ``normal_water`` (a raster, polygons or an earlier result) separates flood from permanent water. ``exclude`` is
    ground to report as not observed, and ``zones`` are districts to total the areas by. ``options`` are the fields
    of `FloodSettings`.
    """
    chosen = FloodSettings.resolve(settings, options)
    job = Job.of("flood", model, chosen, normal_water=normal_water, exclude=exclude, zones=zones)
    return job.run(image, out, overwrite)
