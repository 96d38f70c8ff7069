"""Rasters as users bring them."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import rioxarray
import torch
from affine import Affine
from common import CRS, PLACE, best, iou, raster, read
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

import plumbmap
from plumbmap import InputError
from plumbmap.grid import Grid, Window
from plumbmap.io.tile_store import TileStore
from plumbmap.networks.sampling import Predictor
from plumbmap.scenes import raster_file
from plumbmap.scenes.images import open_scene

VV_VH = ("VV", "VH")


def mapped(image, **options):
    return plumbmap.predict(image, "starter", **options)


def bytes_of(count):
    return np.random.default_rng(0).integers(1, 255, (count, 40, 50), np.uint8)


@pytest.mark.parametrize("shape", [(1, 1), (257, 300), (511, 3), (2, 1500)])
def test_every_pixel_of_any_size_is_predicted(shape):
    values = np.random.default_rng(0).normal(0, 1, (2, *shape)) + np.array([-10, -17])[:, None, None]
    result = mapped((values, PLACE, CRS), tile=256)
    assert result.extent.shape == shape and result.probability.max() <= 100


@pytest.mark.parametrize(("tile", "workers", "batch"), [(75, 1, None), (128, 2, 1), (40, 2, 9)])
def test_tile_size_workers_and_batches_leave_the_map_the_same(radar, flooded, tile, workers, batch):
    result = mapped(radar, tile=tile, workers=workers, batch=batch)
    assert np.abs(result.probability.astype(int) - flooded.probability).max() <= 1
    assert (result.extent != flooded.extent).mean() < 1e-4


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_batch_keeps_each_tile_and_its_samples_apart(valley, device, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")
    values = np.tile(valley[0].values[:, :64, :250], 4)
    values[..., 384:448] = np.nan
    image, options = (values, PLACE, CRS), {"tile": 64, "layers": ["entropy"], "samples": 3}
    single, logits, sizes = mapped(image, device="cpu", **options), Predictor.logits, []
    monkeypatch.setattr(Predictor, "logits", lambda self, x, trim: sizes.append(len(x)) or logits(self, x, trim))
    together = mapped(image, device=device, batch=8, **options)
    assert max(sizes) > 3 and sum(sizes) == 15
    for name in ("probability", "entropy"):
        assert np.abs(together.read(name).astype(int) - single.read(name)).max() <= 1


def test_bfloat16_changes_few_pixels_and_can_be_refused(radar, flooded, monkeypatch):
    def on_any_processor(device, wanted=True):
        return torch.autocast(device.type, torch.bfloat16, enabled=wanted)

    monkeypatch.setattr("plumbmap.networks.sampling.mixed_precision", on_any_processor)
    monkeypatch.setattr("plumbmap.inference.mapper.MIXED_ABOVE_PX", 0)
    result = mapped(radar)
    assert 0 < np.abs(result.probability.astype(int) - flooded.probability).max() <= 5
    assert (result.extent != flooded.extent).mean() < 5e-3
    assert np.array_equal(mapped(radar, float32=True).probability, flooded.probability)


@pytest.mark.parametrize(
    ("fill", "tag", "bands"),
    [
        (0, 0, 2),
        (0, None, 2),
        (-9999, -9999, 2),
        (-9999, None, 2),
        (np.nan, None, 2),
        (np.nan, np.nan, 1),
        (-3, "mask", 2),
    ],
)
def test_missing_ground_is_not_observed_and_has_no_false_rim(tmp_path, valley, fill, tag, bands):
    values, gap = valley[0].values.copy(), np.zeros((256, 256), bool)
    gap[:100, :40] = True
    values[2 - bands :, gap] = fill
    path = raster(tmp_path / "a.tif", values, VV_VH, nodata=None if tag == "mask" else tag)
    if tag == "mask":
        with rasterio.open(path, "r+") as file:
            file.write_mask(~gap)
    result = mapped(path)
    assert all(np.array_equal(layer == 255, gap) for layer in (result.extent, result.probability, result.confidence))
    assert (best(result) & (valley[1].values[0] == 0))[:104, :44].sum() < 10


def test_scaled_integers_are_physical_values(tmp_path):
    path = raster(tmp_path / "a.tif", bytes_of(2), VV_VH, scales=(0.1, 0.1), offsets=(-30, -40))
    expected = bytes_of(2) * 0.1 + np.array([-30, -40])[:, None, None]
    assert np.allclose(read(path), expected, atol=1e-4)
    assert np.allclose(read(rioxarray.open_rasterio(path)), expected, atol=1e-4)


def test_infrared_tagged_as_alpha_is_data_and_a_true_alpha_is_a_mask(tmp_path):
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    values = bytes_of(4)
    values[3, :10] = 0
    assert np.array_equal(read(raster(tmp_path / "nir.tif", values, colorinterp=colours)), values)
    values[3, 10:] = 255
    found = read(raster(tmp_path / "alpha.tif", values, colorinterp=colours))
    assert len(found) == 3 and np.isnan(found[:, :10]).all() and np.array_equal(found[:, 10:], values[:3, 10:])


def test_one_outlier_changes_only_its_surroundings(refined, streams):
    values = streams.image.values.copy()
    a = plumbmap.predict((values, streams.image.transform, CRS), refined.model).probability
    values[:, 10, 10] = 1e7
    b = plumbmap.predict((values, streams.image.transform, CRS), refined.model).probability
    assert np.abs(a.astype(int) - b)[110:].max() <= 1


def test_bands_are_bound_by_name_and_brought_to_one_grid(tmp_path, valley, flooded, refined):
    vv, vh = valley[0].values
    assert np.array_equal(
        mapped(raster(tmp_path / "a.tif", np.stack([vh, vv]), ("vh", "Sigma0_VV"))).extent, flooded.extent
    )
    assert np.array_equal(mapped(raster(tmp_path / "unnamed.tif", np.stack([vh, vv]))).extent, flooded.extent)
    coarse = raster(tmp_path / "c.tif", vh.reshape(128, 2, 128, 2).mean((1, 3)), transform=PLACE @ Affine.scale(2))
    assert iou(best(mapped({"VH": coarse, "VV": raster(tmp_path / "b.tif", vv)})), best(flooded)) > 0.9
    with pytest.raises(InputError, match="nir, elevation"):
        plumbmap.predict(raster(tmp_path / "rgb.tif", bytes_of(3), ("red", "green", "blue")), refined.model)


@pytest.mark.parametrize("turn", ["south up", "transposed"])
def test_a_flipped_grid_gives_the_same_map(valley, flooded, turn):
    flip, change = {
        "south up": (lambda a: a[..., ::-1, :], Affine(1, 0, 0, 0, -1, 256)),
        "transposed": (lambda a: a.swapaxes(-1, -2), Affine(0, 1, 0, 1, 0, 0)),
    }[turn]
    result = mapped((flip(valley[0].values), PLACE @ change, CRS), tile=100)
    assert np.abs(flip(result.probability).astype(int) - flooded.probability).max() <= 1


@pytest.mark.parametrize(
    ("crs", "change"),
    [("EPSG:4326", Affine.identity()), ("EPSG:3857", Affine.identity()), ("EPSG:2264", Affine.identity()),
     (CRS, Affine.scale(0.4, 1)), (CRS, Affine.rotation(30))],
)  # fmt: skip
def test_any_grid_gives_the_same_true_area(valley, flooded, crs, change):
    source = open_scene((valley[0].values, PLACE, CRS)).sources[0]
    transform = rasterio.warp.calculate_default_transform(CRS, crs, 256, 256, *source.grid.bounds)[0] @ change
    lattice = Grid(rasterio.CRS.from_user_input(crs).to_wkt(), transform, (1, 1))
    grid = lattice.part(lattice.covering(source.grid))
    (found,) = plumbmap.flood((source.read(grid, nearest=True), grid.transform, crs)).summary["areas"]
    assert found["total_km2"] - found["unobserved_km2"] == pytest.approx(2.56**2, rel=0.01)
    assert found["best_km2"] == pytest.approx(flooded.summary["areas"][0]["best_km2"], rel=0.05)


@pytest.mark.parametrize(
    ("driver", "suffix"), [("PNG", "png"), ("JPEG", "jpg"), ("JP2OpenJPEG", "jp2"), ("VRT", "vrt")]
)
def test_other_formats_are_read(tmp_path, driver, suffix):
    values = (np.indices((3, 64, 64)).sum(0) + 20).astype(np.uint8)
    rasterio.shutil.copy(
        raster(tmp_path / "a.tif", values, crs=None, transform=None), tmp_path / f"a.{suffix}", driver=driver
    )
    assert np.abs(read(tmp_path / f"a.{suffix}") - values).max() <= 4


def test_several_scenes_form_a_mosaic(tmp_path):
    values = bytes_of(3)
    parts = [
        raster(tmp_path / f"{c}.tif", values[..., c : c + 30], transform=PLACE @ Affine.translation(c, 0))
        for c in (20, 0)
    ]
    assert np.array_equal(read(parts), values)
    with pytest.raises(InputError, match="--band NAME=FILE"):
        read([parts[0], parts[0]])


def test_a_dem_is_recognised_without_a_name(streams):
    assert open_scene(streams.image.values[4]).names == ("elevation",)
    assert "elevation" not in open_scene(streams.image.values[:4]).names


@given(st.integers(1, 90), st.integers(1, 90), st.integers(16, 64), st.sampled_from([-10, 10]))
def test_an_image_of_its_own_coordinates_survives(tmp_path_factory, rows, cols, size, north):
    folder, values = tmp_path_factory.mktemp("own"), np.indices((rows, cols), np.uint8) + 1
    transform = Affine(10, 0, 540_000, 0, north, 3_950_000)
    scene = open_scene(raster(folder / "in.tif", values, transform=transform))
    store = TileStore(folder / "tiles", scene.grid, {"own": 2}, size)
    for window in store.missing():
        store.write(window, {"own": scene.read(window).astype(np.uint8)})
    store.publish("own", folder / "out.tif", ["row", "col"])
    with rasterio.open(folder / "out.tif") as file:
        assert file.transform == transform and file.crs == CRS and np.array_equal(file.read(), values)
    assert np.array_equal(store.read("own", Window(-1, -1, rows + 2, cols + 2))[:, 1:-1, 1:-1], values)


def test_overviews_invent_no_class_and_huge_results_are_bigtiff(tmp_path, monkeypatch):
    store = TileStore(tmp_path, Grid(None, PLACE, (1100, 1100)), {"extent": 1}, 2000)
    store.write(store.missing()[0], {"extent": np.random.default_rng(0).choice(np.uint8([0, 4]), (1, 1100, 1100))})
    copy, options = rasterio.shutil.copy, {}
    monkeypatch.setattr(rasterio.shutil, "copy", lambda *paths, **given: options.update(given) or copy(*paths, **given))
    store.publish("extent", tmp_path / "out.tif", ["extent"])
    with rasterio.open(tmp_path / "out.tif", overview_level=0) as file:
        assert np.unique(file.read()).tolist() == [0, 4]
    assert options["bigtiff"] == "if_safer"  # GDAL's default never chooses BigTIFF for compressed files


def test_damaged_files_get_a_message(tmp_path, radar):
    (tmp_path / "cut.tif").write_bytes(radar.read_bytes()[:300_000])
    with pytest.raises(InputError, match=r"cut\.tif"):
        mapped(tmp_path / "cut.tif", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_tiles_are_compressed_when_the_disk_is_short(radar, flooded, monkeypatch):
    publish, sizes = TileStore.publish, []

    def measured(self, *given):
        sizes.append(self.path(self.windows[0]).stat().st_size)
        publish(self, *given)

    monkeypatch.setattr(TileStore, "publish", measured)
    mapped(radar)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert np.array_equal(mapped(radar).probability, flooded.probability)
    assert sizes[-1] < 256**2 < sizes[0]


@pytest.mark.parametrize("layout", ["rows", "rows on a short disk", "tiles", "zip"])
def test_each_block_is_decoded_once_where_there_is_room(tmp_path, valley, layout, monkeypatch):
    values = np.tile(10 * valley[0].values + 500, (1, 1, 5)).astype(np.uint16)
    seen = np.tri(256, 1280, k=1100, dtype=bool)
    tags = {"scales": (0.1, 0.1), "offsets": (-50, -50)}
    path = raster(tmp_path / "a.tif", values, VV_VH, compress="lzw", tiled=layout == "tiles", **tags)
    with rasterio.open(path, "r+") as file:
        file.write_mask(seen)
    if layout == "zip":
        path = shutil.make_archive(tmp_path.with_suffix(".packed"), "zip", tmp_path)
    if "short" in layout:
        monkeypatch.setattr("plumbmap.scenes.shelves._rings", {})
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    decode = raster_file._read
    sizes = []
    monkeypatch.setattr(raster_file, "_read", lambda *what: sizes.append((part := decode(*what)).size) or part)
    scene = open_scene(path)
    expected = np.where(seen, values * np.float32(0.1) - 50, np.nan)
    for window in scene.grid.tiles(200):
        assert np.allclose(scene.read(window), window.cut(expected, scene.grid.window), equal_nan=True)
    assert (sum(sizes) == 3 * seen.size) == ("short" not in layout)


def test_a_damaged_row_that_no_sample_meets_is_reported(tmp_path, valley):
    path = raster(tmp_path / "rows.tif", np.tile(valley[0].values, (10, 1)), VV_VH, compress="deflate")
    content = bytearray(path.read_bytes())
    content[len(content) // 10 : len(content) // 10 + 20_000] = bytes(20_000)
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"rows\.tif"):
        mapped(path, tile=100)


def test_reads_side_by_side_may_nest_deeper_than_there_are_readers():
    count = 2 * raster_file.REQUESTS_AT_ONCE

    def row(number):
        return raster_file.at_once(lambda col: number * count + col, range(count))

    assert np.array_equal(raster_file.at_once(row, range(count)), np.arange(count**2).reshape(count, count))
    with pytest.raises(ZeroDivisionError):
        raster_file.at_once(lambda number: 1 / number, range(-count, count))
