"""Earlier scenes and terrain."""

import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner
from common import CRS, PLACE, best, iou, raster
from rasterio.warp import transform_bounds
from scipy import ndimage

import plumbmap
from plumbmap import InputError
from plumbmap.cli import flood as flood_command
from plumbmap.codes import DRY, EXCLUDED, NORMAL, POSSIBLE
from plumbmap.inference import change, context, filters, terrain
from plumbmap.models import sharpening
from plumbmap.tutorial import write_floodplain

SIDE = 128
LAND = (-9.5, -16.0)
WATER = (-22.0, -29.0)
SAND = (-15.0, -24.5)
RIVER = np.s_[:, 20:34]
FLOOD = np.s_[30:90, 34:70]
DESERT = np.s_[:, 88:]
THRESHOLDS = (-3.0, -0.5, 2.0)


def speckled(seed, *parts):
    """Land, with each part at its own level."""
    levels = np.ones((2, SIDE, SIDE), np.float32) * np.reshape(LAND, (2, 1, 1))
    for where, level in parts:
        levels[(slice(None), *where)] = np.reshape(level, (2, 1, 1))
    return (levels + 10 * np.log10(np.random.default_rng(seed).gamma(5, 1 / 5, levels.shape))).astype(np.float32)


def saved(path, values, **more):
    return raster(path, values, ("VV", "VH")[: len(values)], **more)


def marked(where):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[where] = True
    return mask


def mapped(image, **options):
    return plumbmap.flood(image, products=False, **options)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    saved(folder / "before_20240519.tif", speckled(1, (RIVER, WATER), (DESERT, SAND)))
    saved(folder / "now_20240531.tif", speckled(2, (RIVER, WATER), (DESERT, SAND), (FLOOD, WATER)))
    return folder / "now_20240531.tif", folder / "before_20240519.tif"


@pytest.fixture(scope="module")
def paired(files):
    return plumbmap.flood(files[0], before=files[1])


def test_flood_normal_water_and_ground_that_is_always_dark_are_told_apart(paired):
    assert iou(best(paired), marked(FLOOD)) > 0.9
    assert np.mean(paired.extent[RIVER] == NORMAL) > 0.9
    assert np.mean(paired.extent[DESERT] == EXCLUDED) > 0.8
    assert np.array_equal(paired.probability == 255, paired.extent == EXCLUDED)
    assert json.loads((paired.folder / "item.json").read_text())["properties"]["title"] == "Flood extent"
    assert "Rivers and lakes are not counted" in (paired.folder / "report.html").read_text("utf-8")


def test_the_area_range_of_a_plain_flood_allows_for_its_shore(paired):
    total = paired.summary["areas"][0]
    true_km2 = marked(FLOOD).sum() * PLACE.a**2 / 1e6
    assert total["minimum_km2"] < 0.97 * true_km2 and total["maximum_km2"] > 1.03 * true_km2
    assert total["low90_km2"] < true_km2 < total["high90_km2"]


def test_tiles_leave_no_trace_and_a_run_can_be_repeated(files, paired):
    tiled = mapped(files[0], settings=paired.folder / "run.json", tile=64)
    assert np.mean(tiled.extent != paired.extent) < 1e-3


def test_an_earlier_scene_may_have_another_grid_and_gain_and_lack_vh(files):
    coarse = speckled(3, (RIVER, WATER), (DESERT, SAND))[:1, ::2, ::2] + 2.5
    result = mapped(files[0], before=(coarse, PLACE @ Affine.translation(0.4, -0.3) @ Affine.scale(2), CRS))
    assert iou(best(result), marked(FLOOD)) > 0.85


def test_water_without_an_earlier_view_is_only_possible_flood(files):
    result = mapped(files[0], before=[(speckled(1, (RIVER, WATER))[:, :60], PLACE, CRS)])
    assert (result.extent[64:88, 22:68] == POSSIBLE).all() and best(result)[34:56, 38:66].all()
    assert "The earlier scenes show 4" in result.warnings[0]


