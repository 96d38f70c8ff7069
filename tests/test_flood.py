import csv
import json
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pystac
import pytest
import rasterio
import shapely
from affine import Affine
from click.testing import CliRunner
from common import CRS, PLACE, best, iou, raster
from made_runs import STREETS, layer, made_run
from rasterio.control import GroundControlPoint
from scipy import ndimage

import plumbmap
from plumbmap import InputError
from plumbmap.api.job import Job
from plumbmap.cli import app
from plumbmap.models.packaged import STARTER
from plumbmap.report.sheets import printing


def layers(image, **options):
    return plumbmap.flood(image, products=False, **options)


def boxes(*pixels, **columns):
    return gpd.GeoDataFrame(columns, geometry=[shapely.box(*PLACE @ p[:2], *PLACE @ p[2:]) for p in pixels], crs=CRS)


def test_the_starter_finds_the_water_and_its_layers_agree(flooded, valley):
    assert STARTER.stat().st_size < 5e6
    assert iou(best(flooded), valley[1].values[0] == 1) > 0.85
    assert np.array_equal(flooded.confidence, np.where(best(flooded), flooded.probability, 100 - flooded.probability))
    ranges = [flooded.probability[flooded.extent == code] for code in range(4)]
    assert all(low.max() <= high.min() for low, high in zip(ranges, ranges[1:]))
    with rasterio.open(flooded.folder / "extent.tif") as file:
        assert (file.nodata, file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.colormap(1)[3][:3]) == (
            255,
            "COG",
            (10, 42, 102),
        )


def test_polygons_areas_and_the_stac_item(flooded):
    (areas,) = csv.DictReader((flooded.folder / "areas.csv").read_text().splitlines())
    for name, low in (("minimum", 3), ("best", 2), ("maximum", 1)):
        polygons = gpd.read_file(flooded.folder / "extent.gpkg", layer=name)
        assert polygons.is_valid.all() and polygons.area.sum() == 100 * (flooded.extent >= low).sum()
        assert float(areas[f"{name}_km2"]) == pytest.approx(polygons.area.sum() / 1e6 / 0.9996**2, rel=1e-4)
    rising = [float(areas[f"{name}_km2"]) for name in ("minimum", "low90", "best", "high90", "maximum")]
    assert rising == sorted(rising) and rising[1] < rising[3]
    assert "Rivers and lakes are counted" in (flooded.folder / "report.html").read_text("utf-8")
    item = pystac.Item.from_file(flooded.folder / "item.json")
    assert item.validate() and item.datetime.isoformat() == "2024-05-31T17:20:05+00:00"
    assert item.properties["title"] == "Water extent"
    assert all((flooded.folder / name).stat().st_size for name in ("map.pdf", "map_confidence.pdf", *item.assets))
    assert len(pyogrio.read_dataframe(flooded.folder / "extent.gpkg", layer="layer_styles")) == 3


@pytest.mark.parametrize(("divisor", "name"), [(10, "a.tif"), (20, "a.tif"), (20, "a_amplitude.tif")])
def test_power_and_amplitude_give_the_same_map_as_decibels(tmp_path, valley, flooded, divisor, name):
    result = layers(raster(tmp_path / name, 10 ** (valley[0].values / divisor), ("VV", "VH")))
    assert (result.extent != flooded.extent).mean() < 1e-4


def test_units_that_contradict_the_values_are_refused(radar):
    with pytest.raises(InputError, match="--units"):
        layers(radar, units="power")


