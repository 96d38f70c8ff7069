"""``plumbmap.predict_lazy``: the layers of `predict` as an xarray Dataset backed by Dask."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Unpack

import dask
import dask.array as da
import numpy as np

from plumbmap.api.arguments import Image, ModelSource
from plumbmap.api.keywords import keywords
from plumbmap.api.options import PredictOptions
from plumbmap.codes import NODATA
from plumbmap.errors import InputError
from plumbmap.inference.mapper import Mapper
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.notices import collecting
from plumbmap.settings import PredictSettings

if TYPE_CHECKING:
    import xarray


@keywords(PredictSettings)
def predict_lazy(image: Image, model: ModelSource = "starter", **options: Unpack[PredictOptions]) -> xarray.Dataset:
    """The layers of `predict`, of which only the tiles that are asked for are ever predicted.

    Needs the ``xarray`` extra. ``min_patch``, ``products`` and ``trace`` need the whole map, and are refused.

    Args:
        image: A scene, as `predict` takes it.
        model: A file, a run folder, a `Model` or ``"starter"``.

    Returns:
        Dask arrays with coordinates and CRS. The attribute ``warnings`` holds any warnings, one to a line.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        >>> radar, water = plumbmap.synthetic.flood(64)
        >>> layers = plumbmap.predict_lazy(radar.save("radar.tif"))
        >>> layers.probability[:10, :20].compute().shape
        (10, 20)
    """
    import xarray
    from rioxarray.rioxarray import affine_to_coords

    settings = PredictSettings.resolve(None, options)
    if settings.min_patch or settings.products or settings.trace:
        raise InputError("min_patch, products and trace need the whole map; use predict for them.")
    loaded = Model.load(model_source(model))
    with collecting() as warnings:
        mapper = Mapper.plan(open_for(image, loaded.description, settings), loaded, settings)
    layers = {}
    for name, array in _lazy_layers(mapper).items():
        dimensions = ("class", "y", "x") if array.ndim == 3 else ("y", "x")
        layers[name] = xarray.Variable(dimensions, array, {"_FillValue": NODATA})
    grid = mapper.grid
    height, width = grid.shape
    coordinates = affine_to_coords(grid.transform, width, height) if grid.transform.is_rectilinear else {}
    dataset = xarray.Dataset(layers, coordinates, {"warnings": "\n".join(warnings)})
    dataset = dataset.rio.write_transform(grid.transform)
    if "class" in dataset.dims:
        dataset = dataset.assign_coords({"class": list(loaded.description.classes)})
    return dataset.rio.write_crs(grid.crs) if grid.crs else dataset


def _lazy_layers(mapper: Mapper) -> dict[str, da.Array]:
    """One task for each tile, which all the layers share."""
    shared = dask.delayed(mapper, traverse=False)
    windows = mapper.grid.tiles(mapper.tile_size)
    tiles = {window: shared(dask.delayed([window], traverse=False))[0] for window in windows}
    rows = [list(row) for _, row in groupby(sorted(windows), key=lambda window: window.row)]
    layers = {}
    for name, bands in mapper.tile_model.bands.items():
        blocks = [[da.from_delayed(tiles[w][name], (bands, *w.shape), np.uint8) for w in row] for row in rows]
        array = da.block(blocks)
        layers[name] = array if bands > 1 else array[0]
    return layers
