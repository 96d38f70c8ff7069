"""What is made of pictures and DEMs, and how a scene knows that its files have changed."""

import os
import shutil

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from common import CRS, PLACE, raster, read
from scipy import ndimage

from plumbmap import InputError
from plumbmap.gdal import files_behind
from plumbmap.models.reading import fit_inputs
from plumbmap.notices import collecting
from plumbmap.scenes.images import open_scene
from plumbmap.settings import SceneSettings

SIZE = 128
HILLS = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(SIZE, SIZE)), 12)
HILLS = ((HILLS - HILLS.min()) / np.ptp(HILLS)).astype(np.float32)
DEM = 300 + 80 * HILLS
PICTURE = np.random.default_rng(1).integers(20, 200, (3, SIZE, SIZE), np.uint8)


def kinds(image, **options):
    return {band.name: band.kind for band in open_scene(image, SceneSettings(**options)).bands}


def east(columns):
    return PLACE @ Affine.translation(columns, 0)


def whole(scene):
    return scene.read(scene.grid.window)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", ["b.tif", "b_dem.tif", "b_dtm.tif"])
def test_a_flat_tile_is_part_of_the_dem(tmp_path, step, name):
    plain = (300 + np.random.default_rng(0).normal(0, 0.05, (SIZE, SIZE))).astype(np.float32)
    tiles = [raster(tmp_path / "a.tif", plain, transform=east(SIZE)), raster(tmp_path / name, DEM)]
    assert list(kinds(tiles[::step]).values()) == ["elevation"]
    assert np.array_equal(read(tiles[::step])[0], np.hstack([DEM, plain]))


def test_a_black_tile_of_a_picture_is_fill():
    tiles = [(np.zeros_like(PICTURE), PLACE, CRS), (PICTURE, east(64), CRS)]
    found = read(tiles)
    assert np.isnan(found[..., :64]).all() and np.array_equal(found[..., 64:], PICTURE)


def test_given_names_are_kept_and_the_terrain_is_the_bare_ground(tmp_path):
    trees = np.where(PICTURE[0] > 100, 20 * HILLS, 0)
    trees[:30] = 0
    bands = {"dsm": DEM + trees, "dtm": DEM, "canopy_height": trees}
    expected = {"dsm": "elevation", "dtm": "elevation", "canopy_height": "value"}
    files = [raster(tmp_path / f"site_{name}.tif", values) for name, values in bands.items()]
    stack = raster(tmp_path / "a.tif", np.stack(list(bands.values())), list(bands))
    for image in (bands, files, stack):
        assert kinds(image) == expected
        assert np.array_equal(read(image), list(bands.values()))
        assert np.array_equal(whole(open_scene(image).terrain())[0], DEM)


def test_radar_of_two_dates_keeps_its_names(valley):
    vv, vh = valley[0].values
    scene = open_scene({"VV": vv, "VH": vh, "pre_VV": 10 ** (vv / 10)}, SceneSettings())
    assert [(band.name, band.unit) for band in scene.bands] == [("vv", "dB"), ("vh", "dB"), ("pre_vv", "dB")]
    assert np.allclose(whole(scene)[2], vv, atol=1e-3)
    assert open_scene({"VV": vv, "pre_VH": vh}).names == ("vv", "pre_vh")


def test_a_model_of_elevation_finds_a_dem_by_any_name():
    scene = open_scene({"red": PICTURE[0], "dsm": DEM + 5, "dtm": DEM})
    assert np.array_equal(whole(scene.bound(["elevation", "red"])), [DEM, PICTURE[0]])
    assert np.array_equal(whole(open_scene({"elevation": DEM}).bound(["dtm"]))[0], DEM)
    scene = open_scene({"red": PICTURE[0], "elevation": DEM})
    assert fit_inputs([(scene, scene.grid.window)], ["dem"], contrast=False).optional == ["elevation"]