@pytest.mark.parametrize(("bands", "step"), [(1, 1), (2, 2), (1, 3)])
def test_vv_alone_and_coarser_pixels(valley, bands, step):
    power = (10 ** (valley[0].values[:bands, :252, :252] / 10)).reshape(bands, -1, step, 252 // step, step).mean((2, 4))
    result = layers((10 * np.log10(power), PLACE @ Affine.scale(step), CRS))
    assert iou(best(result), valley[1].values[0, step // 2 : 252 : step, step // 2 : 252 : step] == 1) > 0.8


def test_raw_grd_and_vh_alone_are_refused(tmp_path, valley):
    points = [GroundControlPoint(r, c, 10 + c / 1e3, 50 - r / 1e3) for r, c in ((0, 0), (0, 9), (9, 0))]
    counts = np.random.default_rng(0).integers(50, 300, (9, 9), np.uint16)
    for path in (
        raster(tmp_path / "grd.tif", counts, crs="EPSG:4326", transform=None, gcps=points),
        raster(tmp_path / "dn_vv.tif", counts),
    ):
        with pytest.raises(InputError, match="terrain-corrected"):
            layers(path)
    for name in ("scene_VH.tif", "unnamed.tif"):
        with pytest.raises(InputError, match="VV is needed"):
            layers(raster(tmp_path / name, valley[0].values[1]))


@pytest.mark.parametrize("provider", ["opera", "hyp3"])
def test_product_folders_with_masks_and_bursts(tmp_path, valley, flooded, provider):
    opera = "OPERA_L2_RTC-S1_T009-01929{}-IW2_20240123T08474{}Z_20240123T162136Z_S1A_30_v1.0"
    hyp3 = "S1A_IW_20240123T08474{}_DVP_RTC10_G_gauned_FC2{}"
    pattern, mask_name, good, bad, divisor = {
        "opera": (opera, "mask", 0, (1, 2), 10),
        "hyp3": (hyp3, "ls_map", 1, (5, 17), 20),
    }[provider]
    mask = np.full((256, 256), good, np.uint8)
    mask[20:30, :30], mask[200:210, :30] = bad
    for i, rows in enumerate((slice(0, 150), slice(120, 256))):
        place = PLACE @ Affine.translation(0, rows.start)
        for name, values in (*zip(("VV", "VH"), 10 ** (valley[0].values / divisor)), (mask_name, mask)):
            raster(tmp_path / f"{pattern.format(i, i)}_{name}.tif", values[rows], transform=place)
    result = layers(tmp_path)
    assert np.array_equal(result.extent == 255, mask != good)
    assert iou(best(result), best(flooded)) > 0.98


def test_an_unfamiliar_scene_lowers_confidence_and_says_so(radar, water):
    model = plumbmap.train(radar, water, steps=12).model
    stripes = -12 + 11 * np.sign(np.sin(np.arange(128) * 2.0)) + np.random.default_rng(0).normal(0, 0.3, (2, 128, 128))
    stripes[1] -= 4  # two equal bands would be refused as one polarisation twice
    result = plumbmap.flood((stripes, PLACE, CRS), model=model)
    assert result.summary["trust"] < 0.5
    assert "unlike the model" in (result.folder / "report.html").read_text("utf-8")
    assert layers(radar, model=model).summary["trust"] == 1


def test_normal_water_exclusion_and_zones(radar, flooded):
    zones = boxes((0, 0, 256, 128), (0, 128, 256, 300), name=["=SUM(A1)", "<b>$x^$ Süd</b>"]).to_crs(4326)
    result = plumbmap.flood(radar, normal_water=boxes((120, 0, 130, 256)), exclude=boxes((0, 0, 50, 20)), zones=zones)
    assert (result.extent[:, 120:130] == 4).all() and (result.extent[:20, :50] == 5).all()
    assert (result.probability[:20, :50] == 255).all()
    total, north, south = result.summary["areas"]
    assert north["best_km2"] + south["best_km2"] == pytest.approx(total["best_km2"], abs=1e-5)
    assert (north["unobserved_km2"], south["unobserved_km2"]) == pytest.approx((0.1, 2.56 * 0.44), rel=0.002)
    assert "'=SUM(A1)" in (result.folder / "areas.csv").read_text("utf-8")
    assert "<b>$x" not in (result.folder / "report.html").read_text("utf-8")
    assert json.loads((result.folder / "item.json").read_text())["properties"]["title"] == "Flood extent"
    assert np.array_equal(layers(radar, normal_water=flooded.folder).extent == 4, best(flooded))


def test_small_patches_go_and_the_extents_stay_nested(radar, flooded):
    result, expected = layers(radar, min_patch=20_000, tile=96), np.zeros((256, 256), int)
    for level in (1, 2, 3):
        patches, _ = ndimage.label(flooded.extent >= level)
        expected += (patches > 0) & (np.bincount(patches.ravel())[patches] >= 200)
    assert (expected != flooded.extent).sum() > 20 and (result.extent != expected).sum() < 5
    assert np.array_equal(result.confidence, np.where(best(result), result.probability, 100 - result.probability))


def test_a_scene_with_no_data_is_all_unobserved():
    (areas,) = plumbmap.flood((np.full((2, 40, 40), np.nan), PLACE, CRS), band_names=("VV", "VH")).summary["areas"]
    assert areas["maximum_km2"] == 0 and areas["unobserved_km2"] == areas["total_km2"] > 0


def test_a_scene_from_a_speckle_filter_keeps_its_water_and_its_dry_ground(valley):
    radar, water = valley[0], valley[1].values[0] == 1
    filtered = ndimage.gaussian_filter(radar.values, 2, axes=(1, 2))
    result = layers((filtered, radar.transform, CRS))
    assert iou(best(result), water) > 0.8
    assert (result.extent[~ndimage.binary_dilation(water, iterations=8)] > 0).mean() < 0.3


@pytest.mark.parametrize("step", [1, 2])
def test_the_maps_show_the_image_under_the_water(valley, step, monkeypatch):
    values, sheets = valley[0].values[:, ::step, ::step].copy(), []
    values[:, :9, :30] = np.nan
    print_maps = printing.print_maps
    monkeypatch.setattr(printing, "print_maps", lambda sheet, *rest: sheets.append(sheet) or print_maps(sheet, *rest))
    plumbmap.flood((values, PLACE @ Affine.scale(step**2), CRS), tile=70, min_patch=200 * step**4)
    backdrop, seen = sheets[0].overview.backdrop, np.isfinite(values[0])
    assert np.array_equal(backdrop != 255, seen) and np.corrcoef(backdrop[seen], values[0, seen])[0, 1] > 0.95


def test_assets_from_the_command_line_to_a_repeat_on_a_table(tmp_path, radar):
    houses = boxes(*((x, y, x + 1.5, y + 1) for x in range(3, 250, 9) for y in range(3, 250, 9)), kind=["=A1"] * 784)
    houses.to_crs(4326).to_file(tmp_path / "homes, 2024.gpkg")
    boxes((0, 0, 256, 128), name=["North"]).to_file(tmp_path / "zones.gpkg")
    people = raster(tmp_path / "people.tif", np.full((32, 32), 2, np.uint8), transform=PLACE @ Affine.scale(8))
    refined = made_run(tmp_path / "refined", layer(STREETS))
    assets = [f"--assets={path}" for path in (tmp_path / "homes, 2024.gpkg", people, refined.folder)]
    words = ["flood", str(radar), f"-o{tmp_path}/a", f"--zones={tmp_path}/zones.gpkg", "--no-products", *assets]
    printed = CliRunner().invoke(app, words, catch_exceptions=False).output
    result = plumbmap.Prediction.open(tmp_path / "a")

    table = pd.read_csv(result.folder / "exposure.csv")
    assert list(table) == ["layer", "zone", "unit", "minimum", "best", "maximum", "unobserved", "total"]
    assert table.to_dict("records") == result.summary["exposure"] and list(table.zone) == ["total", "North"] * 3
    assert list(table.layer[::2]) == ["homes, 2024", "people", "refined"] and table.unit[4] == "km"
    water = gpd.read_file(result.folder / "extent.gpkg", layer="maximum")
    affected = result.affected("homes_2024")
    assert (
        len(affected)
        == table.maximum[0]
        == houses.assign(n=houses.index).overlay(water, keep_geom_type=True).n.nunique()
        > 20
    )
    assert list(affected.flood_rank) == list(range(1, len(affected) + 1)) and (affected.kind == "=A1").all()
    styles = pyogrio.read_dataframe(result.folder / "exposure.gpkg", layer="layer_styles").styleQML
    assert len(styles) == 2 and all('attr="flood_state"' in style and 'value="likely"' in style for style in styles)
    assert (table.best[2], table.total[2]) == pytest.approx((best(result).sum() / 32, 2048))
    assert re.search(rf"homes, 2024 +count +{table.minimum[0]:.0f} +{table.best[0]:.0f} ", printed)
    assert "Normal water: not supplied" in printed
    assert pd.read_csv(result.folder / "areas.csv").normal_water_km2.isna().all()

    (tmp_path / "scenes.csv").write_text(f"image\n{radar}\n", encoding="utf-8")
    (again,) = plumbmap.flood(tmp_path / "scenes.csv", settings=result.folder).parts.values()
    assert again.summary["exposure"] == result.summary["exposure"]


def test_names_given_to_assets_last_as_long_as_those_assets(monkeypatch):
    jobs = []
    monkeypatch.setattr(Job, "run", lambda job, *_: jobs.append(job))
    earlier = {"settings": {"asset_names": ["Homes"]}, "inputs": {"assets": [__file__]}}
    plumbmap.flood("a.tif", assets={"Clinics": "b.gpkg", "People": "c.tif"})
    plumbmap.flood("a.tif", settings=earlier)
    plumbmap.flood("a.tif", settings=earlier, assets="b.gpkg")
    plumbmap.flood("a.tif", settings=earlier, assets="")
    assert [job.settings.asset_names for job in jobs] == [("Clinics", "People"), ("Homes",), (), ()]
    assert [job.inputs["assets"] for job in jobs] == [["b.gpkg", "c.tif"], [__file__], ["b.gpkg"], None]
