"""Providers' products and stores, with their masks."""

import json
import shutil

import numpy as np
import pytest
import rasterio.shutil
import xarray as xr
from affine import Affine
from common import CRS, PLACE, raster
from radar_cases import BOTH, DRY, FLOOD, POWER, SEA, SIZE, coordinates, radar, same, without
from scipy import ndimage
from scipy.io import netcdf_file

import plumbmap
from plumbmap import InputError
from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.models.reading import open_for
from plumbmap.scenes.images import open_scene
from plumbmap.settings import FloodSettings, TrainSettings

OPERA = "OPERA_L2_RTC-S1_T009-019294-IW2_20240123T084748Z_20240123T162136Z_S1A_30_v1.0"
HYP3 = "S1A_IW_20240123T084748_DVP_RTC10_G_gauned_FC26"


def shadows(good, bad):
    mask = np.full((SIZE, SIZE), good, np.uint8)
    mask[20:30] = bad
    return mask


SHADOWED = without(FLOOD, np.s_[20:30, :])


@pytest.mark.parametrize(
    ("pattern", "mask", "codes"),
    [
        (OPERA + "_{}_cropped.tif", "mask", (0, 2)),
        ("s1_rtc_04B5C2_N05E005_2020_01_05_{}.tif", "MASK", (1, 2)),
        ("renamed_{}.tif", "MASK", (1, 2)),
        (HYP3.replace("gauned", "gpuned") + "_{}_clip.tif", "ls_map", (1, 17)),
    ],
)
def test_masks_beside_a_product_are_used(tmp_path, pattern, mask, codes):
    for name, values in (*zip(BOTH, POWER), (mask, shadows(*codes))):
        raster(tmp_path / pattern.format(name), values)
    for image in (tmp_path, sorted(tmp_path.iterdir())):
        assert same(radar(image), SHADOWED)


def test_a_mask_with_another_suffix_or_in_another_folder_is_used(tmp_path):
    (tmp_path / "masks").mkdir()
    bands = [raster(tmp_path / f"{OPERA}_{name}.tif", values) for name, values in zip(BOTH, POWER)]
    mask = raster(tmp_path / f"masks/{OPERA}_mask_clip.tif", shadows(0, 1))
    assert same(radar([*bands, mask]), SHADOWED)
    shutil.copy(mask, tmp_path)
    assert same(radar(bands), SHADOWED)


@pytest.mark.parametrize(("name", "codes"), [("mask", (0, 1)), ("mask", (1, 2)), ("MASK", (0, 1))])
def test_a_label_beside_a_scene_is_not_its_mask(tmp_path, name, codes):
    for band, values in (*zip(BOTH, FLOOD), (name, shadows(*codes))):
        raster(tmp_path / f"operation_{band}.tif", values)
    assert same(radar(tmp_path), FLOOD)


def test_a_polarisation_that_is_clipped_throughout_is_no_fill():
    values = np.stack([SEA[0], np.full_like(SEA[1], -28)])
    assert same(radar(values), values)


def test_the_callers_array_is_left_alone(tmp_path):
    values = POWER.copy()
    lazy = xr.DataArray(values, coordinates(), ("band", "y", "x")).chunk()
    assert same(radar(lazy), FLOOD) and same(radar(values), FLOOD)
    assert np.array_equal(values, POWER)
    with xr.open_dataset(raster(tmp_path / "a.tif", POWER), engine="rasterio") as dataset:
        assert same(radar(dataset), FLOOD)


@pytest.mark.parametrize("codes", [(0, 1), (0, 3), (1, 2), (1, 0)])
def test_a_band_named_mask_is_used(tmp_path, codes):
    mask = shadows(*codes)
    assert same(radar(raster(tmp_path / "a.tif", np.stack([*POWER, mask]), (*BOTH, "mask"))), SHADOWED)
    assert same(radar({"VV": POWER[0], "VH": POWER[1], "mask": mask}), SHADOWED)


def test_a_mask_that_could_mean_either_is_asked_about():
    with pytest.raises(InputError, match="layover_shadow_mask"):
        radar({"VV": FLOOD[0], "VH": FLOOD[1], "mask": np.tri(SIZE, dtype=np.uint8)})


@pytest.mark.parametrize(
    ("pattern", "product"),
    [
        ("2024-05-31-00_00_2024-05-31-23_59_Sentinel-1_IW_VV+VH_{}_(Raw).tiff", "Copernicus Browser"),
        ("iw-{}.rtc.tiff", "Planetary Computer"),
        ("S1_GRD_FLOAT_{}.tif", "Earth Engine"),
    ],
)
def test_a_known_product_gives_the_units(tmp_path, pattern, product):
    smooth = ndimage.gaussian_filter(DRY[0], 2)  # its values alone would not tell
    with pytest.raises(InputError, match="--units"):
        radar(raster(tmp_path / "a.tif", 10 ** (smooth / 10), ["VV"]))
    path = raster(tmp_path / pattern.format("VV"), 10 ** (smooth / 10))
    assert same(radar(path), smooth[None])
    assert product in plumbmap.inspect(path)["decisions"][0]


def test_the_files_of_a_browser_download_are_read_with_their_data_mask(tmp_path):
    for name, values in (*zip(BOTH, POWER), ("dataMask", shadows(1, 0))):
        raster(tmp_path / f"2024-05-31_Sentinel-1_IW_VV+VH_{name}_(Raw).tiff", values)
    assert same(radar(sorted(tmp_path.iterdir())), SHADOWED)