def test_the_terrain_is_valid_where_other_bands_are_not(tmp_path):
    stack = np.stack([*PICTURE, DEM])
    stack[:3, :20] = 0
    stack[0, 20:40] = np.nan
    scene = open_scene(raster(tmp_path / "a.tif", stack, ("red", "green", "blue", "dem")))
    assert np.isnan(whole(scene)[:, :40]).all()
    assert np.array_equal(whole(scene.bound(["red"]).terrain())[0], DEM)
    assert open_scene(PICTURE).terrain() is None


@pytest.mark.parametrize("name", ["dem_hillshade.tif", "hillshade_of_dtm.tif", "dem_slope.tif", "dem.tif"])
def test_a_hillshade_is_a_picture(tmp_path, name):
    rough = DEM + np.random.default_rng(0).normal(0, 0.3, DEM.shape)
    shade = np.clip(180 + 40 * sum(np.gradient(rough)), 1, 255).astype(np.uint8)
    scene = open_scene(raster(tmp_path / name, shade))
    assert scene.terrain() is None
    with pytest.raises(InputError, match="elevation is needed"):
        scene.bound(["elevation"])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_a_low_dem_of_whole_metres_is_a_dem_down_to_the_sea(tmp_path, dtype):
    heights = np.maximum(np.rint(30 * HILLS - 6), 0).astype(dtype)
    path = raster(tmp_path / "a.tif", heights)
    assert kinds(path) == {"elevation": "elevation"}
    assert np.array_equal(read(path)[0], heights)


@pytest.mark.parametrize("name", ["chm.tif", "building_height.tif", "ndsm.tif"])
def test_heights_above_the_ground_are_no_dem_and_keep_their_zeros(tmp_path, name):
    heights = np.maximum(40 * HILLS - 20, 0)
    scene = open_scene(raster(tmp_path / name, heights, units=["m"]))
    assert scene.terrain() is None and np.array_equal(whole(scene)[0], heights)


def test_a_vertical_crs_makes_no_dem_of_lidar_intensity(tmp_path):
    assert kinds(raster(tmp_path / "a.tif", 9 * PICTURE[0].astype(np.int16), crs="EPSG:26917+6360")) == {
        "band1": "value"
    }


def test_the_only_variable_of_a_netcdf_file_is_known_by_its_values(tmp_path):
    rasterio.shutil.copy(raster(tmp_path / "a.tif", DEM), tmp_path / "a.nc", driver="netCDF")
    assert kinds(tmp_path / "a.nc") == {"elevation": "elevation"}


def test_classes_and_grey_pictures_are_no_dem(tmp_path):
    classes = 10 * np.digitize(HILLS, [0.3, 0.5, 0.7]).astype(np.int16) + 10
    photograph = (200 * HILLS + np.random.default_rng(0).normal(25, 2, DEM.shape)).astype(np.uint8)
    for values in (classes, photograph):
        assert kinds(raster(tmp_path / "a.tif", values)) == {"band1": "value"}


@pytest.mark.parametrize(
    ("tags", "options", "metres"),
    [
        ({"units": ["ft"]}, {}, 0.3048),
        ({"units": ["US survey foot"]}, {}, 1200 / 3937),
        ({"crs": "EPSG:26917+6360"}, {}, 1200 / 3937),
        ({}, {"height_units": "ft"}, 0.3048),
        ({"units": ["ft"]}, {"height_units": "m"}, 1),
    ],
)
def test_heights_come_in_metres(tmp_path, tags, options, metres):
    path = raster(tmp_path / "a.tif", DEM / metres, **tags)
    assert np.allclose(read(path, **options)[0], DEM, rtol=4e-7, atol=0)


def test_the_unit_of_one_tile_serves_the_mosaic(tmp_path):
    tiles = [raster(tmp_path / "a.tif", DEM, transform=east(SIZE)), raster(tmp_path / "b.tif", DEM, units=["feet"])]
    assert np.allclose(read(tiles)[0], 0.3048 * np.hstack([DEM, DEM]))


def test_heights_that_may_be_feet_are_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="--height-units ft"):
        read(raster(tmp_path / "dem.tif", 30 * DEM))
    with collecting() as warnings:
        read(raster(tmp_path / "dem.tif", DEM, crs="EPSG:2264"))
    assert "--height-units" in warnings[0]


