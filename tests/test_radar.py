"""Radar as providers and users deliver it. Every case is read as the same decibels, or refused."""

import json
import shutil

import numpy as np
import pytest
import rasterio.shutil
import rasterio.warp
import rioxarray  # noqa: F401  (registers the .rio accessor)
import xarray as xr
from affine import Affine
from common import CRS, PLACE, raster
from scipy import ndimage
from scipy.io import netcdf_file

import plumbmap
from plumbmap import InputError, synthetic
from plumbmap.grid import Grid, Window
from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.models.reading import open_for
from plumbmap.scenes.images import open_scene
from plumbmap.settings import FloodSettings, TrainSettings

BOTH = ("VV", "VH")
SIZE = 128
FLOOD = synthetic.flood(SIZE, seed=2)[0].values
POWER = 10 ** (FLOOD / 10)
OPERA = "OPERA_L2_RTC-S1_T009-019294-IW2_20240123T084748Z_20240123T162136Z_S1A_30_v1.0"
HYP3 = "S1A_IW_20240123T084748_DVP_RTC10_G_gauned_FC26"


def ground(vv, vh, seed=0, texture=1.3):
    """Even ground in dB, with the speckle of six looks."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(SIZE, SIZE)), 4)
    speckle = 10 * np.log10(rng.gamma(6, 1 / 6, (2, SIZE, SIZE)))
    return (np.reshape([vv, vh], (2, 1, 1)) + texture * fields / fields.std() + speckle).astype(np.float32)


DRY = ground(-9.5, -16)
SEA = ground(-15, -28, texture=0.3)


def radar(image, **options):
    """What the starter model is given."""
    scene = open_for(image, Model.load(STARTER).description, FloodSettings(**options)).bound(["vv", "vh"], ["vh"])
    return scene.read(scene.grid.window)


def same(found, expected, tolerance=1e-3):
    return found.shape == expected.shape and np.allclose(found, expected, atol=tolerance, equal_nan=True)


def without(values, where):
    values = values.copy()
    values[(slice(None), *where)] = np.nan
    return values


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


def coordinates(x="x", y="y"):
    return {x: PLACE.c + 10 * (np.arange(SIZE) + 0.5), y: PLACE.f - 10 * (np.arange(SIZE) + 0.5)}


def test_a_time_axis_is_refused_and_a_single_date_is_read():
    days = np.array(["2024-05-19T17:20:05", "2024-05-31T17:20:05"], "datetime64[ns]")
    bands = {name: (("time", "y", "x"), np.stack(pair)) for name, *pair in zip(BOTH, DRY, FLOOD)}
    series = xr.Dataset(bands, coordinates() | {"time": days}).rio.write_crs(CRS)
    for image in (series, series.VV, series.VV.rename(None)):
        with pytest.raises(InputError, match="--before"):
            radar(image)
    assert same(radar(series.isel(time=[1])), FLOOD)
    assert open_scene(series.isel(time=1)).bands[0].time.isoformat() == "2024-05-31T17:20:05+00:00"


@pytest.mark.parametrize("names", [None, ("VV", "dataMask")])
def test_a_band_of_ones_is_a_mask(tmp_path, names):
    ones = np.ones((SIZE, SIZE), np.float32)
    ones[:20] = 0
    found = radar(raster(tmp_path / "a.tif", np.stack([POWER[0], ones]), names), units="power")
    assert same(found, without(FLOOD[:1], np.s_[:20, :]))


def test_bands_in_different_units(tmp_path):
    mixed = np.stack([FLOOD[0], POWER[1]])
    with pytest.raises(InputError, match=r"different units|--units"):
        radar(raster(tmp_path / "a.tif", mixed))
    assert same(radar(raster(tmp_path / "b.tif", mixed, BOTH, units=("dB", "power"))), FLOOD)
    for pair in ([POWER[0] ** 0.5, POWER[1]], [POWER[0], POWER[1] ** 0.5]):
        with pytest.raises(InputError):
            radar(raster(tmp_path / "c.tif", np.stack(pair), BOTH))


@pytest.mark.parametrize("decibels", [DRY, FLOOD], ids=["dry", "flooded"])
@pytest.mark.parametrize("per_decade", [10, 20])
def test_untagged_power_and_amplitude_of_land_are_told_apart(decibels, per_decade):
    assert same(radar(10 ** (decibels / per_decade)), decibels)


def test_amplitude_of_open_water_is_asked_about_and_its_power_is_read():
    with pytest.raises(InputError, match="--units amplitude"):
        radar(10 ** (SEA / 20))
    assert same(radar(10 ** (SEA / 20), units="amplitude"), SEA)
    assert same(radar(10 ** (SEA / 10)), SEA)


def test_a_name_that_the_values_contradict_is_asked_about(tmp_path):
    with pytest.raises(InputError, match="look like power"):
        radar(raster(tmp_path / "amplitude.tif", POWER, BOTH))


@pytest.mark.parametrize("step", [1, -1])
def test_unnamed_tiles_get_one_decision_on_units(step):
    tiles = [(10 ** (values / 20), PLACE @ Affine.translation(SIZE * i, 0), CRS) for i, values in enumerate((SEA, DRY))]
    assert same(radar(tiles[::step]), np.concatenate([SEA, DRY], axis=-1))


def test_untagged_tiles_in_different_units_are_refused():
    with pytest.raises(InputError, match="--units"):
        radar([(POWER, PLACE, CRS), (POWER**0.5, PLACE @ Affine.translation(SIZE, 0), CRS)])


@pytest.mark.parametrize("factor", [10, 100, 1000])
def test_decibels_without_their_scale_are_rescaled(tmp_path, factor):
    stored = np.rint(FLOOD * factor).astype(np.int32)
    stored[:, :20] = -999
    assert same(radar(raster(tmp_path / "a.tif", stored, BOTH)), without(FLOOD, np.s_[:20, :]), 0.051)


@pytest.mark.parametrize("span", [20, 25, 30, 40])
@pytest.mark.parametrize("bands", [1, 2])
def test_decibels_stretched_for_display_are_refused(tmp_path, span, bands):
    with pytest.raises(InputError, match="display"):
        radar(raster(tmp_path / "a.tif", np.clip(FLOOD[:bands] / span + 1, 0, 1), BOTH[:bands]))


def test_standardised_values_and_display_layers_are_refused(tmp_path):
    with pytest.raises(InputError):
        radar(raster(tmp_path / "a.tif", (FLOOD - FLOOD.mean()) / FLOOD.std(), BOTH))
    with pytest.raises(InputError, match="Copernicus Browser"):
        radar(raster(tmp_path / "2024-05-31_Sentinel-1_IW_VV+VH_VV_-_decibel_gamma0.tiff", POWER[0]))


@pytest.mark.parametrize("fill", [-99, -999, 9999, -32768, 0])
@pytest.mark.parametrize("stored", [FLOOD, POWER], ids=["dB", "power"])
@pytest.mark.parametrize("nodata", [None, -9999])
def test_undeclared_fill_is_unobserved_however_much_there_is(tmp_path, fill, stored, nodata):
    stored = stored.copy()
    stored[:, :80] = fill
    assert same(radar(raster(tmp_path / "a.tif", stored, BOTH, nodata=nodata)), without(FLOOD, np.s_[:80, :]))


def test_the_largest_byte_is_fill_even_if_undeclared(tmp_path):
    stored = np.rint(4 * (FLOOD + 48)).astype(np.uint8)
    stored[:, :20] = 255
    path = raster(tmp_path / "a.tif", stored, BOTH, scales=(0.25, 0.25), offsets=(-48, -48))
    assert same(radar(path), without(FLOOD, np.s_[:20, :]), 0.13)


def test_zeros_beside_an_unused_band_or_in_one_polarisation_are_fill(tmp_path):
    stack = np.stack([*FLOOD, np.full((SIZE, SIZE), 38, np.float32)])
    stack[:2, :20] = 0
    stack[1, 20:40] = 0
    assert same(radar(raster(tmp_path / "a.tif", stack, (*BOTH, "angle"))), without(FLOOD, np.s_[:40, :]))


@pytest.mark.parametrize("fill", [0, -99, 9999, -20])
@pytest.mark.parametrize("shift", [0, 30])
def test_a_tile_of_fill_hides_nothing(tmp_path, fill, shift):
    empty = raster(tmp_path / "a.tif", np.full_like(FLOOD, fill), transform=PLACE @ Affine.translation(shift, 0))
    found = radar([empty, raster(tmp_path / "b.tif", POWER)])
    assert same(found[..., :SIZE], FLOOD) and np.isnan(found[..., SIZE:]).all()


def test_data_that_the_sample_misses_still_decide_the_units():
    values = np.full((2, 1200, 1200), np.nan, np.float32)
    values[:, 80:208, 80:208] = POWER
    assert same(radar(values)[:, 80:208, 80:208], FLOOD)


def test_each_band_of_a_vrt_has_its_own_nodata_and_type(tmp_path):
    vv = np.rint(4 * (FLOOD[0] + 48)).astype(np.uint8)
    vv[:10] = 255
    vh = FLOOD[1].copy()
    vh[-10:] = -20
    bands = [("Byte", "VV", 255, vv, "<Scale>0.25</Scale><Offset>-48</Offset>"), ("Float32", "VH", -20, vh, "")]
    text = f'<VRTDataset rasterXSize="{SIZE}" rasterYSize="{SIZE}">'
    for number, (dtype, name, nodata, values, more) in enumerate(bands, 1):
        path = raster(tmp_path / f"{name}.tif", values)
        text += f"""<VRTRasterBand dataType="{dtype}" band="{number}"><Description>{name}</Description>{more}
            <NoDataValue>{nodata}</NoDataValue><SimpleSource><SourceBand>1</SourceBand>
            <SourceFilename>{path}</SourceFilename></SimpleSource></VRTRasterBand>"""
    (tmp_path / "a.vrt").write_text(text + "</VRTDataset>")
    assert same(radar(tmp_path / "a.vrt"), without(without(FLOOD, np.s_[:10, :]), np.s_[-10:, :]), 0.13)


@pytest.mark.parametrize("linear", [False, True])
def test_border_noise_is_unobserved_in_any_tiling_and_calm_water_is_not(linear):
    values = ground(-30, -31, texture=0.3)
    values[..., :10] = np.nan
    values[..., 10:30] = np.random.default_rng(0).normal(-45, 3, (2, SIZE, 20))
    stored = 10 ** (values / 10) if linear else values
    scene = open_scene({"VV": stored[0], "VH": stored[1]}, FloodSettings(units="power" if linear else None))
    found = scene.read(scene.grid.window)
    assert np.isnan(found[..., :30]).all() and np.isfinite(found[..., 33:]).all()
    assert same(scene.read(Window(5, 28, 50, 50)), found[:, 5:55, 28:78])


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