def observed(level, logit, seed):
    noise = np.random.default_rng(seed).normal(0, 2, (1, SIDE, SIDE))
    return change.Observation(np.float32(level + noise), np.full((SIDE, SIDE), logit, np.float32))


def flooded_share(now, *earlier):
    pair = change.Pair.of(now, earlier)
    season = change.seasonal(change.dry_ground(pair))
    return np.mean(change.compared(pair, season, THRESHOLDS).logit >= THRESHOLDS[1])


def test_soil_that_dries_and_wind_that_drops_are_no_flood():
    assert flooded_share(observed(-24, -1, 0), observed(-17, -5, 1)) < 0.01
    assert flooded_share(observed(-31, 5, 0), observed(-26, 3, 1)) == 0


def test_a_flood_that_fills_the_scene_is_no_change_of_season_and_an_earlier_flood_is_not_normal():
    now = observed(-29, 4, 0)
    dry = observed(-17, -5, 1)
    assert flooded_share(now, dry) == 1
    assert flooded_share(now, observed(-29, 4, 2), dry, observed(-16, -5, 3)) == 1


def test_wrong_earlier_scenes_are_refused(files, tmp_path):
    now, before = files
    elsewhere = saved(tmp_path / "far.tif", speckled(1), transform=PLACE @ Affine.translation(5000, 0))
    for image, earlier, message in ((before, now, "is after"), (now, now, "same image"), (now, elsewhere, "not reach")):
        with pytest.raises(InputError, match=message):
            mapped(image, before=earlier, out=tmp_path / "out")
    with pytest.raises(InputError, match="no band of heights"):
        mapped(now, dem=before)


def valley_heights(pixel_size=10.0):
    """A gorge with walls of 35 degrees, whose river is 40 m wide and falls by 3%."""
    rows, cols = np.indices((SIDE, SIDE)) * pixel_size
    return np.float32(900 + 0.03 * rows + 0.7 * np.maximum(np.abs(cols - 270) - 20, 0))


def test_terrain_rules_out_hillsides_but_not_rivers_or_lakes_above_cliffs():
    cost = terrain.terrain_cost(valley_heights(), 10)
    assert (cost[:, 24:31] < 0.5).all() and (cost[:, 33:] == terrain.FULL_COST).all()
    plateau = np.minimum(valley_heights(), 1100)
    plateau[:5] = np.nan
    cost = terrain.terrain_cost(plateau, 10)
    assert not cost[:, 60:].any() and not cost[:5].any()


def test_a_hillside_that_runs_off_the_dem_is_still_a_hillside():
    heights = valley_heights()
    heights[:, :40] = heights[-6:] = np.nan
    assert (terrain.terrain_cost(heights, 10)[:-6, 40:] > 0.9 * terrain.FULL_COST).all()
    heights = valley_heights()
    heights[:6] = np.nan
    assert (terrain.terrain_cost(heights, 10)[:, 25:30] < 0.5).all()


def test_a_table_gives_each_row_its_earlier_scenes_and_its_dem_in_any_crs(tmp_path, files):
    shadow = np.s_[40:80, 60:100]
    for name in ("with", "without"):
        saved(tmp_path / f"{name}.tif", speckled(4, (np.s_[:, 24:31], WATER), (shadow, WATER)))
    west, south, east, north = transform_bounds(CRS, 4326, *PLACE @ (0, SIDE), *PLACE @ (SIDE, 0))
    degrees = Affine((east - west) / SIDE, 0, west, 0, (south - north) / SIDE, north)
    raster(tmp_path / "hills.tif", valley_heights(), crs="EPSG:4326", transform=degrees)
    table = tmp_path / "table.csv"
    table.write_text(f"image,dem,before_may\nwith.tif,hills.tif,\nwithout.tif,,\n{files[0]},,{files[1]}\n")
    parts = mapped(table).parts
    assert best(parts["without"])[shadow].mean() > 0.9 and (parts["with"].extent[shadow] == DRY).all()
    assert best(parts["with"])[:, 25:30].mean() > 0.9
    assert (parts["now_20240531"].extent == NORMAL).any()