def test_a_zipped_product_is_read_with_its_mask(tmp_path):
    (tmp_path / HYP3).mkdir()
    for name, values in (*zip(BOTH, POWER**0.5), ("ls_map", shadows(1, 5)), ("inc_map", POWER[0])):
        raster(tmp_path / HYP3 / f"{HYP3}_{name}.tif", values)
    assert same(radar(sorted((tmp_path / HYP3).iterdir())), SHADOWED)
    archive = shutil.make_archive(tmp_path / HYP3, "zip", tmp_path, HYP3)
    shutil.rmtree(tmp_path / HYP3)
    assert same(radar(archive), SHADOWED)
    assert [path.name for path in open_scene(archive).files] == [f"{HYP3}.zip"]
    extent = plumbmap.flood(archive, products=False, tile=60).extent  # small tiles, so that it is unpacked first
    assert np.array_equal(extent == 255, np.isnan(SHADOWED[0]))


def test_a_snap_product_is_read_by_its_folder_or_its_header(tmp_path):
    (tmp_path / "a.data").mkdir()
    (tmp_path / "a.dim").touch()
    for name, values in (("Sigma0_VV", POWER[0]), ("Sigma0_VH", POWER[1]), ("layover_shadow_mask", shadows(0, 2))):
        raster(tmp_path / f"a.data/{name}.img", values, [name], driver="ENVI")
    assert same(radar(tmp_path / "a.data"), SHADOWED)
    assert same(radar(tmp_path / "a.dim"), SHADOWED)


def write_netcdf(path):
    with netcdf_file(path, "w") as file:
        for axis, values in coordinates().items():
            file.createDimension(axis, SIZE)
            file.createVariable(axis, "d", [axis])[:] = values
            file.variables[axis].standard_name = f"projection_{axis}_coordinate"
        file.createVariable("crs", "i", []).spatial_ref = rasterio.CRS.from_user_input(CRS).to_wkt()
        for name, values in (*zip(BOTH, POWER), ("mask", shadows(0, 1))):
            file.createVariable(name, "f", ["y", "x"])[:] = values
            file.variables[name].grid_mapping = "crs"


def write_zarr(path):
    """Version 2, laid out as xarray does."""
    arrays = {name: (values, ["y", "x"]) for name, values in (*zip(BOTH, POWER), ("mask", shadows(0, 1)))}
    arrays |= {axis: (values, [axis]) for axis, values in coordinates().items()} | {"spatial_ref": (np.array(0), [])}
    path.mkdir()
    (path / ".zgroup").write_text('{"zarr_format": 2}')
    for name, (values, axes) in arrays.items():
        (path / name).mkdir()
        header = {"zarr_format": 2, "shape": values.shape, "chunks": values.shape, "dtype": values.dtype.str}
        header |= {"compressor": None, "fill_value": None, "filters": None, "order": "C"}
        more = {"grid_mapping": "spatial_ref"} if axes else {"crs_wkt": rasterio.CRS.from_user_input(CRS).to_wkt()}
        (path / name / ".zarray").write_text(json.dumps(header))
        (path / name / ".zattrs").write_text(json.dumps({"_ARRAY_DIMENSIONS": axes} | more))
        (path / name / (".".join("0" * len(axes)) or "0")).write_bytes(values.tobytes())


@pytest.mark.parametrize(("name", "write"), [("a.nc", write_netcdf), ("a.zarr", write_zarr)])
def test_variables_of_a_store_are_bands(tmp_path, name, write):
    write(tmp_path / name)
    scene = open_scene(tmp_path / name)
    assert scene.grid.transform == PLACE and rasterio.CRS.from_wkt(scene.grid.crs) == CRS
    assert same(radar(tmp_path / name), SHADOWED)
    assert same(radar(f"{tmp_path / name}::vv", units="power"), FLOOD[:1])
    assert all(path.is_file() for path in scene.files) and scene.files
    with pytest.raises(InputError, match="no variable HH"):
        radar(f"{tmp_path / name}::HH")


@pytest.mark.parametrize(("x", "y"), [("X", "Y"), ("lon", "lat")])
def test_xarray_axes_by_other_names(x, y):
    steps = 1e-4 * (np.arange(SIZE) + 0.5)
    bands = {name: ((x, y), band.T) for name, band in zip(BOTH, FLOOD)}
    dataset = xr.Dataset(bands, {x: steps - 80, y: 35 - steps}, {"crs": "EPSG:4326"} if x == "X" else {})
    grid = open_scene(dataset).grid
    assert same(radar(dataset), FLOOD)
    assert grid.transform.almost_equals(Affine(1e-4, 0, -80, 0, -1e-4, 35)) and grid.on_earth
    with pytest.raises(InputError, match="x and y"):
        radar(dataset.rename({x: "a", y: "b"}))


@pytest.mark.parametrize(("name", "bands"), [("a.tif", ("HH", "HV")), ("a_HH_HV.tif", None), ("S1A_1SDH_a.tif", None)])
def test_horizontal_polarisations_are_refused(tmp_path, name, bands):
    with pytest.raises(InputError, match="has not learnt HH"):
        radar(raster(tmp_path / name, FLOOD, bands))


@pytest.mark.parametrize(("name", "satellite"), [("ICEYE_X7_GRD_VV", "ICEYE"), ("TSX1_SAR__EEC_VV", "TerraSAR-X")])
def test_other_satellites_are_refused_by_the_starter_only(tmp_path, name, satellite):
    path = raster(tmp_path / f"{name}.tif", FLOOD[0])
    with pytest.raises(InputError, match=satellite):
        radar(path)
    starter = Model.load(STARTER).description
    assert open_for(path, starter, TrainSettings()).names == ("vv",)
    assert open_for(path, starter.model_copy(update={"classes": ("lake",)}), FloodSettings()).names == ("vv",)
    assert same(radar(raster(tmp_path / "S1A_VV_on_ALOS_heights.tif", FLOOD[0])), FLOOD[:1])
