"""``plumbmap.predict_lazy``: the layers of `predict` as an xarray Dataset backed by Dask."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np

from plumbmap.codes import NODATA
from plumbmap.errors import InputError
from plumbmap.inference.mapper import Mapper
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.settings import PredictSettings


def predict_lazy(image: Any, model: str | Path | Model = "starter", **options: Any) -> Any:
    """Nothing is predicted until values are asked for, and then only the tiles that hold them.

    Needs the ``xarray`` extra. ``options`` are the fields of `PredictSettings` that act on single tiles.
    """
    import xarray as xr
    from rioxarray.rioxarray import affine_to_coords

    settings, loaded = PredictSettings.resolve(None, options), Model.load(model_source(model))
    if settings.min_patch or settings.products or settings.trace:
        raise InputError("min_patch, products and trace need the whole map; use predict for them.")
    mapper = Mapper.plan(open_for(image, loaded.description, settings), loaded, settings)
    grid, shared = mapper.grid, dask.delayed(mapper, traverse=False)
    windows = grid.tiles(mapper.tile_size)
    tiles = {window: shared(dask.delayed([window], traverse=False))[0] for window in windows}
    rows = [[window for window in windows if window.row == row] for row in sorted({w.row for w in windows})]
    layers = {}
    for name, bands in mapper.tile_model.bands.items():
        array = da.block([[da.from_delayed(tiles[w][name], (bands, *w.shape), np.uint8) for w in row] for row in rows])
        dimensions, values = (("class", "y", "x"), array) if bands > 1 else (("y", "x"), array[0])
        layers[name] = xr.Variable(dimensions, values, {"_FillValue": NODATA})
    coordinates = (
        affine_to_coords(grid.transform, grid.shape[1], grid.shape[0]) if grid.transform.is_rectilinear else {}
    )
    dataset = xr.Dataset(layers, coordinates).rio.write_transform(grid.transform)
    if "class" in dataset.dims:
        dataset = dataset.assign_coords({"class": list(loaded.description.classes)})
    return dataset.rio.write_crs(grid.crs) if grid.crs else dataset
