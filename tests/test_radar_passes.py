"""Radar of several files or dates. One pass is read as one scene, and anything else is refused."""

import numpy as np
import pytest
import rasterio.warp
import rioxarray  # noqa: F401  (registers the .rio accessor)
import xarray as xr
from affine import Affine
from common import CRS, PLACE, raster
from radar_cases import BOTH, DRY, FLOOD, SIZE, coordinates, ground, radar, same

from plumbmap import InputError
from plumbmap.grid import Grid
from plumbmap.scenes.images import open_scene


def part(path, values, columns, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    return raster(path, values[..., columns], BOTH, transform=PLACE @ Affine.translation(columns.start, 0), **more)


@pytest.mark.parametrize(
    "names",
    [
        ("a_20240519T172005", "b_20240531T172005"),
        ("a_20240531T054002", "b_20240531T172005"),
        ("a_2024-05-30", "b_2024-05-31"),
        ("a_2023_05_31", "b_2024_05_31"),
        ("a_19May2024", "b_31May2024"),
        ("20240519/a", "20240531/a"),
        ("2024-06-02/before", "2024-06-02/after"),
        ("before", "after"),
    ],
)
@pytest.mark.parametrize("later", [FLOOD, ground(-9.5, -16, seed=1)], ids=["flooded", "unchanged"])
def test_overlapping_passes_are_refused(tmp_path, names, later):
    part(tmp_path / f"{names[0]}_VV.tif", DRY, slice(0, 100))
    part(tmp_path / f"{names[1]}_VV.tif", later, slice(20, SIZE))
    for image in (tmp_path, sorted(tmp_path.rglob("*.tif"))):
        with pytest.raises(InputError, match="--before"):
            radar(image)


def test_passes_on_one_grid_and_polarisations_of_two_dates_are_refused(tmp_path):
    with pytest.raises(InputError, match="--before"):
        radar([(DRY, PLACE, CRS), (FLOOD, PLACE, CRS)])
    with pytest.raises(InputError, match="dated 2024-05-19 and 2024-05-31"):
        radar([raster(tmp_path / "20240519_VV.tif", DRY[0]), raster(tmp_path / "20240531_VH.tif", FLOOD[1])])


@pytest.mark.parametrize("names", [("a", "b"), ("2024-06-01/a", "2024-06-02/b")])
def test_tiles_of_one_pass_are_known_by_their_speckle(tmp_path, names):
    tiles = [part(tmp_path / f"{name}.tif", FLOOD, cut) for name, cut in zip(names, (slice(0, 80), slice(50, SIZE)))]
    assert same(radar(tiles), FLOOD)


def test_a_tile_of_the_same_pass_in_another_crs_joins_the_mosaic(tmp_path):
    source = open_scene((FLOOD, PLACE, CRS)).sources[0]
    crs = rasterio.CRS.from_epsg(32618)
    transform, width, height = rasterio.warp.calculate_default_transform(CRS, crs, SIZE, SIZE, *source.grid.bounds)
    warped = source.read(Grid(crs.to_wkt(), transform, (height, width)))
    scene = open_scene([(FLOOD[..., :80], PLACE, CRS), (warped, transform, crs)], is_radar=True)
    assert any("one pass" in sentence for sentence in scene.decisions())


@pytest.mark.parametrize("names", [("20240531T172005", "20240531T172008"), ("2024-05-31_a", "2024-05-31_b")])
def test_bursts_whose_speckle_differs_are_one_pass(tmp_path, names):
    rng = np.random.default_rng(1)
    other = DRY + rng.normal(0, 2, DRY.shape).astype(np.float32)
    first = part(tmp_path / f"{names[0]}.tif", DRY, slice(0, 70))
    second = part(tmp_path / f"{names[1]}.tif", other, slice(58, SIZE))
    assert same(radar([first, second]), np.concatenate([DRY[..., :70], other[..., 70:]], axis=-1))


@pytest.mark.parametrize("band", [0, 1])
@pytest.mark.parametrize("names", [None, ("{}", "{}"), ("{}_before", "{}_after"), BOTH])
def test_one_polarisation_twice_is_refused(tmp_path, band, names):
    names = names and [name.format(BOTH[band]) for name in names]
    with pytest.raises(InputError, match="--before"):
        radar(raster(tmp_path / "a.tif", np.stack([DRY[band], FLOOD[band]]), names))


def test_a_stack_named_after_one_polarisation_is_refused(tmp_path):
    with pytest.raises(InputError, match="says VV only"):
        radar(raster(tmp_path / "stack_VV.tif", np.stack([DRY[0] + 2, FLOOD[0] - 2])))


def test_swapped_names_are_refused(tmp_path):
    with pytest.raises(InputError, match="check their names"):
        radar(raster(tmp_path / "a.tif", FLOOD[::-1], BOTH))


def test_a_time_axis_is_refused_and_a_single_date_is_read():
    days = np.array(["2024-05-19T17:20:05", "2024-05-31T17:20:05"], "datetime64[ns]")
    bands = {name: (("time", "y", "x"), np.stack(pair)) for name, *pair in zip(BOTH, DRY, FLOOD)}
    series = xr.Dataset(bands, coordinates() | {"time": days}).rio.write_crs(CRS)
    for image in (series, series.VV, series.VV.rename(None)):
        with pytest.raises(InputError, match="--before"):
            radar(image)
    assert same(radar(series.isel(time=[1])), FLOOD)
    assert open_scene(series.isel(time=1)).bands[0].time.isoformat() == "2024-05-31T17:20:05+00:00"