def test_the_command_takes_several_earlier_scenes(tmp_path, files):
    other = saved(tmp_path / "a,b.tif", speckled(5, (RIVER, WATER)))
    words = [files[0], "--before", files[1], "--before", other, "-o", tmp_path / "out", "--no-products"]
    CliRunner().invoke(flood_command.command, list(map(str, words)), catch_exceptions=False)
    assert len(json.loads((tmp_path / "out" / "run.json").read_text())["inputs"]["before"]) == 2


@pytest.mark.parametrize("gain", [-3, 3])
def test_the_starter_takes_out_the_gain(valley, flooded, gain):
    result = mapped((valley[0].values + gain, PLACE, CRS))
    assert result.summary["gain_db"] - flooded.summary["gain_db"] == pytest.approx(gain, abs=1.01)
    assert iou(best(result), best(flooded)) > 0.96


def test_a_filtered_scene_is_sharpened_alike_in_any_tiling_and_shows_more_narrow_water(monkeypatch):
    channels = np.s_[:, np.arange(SIDE) % 32 < 3]
    plain = ndimage.gaussian_filter(speckled(0, (channels, WATER)), 0.6, axes=(1, 2))
    filtered = 10 * np.log10(ndimage.uniform_filter(10 ** (plain / 10), 5, axes=(1, 2)))
    assert mapped((plain, PLACE, CRS)).summary["sharpening"] == 0
    sharpened = mapped((filtered, PLACE, CRS))
    assert np.mean(mapped((filtered, PLACE, CRS), tile=64).probability != sharpened.probability) < 1e-3
    monkeypatch.setattr(sharpening, "MOST_SHARPENING", 0)
    blurred = mapped((filtered, PLACE, CRS))
    assert iou(best(sharpened), marked(channels)) > iou(best(blurred), marked(channels)) + 0.05


def test_a_dry_plain_is_never_sure_and_the_sea_is_found():
    everywhere = np.s_[:, :]
    fields = np.random.default_rng(0).normal(0, 1, (8, 8)).repeat(16, 0).repeat(16, 1)
    assert mapped((speckled(0, (everywhere, SAND)) + fields, PLACE, CRS)).extent.max() < 3
    sea = mapped((speckled(0, (everywhere, (-15, -28.5))), PLACE, CRS))
    assert best(sea).mean() > 0.99 and sea.summary["gain_db"] == 0 and not sea.warnings


def test_shallows_that_fade_into_the_shore_are_not_taken_for_shadow(tmp_path):
    place = write_floodplain(tmp_path, 640)
    with rasterio.open(place / "truth.tif") as truth:
        flooded = truth.read(1) == 1
    assert best(mapped(place / "scene.tif"))[flooded].mean() > 0.985


@pytest.mark.parametrize("size", [1, 2, 4])
def test_blocks_come_back_to_pixels_bilinearly(size):
    blocks = np.random.default_rng(0).normal(size=(2, 5, 7)).astype(np.float32)
    expected = ndimage.zoom(blocks, (1, size, size), order=1, mode="nearest", grid_mode=True)[:, :-1, :-1]
    assert np.allclose(filters.from_blocks(blocks, expected.shape, size), expected, atol=1e-5)


def test_strips_leave_no_trace(monkeypatch):
    now = np.tile(speckled(0, (RIVER, WATER), (FLOOD, WATER)), (1, 4, 1))
    before = np.tile(speckled(1, (RIVER, WATER)), (1, 4, 1))
    monkeypatch.setattr(context, "STRIP_ROWS", now.shape[1])
    whole = mapped((now, PLACE, CRS), before=(before, PLACE, CRS))
    monkeypatch.setattr(context, "STRIP_ROWS", 60)
    in_strips = mapped((now, PLACE, CRS), before=(before, PLACE, CRS))
    assert best(whole).any() and np.mean(in_strips.probability != whole.probability) < 1e-4
