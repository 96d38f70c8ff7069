"""``plumbmap.apply``: move another layer by the correction of a run."""

from pathlib import Path
from typing import Unpack

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.api.handover import open_run
from plumbmap.api.keywords import keywords
from plumbmap.api.options import ApplyOptions
from plumbmap.api.results import ApplyResult
from plumbmap.editing.corrected import FILE, Corrected
from plumbmap.editing.field import Field
from plumbmap.editing.revision import differ
from plumbmap.editing.stale import stale_fields
from plumbmap.io.vectors import free_name, geometries, label_of, read_vectors, require_writable, write_layer
from plumbmap.io.vectors.delivery import Delivery
from plumbmap.report import styles
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.result import Result
from plumbmap.settings import Saved, Vectors
from plumbmap.settings.editing import ApplySettings

MOVED = "moved.gpkg"


@keywords(ApplySettings)
def apply(
    run: str | Path | Result,
    vectors: Vectors,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[ApplyOptions],
) -> ApplyResult:
    """Move points, lines or polygons by the correction of a run. What lay on a corrected line stays on it.

    Args:
        run: A run of `refine` or `review`, or its folder.
        vectors: The layer to move, in any CRS: a path, ``FILE::LAYER``, a GeoDataFrame or a GeoSeries.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, or saved settings. Keywords override it.

    Returns:
        The layer ``moved``, row for row with every field and ``sigma``, and an `ApplySummary`.

    Raises:
        InputError: An input or an option is wrong, or the layer lies far from the run.

    Example:
        >>> streams = plumbmap.synthetic.streams(128)
        >>> image = streams.image.save("streams.tif")
        >>> run = plumbmap.refine(image, streams.labels, width=4, max_shift=10, rounds=1, steps=2)
        >>> culverts = streams.labels.interpolate(0.5, normalized=True)
        >>> list(plumbmap.apply(run, culverts).moved.columns)
        ['sigma', 'geometry']
    """
    chosen = ApplySettings.resolve(settings, options)
    source = open_run(run)
    with RunFolder("apply", out, overwrite) as folder:
        corrected = Corrected.open(source.folder, source.run)
        frame = read_vectors(vectors, chosen.layer)
        require_writable(frame, label_of(vectors))
        delivery = Delivery.of(chosen.format, vectors, chosen.layer, frame)
        folder.begin({"run": source.folder / FILE, "layer": vectors}, chosen, [MOVED, *delivery.outputs("moved")])
        shapes, sigma = Field(corrected).move(frame, label_of(vectors))
        moved = frame.copy()
        moved[frame.geometry.name] = gpd.array.from_shapely(shapes, frame.crs)
        delivery.write(moved, folder.files, "moved")
        name = free_name("sigma", frame.columns)
        write_layer(moved.assign(**{name: sigma}), folder.files / MOVED, "moved")
        styles.embed(folder.files / MOVED, styles.moved_styles(shapely.get_dimensions(shapes)))
        summary = {
            "features": len(frame),
            "moved": differ(geometries(frame), shapes).sum(),
            "unit": corrected.summary["unit"],
            "sigma": np.nanmedian(sigma),
            "fields": {"sigma": name},
            "stale_fields": stale_fields(frame, shapes, corrected.plane.grid),
        }
        return ApplyResult(*folder.finish(chosen, summary))
