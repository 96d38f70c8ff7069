"""Units, fill and border noise. Every case is read as the same decibels, or refused."""

import numpy as np
import pytest
from affine import Affine
from common import CRS, PLACE, raster
from radar_cases import BOTH, DRY, FLOOD, POWER, SEA, SIZE, ground, radar, same, without

from plumbmap import InputError
from plumbmap.grid import Window
from plumbmap.scenes.images import open_scene
from plumbmap.settings import FloodSettings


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