def test_undeclared_fill_in_a_dem(tmp_path):
    heights = DEM.copy()
    heights[:20] = -999
    found = read(raster(tmp_path / "a.tif", heights))[0]
    assert np.isnan(found[:20]).all() and np.array_equal(found[20:], DEM[20:])


def test_a_palette_image_is_read_as_colours(tmp_path):
    colours = np.random.default_rng(0).integers(1, 255, (256, 3))
    codes = PICTURE[0] - 20
    codes[:10] = 0
    codes[-10:] = 255
    path = raster(tmp_path / "a.tif", codes, nodata=255, photometric="palette")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, dict(enumerate(map(tuple, colours))))
    found = read(path)
    assert list(kinds(path)) == ["red", "green", "blue"]
    assert np.array_equal(found[:, :-10], colours[codes[:-10]].transpose(2, 0, 1)) and np.isnan(found[:, -10:]).all()


@pytest.mark.parametrize(("collar", "options"), [(255, {}), (255, {"compress": "jpeg"}), (0, {"compress": "jpeg"})])
def test_a_collar_hides_no_other_sheet(tmp_path, collar, options):
    picture = np.repeat((60 + 100 * HILLS + PICTURE[0] % 8).astype(np.uint8)[None], 3, axis=0)
    rows, cols = np.indices((SIZE, SIZE))
    first = raster(tmp_path / "a.tif", np.where(cols + 0.2 * rows > 85, np.uint8(collar), picture), **options)
    second = raster(tmp_path / "b.tif", picture[..., 40:], transform=east(40))
    assert (np.abs(read([first, second]) - picture) < 40).all()


def test_white_roofs_are_no_collar(tmp_path):
    picture = PICTURE.copy()
    picture[:, 30:60, 30:60] = 255
    tiles = [raster(tmp_path / f"{c}.tif", picture[..., c : c + 80], transform=east(c)) for c in (0, 48)]
    assert np.array_equal(read(tiles), picture)


def changes(path, touched):
    before = open_scene(path).fingerprint()
    touched.touch()
    os.utime(touched, ns=(1, 1))
    return open_scene(path).fingerprint() != before


def test_a_fingerprint_sees_what_gdal_reads_and_nothing_else(tmp_path):
    inner = raster(tmp_path / "inner.png", PICTURE, driver="PNG")  # whose place is in a sidecar
    rasterio.shutil.copy(inner, tmp_path / "middle.vrt", driver="VRT")
    outer = tmp_path / "outer.vrt"
    outer.write_text((tmp_path / "middle.vrt").read_text().replace("inner.png", "middle.vrt"))
    for name in ("inner.png", "inner.png.aux.xml", "middle.vrt", "outer.vrt"):
        assert changes(outer, tmp_path / name)
    for name in ("outer.log", "inner.log", "inner.png.log"):
        assert not changes(outer, tmp_path / name)
    assert open_scene(PICTURE).fingerprint() is None


def test_a_vrt_may_refer_to_a_zip_or_a_variable(tmp_path):
    raster(tmp_path / "a.tif", DEM)
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a.tif")
    rasterio.shutil.copy(raster(tmp_path / "b.tif", PICTURE), tmp_path / "b.nc", driver="netCDF")
    for name, behind in ((f"/vsizip/{archive}/a.tif", "a.zip"), (f'NETCDF:"{tmp_path}/b.nc":Band2', "b.nc")):
        rasterio.shutil.copy(name, tmp_path / "a.vrt", driver="VRT")
        assert [path.name for path in files_behind(tmp_path / "a.vrt")] == ["a.vrt", behind]


def test_a_fingerprint_tells_the_roles_of_files(tmp_path):
    a = raster(tmp_path / "a.tif", PICTURE[0])
    b = raster(tmp_path / "b.tif", PICTURE[1])
    assert open_scene({"red": a, "nir": b}).fingerprint() != open_scene({"nir": a, "red": b}).fingerprint()
