"""Normal water and label masks."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from common import CRS, PLACE, raster
from PIL import Image
from scipy import ndimage

import plumbmap
from plumbmap import InputError, synthetic
from plumbmap.products.masks import open_area
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.masks import open_mask
from plumbmap.training import dataset

SIZE = 128
RADAR, TRUTH = synthetic.flood(SIZE, seed=2)
SCENE = open_scene((RADAR.values, PLACE, CRS), is_radar=True)
WATER = TRUTH.values[0] == 1
RIVER = ndimage.binary_erosion(WATER, iterations=8)


def normal(source):
    return open_area(source, SCENE, water=True).read(SCENE.grid.window)


def codes(river, flood, land):
    return np.select([RIVER, WATER], [river, flood], land).astype(np.uint8)


@pytest.mark.parametrize("flood", [1, 5, 49])
def test_occurrence_is_judged_by_the_ground_under_the_scene(tmp_path, flood):
    tile = np.zeros((2000, 2000), np.uint8)
    tile[100 : 100 + SIZE, 100 : 100 + SIZE] = codes(90, flood, 0)
    assert np.array_equal(
        normal(raster(tmp_path / "a.tif", tile, transform=PLACE @ Affine.translation(-100, -100))), RIVER
    )


@pytest.mark.parametrize("nodata", [255, None])
def test_occurrence_may_leave_the_land_blank(tmp_path, nodata):
    assert np.array_equal(normal(raster(tmp_path / "a.tif", codes(90, 20, 255), nodata=nodata)), RIVER)


def test_rare_water_alone_under_the_scene_is_not_normal(tmp_path):
    tile = np.zeros((600, 600), np.uint8)
    tile[:SIZE, :SIZE] = WATER
    tile[400:, 400:] = np.arange(200) // 2
    assert not normal(raster(tmp_path / "a.tif", tile)).any()
    assert not normal(raster(tmp_path / "occurrence.tif", codes(5, 5, 0))).any()


@pytest.mark.parametrize(
    ("name", "values"), [("a", (1, 0, 0)), ("a", (255, 0, 0)), ("a", (1, 255, 0)), ("seasonality", (12, 2, 0))]
)
def test_plain_masks_and_named_seasonality_are_read(tmp_path, name, values):
    assert np.array_equal(normal(raster(tmp_path / f"{name}.tif", codes(*values))), RIVER)


@pytest.mark.parametrize("values", [(80, 90, 40), (11, 82, 41), (12, 2, 0), (2, 1, 1), (5, 5, 0)])
def test_land_cover_and_other_classes_are_refused(tmp_path, values):
    with pytest.raises(InputError, match="unclear which are water"):
        normal(raster(tmp_path / "a.tif", codes(*values)))


@pytest.mark.parametrize(("values", "nodata"), [((0, 1, 1), None), ((0, 255, 255), None), ((255, 1, 1), 255)])
def test_a_mask_of_the_land_is_refused(tmp_path, values, nodata):
    with pytest.raises(InputError, match="seems to be the land"):
        normal(raster(tmp_path / "a.tif", codes(*values), nodata=nodata))


def test_polygons_of_the_land_are_refused():
    with pytest.raises(InputError, match="seems to be the land"):
        normal(gpd.GeoSeries([shapely.box(*SCENE.grid.bounds)], crs=CRS))


def classes(*masks):
    chips = [dataset.Chip(SCENE, open_mask(mask, SCENE, (255,))) for mask in masks]
    return dataset.classes_in(dataset.scan(dataset.settled(chips)))


@pytest.mark.parametrize(("name", "blur"), [("a.png", 0.8), ("a.jpg", 0), ("a.jpg", 0.8)])
def test_a_painted_mask_is_one_class(tmp_path, name, blur):
    Image.fromarray(ndimage.gaussian_filter(WATER * np.uint8(255), blur)).save(tmp_path / name, quality=80)
    found = open_mask(tmp_path / name, SCENE, (255,)).read(SCENE.grid.window)
    assert np.unique(found).tolist() == [0, 255] and ((found > 0) == WATER).mean() > 0.98
    assert classes(tmp_path / name, raster(tmp_path / "hard.tif", codes(255, 255, 0))) == ["255"]


def test_soft_edges_are_found_in_a_mask_that_is_nearly_empty():
    values = np.zeros((1500, 1500), np.uint8)
    values[100:150, 100:150] = 255
    mask = open_mask(ndimage.gaussian_filter(values, 1), open_scene(values), (255,))
    assert np.unique(mask.read(mask.grid.window)).tolist() == [0, 255]


def test_bright_classes_stay_apart(tmp_path):
    values = codes(200, 150, 0)
    values[:10] = 250
    assert classes(raster(tmp_path / "a.tif", values)) == ["150", "200", "250"]


def test_classes_blurred_by_jpeg_are_refused(tmp_path):
    Image.fromarray(codes(2, 1, 0) * 5).save(tmp_path / "a.jpg")
    with pytest.raises(InputError, match="JPEG"):
        classes(tmp_path / "a.jpg")


def test_one_for_land_and_two_for_water_is_refused(tmp_path):
    with pytest.raises(InputError, match="may be the land"):
        classes(raster(tmp_path / "a.tif", codes(2, 2, 1), nodata=0))
    assert classes(raster(tmp_path / "b.tif", codes(2, 1, 0), nodata=0)) == ["1", "2"]


def test_what_255_is_is_decided_over_training_and_validation_chips(tmp_path):
    for i, (table, values) in enumerate((("train", codes(1, 1, 0)), ("val", codes(255, 255, 0)))):
        place = PLACE @ Affine.translation(2 * SIZE * i, 0)
        raster(tmp_path / f"{table}.tif", RADAR.values, RADAR.names, transform=place)
        raster(tmp_path / f"{table}_mask.tif", values, transform=place)
        (tmp_path / f"{table}.csv").write_text(f"image,labels\n{table}.tif,{table}_mask.tif\n")
    assert classes(tmp_path / "train_mask.tif", (codes(255, 255, 0), PLACE, CRS)) == ["1"]
    with pytest.raises(InputError, match="no valid pixel of the image as a class"):
        plumbmap.train(tmp_path / "train.csv", val=tmp_path / "val.csv", steps=1)
