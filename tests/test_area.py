"""``--area``: only that ground is read, judged, mapped and counted."""

import zipfile

import geopandas as gpd
import numpy as np
import pytest
import rasterio.features
import shapely
from affine import Affine
from click.testing import CliRunner
from common import CRS, PLACE, raster
from serving import Server

import plumbmap
from plumbmap import InputError, synthetic
from plumbmap.cli import app
from plumbmap.grid import apply
from plumbmap.io.area_of_interest import AreaOfInterest
from plumbmap.scenes.images import open_scene

TRIANGLE = shapely.Polygon([(70, 60), (200.5, 90), (90, 180.5)])


def on_ground(*shapes):
    return gpd.GeoDataFrame(geometry=[shapely.transform(s, lambda xy: apply(PLACE, xy)) for s in shapes], crs=CRS)


def test_the_map_of_an_area_is_that_of_the_scene_and_nothing_else_is_counted(radar, monkeypatch):
    monkeypatch.setattr("plumbmap.inference.mapper.SMALLEST_PART_PX", 40)
    whole = plumbmap.flood(radar, products=False)
    result = plumbmap.flood(radar, area=on_ground(TRIANGLE).to_crs("EPSG:3857"), tile=96)
    inside = rasterio.features.rasterize([TRIANGLE], (256, 256))[60:181, 70:201] == 1
    with rasterio.open(result.folder / "extent.tif") as file:
        assert file.transform == PLACE @ Affine.translation(70, 60)
    assert ((result.extent != 255) != inside).sum() < 5
    both = inside & (result.extent != 255)
    assert np.abs(result.probability.astype(int) - whole.probability[60:181, 70:201])[both].max() <= 1
    total = result.summary["areas"][0]
    assert total["total_km2"] == pytest.approx(TRIANGLE.area / 1e4, rel=0.005)
    assert total["unobserved_km2"] == 0


def test_a_box_may_have_negative_numbers_and_is_repeated(radar, tmp_path):
    box = ",".join(map(str, on_ground(TRIANGLE).to_crs("EPSG:4326").total_bounds))
    assert box.startswith("-")
    words = ["predict", str(radar), "--model", "starter", "--area", box, "-o", str(tmp_path)]
    assert CliRunner().invoke(app, words).exit_code == 0
    first = plumbmap.Prediction.open(tmp_path)
    assert first.run["inputs"]["area"] == [box]
    assert first.extent.shape == pytest.approx((121, 131), abs=3)
    assert np.array_equal(plumbmap.predict(radar, settings=tmp_path).extent, first.extent)


@pytest.mark.parametrize(
    ("area", "message"),
    [
        ("1,2,3", "four numbers"),
        ("35.6,-80.6,35.7,-80.5", r"does not reach .* spans x -80.5\d+ to .* The order is WEST,SOUTH"),
        ("-80.5,35.6,-80.6,35.7", "west to the east"),
        ((540_000, 3_940_000, 550_000, 3_950_000), "give a file of polygons"),
        (on_ground(TRIANGLE.boundary), "holds no polygon"),
        (on_ground(shapely.box(5, 5, 5.5, 5.5)), "less than one pixel"),
        ("gone.gpkg", "does not exist"),
    ],
)
def test_a_wrong_area_is_refused(radar, area, message):
    with pytest.raises(InputError, match=message):
        plumbmap.flood(radar, area=area)


def test_an_area_may_cross_the_antimeridian(valley):
    place = Affine(10, 0, 818_000, 0, -10, 8_120_000)  # 180 degrees runs down its middle
    scene = open_scene((valley[0].values, place, "EPSG:32760"), area=AreaOfInterest.open("179.995,-17,-179.995,-16.9"))
    assert scene.grid.shape[1] == pytest.approx(110, abs=4)
    assert scene.inside(scene.grid.window)[50, 5:-5].all()


def test_ground_that_the_image_lacks_is_warned_of_and_rows_elsewhere_are_left_out(valley, tmp_path):
    raster(tmp_path / "near.tif", valley[0].values, ("VV", "VH"))
    raster(tmp_path / "far.tif", valley[0].values, ("VV", "VH"), transform=PLACE @ Affine.translation(900, 0))
    (tmp_path / "a.csv").write_text("image\nfar.tif\nnear.tif", encoding="utf-8")
    result = plumbmap.flood(tmp_path / "a.csv", area=on_ground(shapely.box(-64, 0, 64, 64)), products=False)
    assert list(result.parts) == ["near"]
    assert "near.tif shows only about 50% of the area. The rest is not observed." in result.warnings
    assert "1 of the table's images lie outside the area and are left out, such as far." in result.warnings


@pytest.mark.parametrize(
    ("area", "is_cut"), [("-81,35,-80,36", False), ("-100,20,-60,50", True), ("-180,-90,180,90", True)]
)
def test_an_area_of_any_size_maps_the_image_and_says_what_it_leaves_out(radar, area, is_cut):
    result = plumbmap.flood(radar, area=area, products=False)
    assert (result.extent != 255).sum() == 256**2
    assert any("is in no total" in text for text in result.warnings) == is_cut


def test_passes_are_compared_on_the_area_alone(valley, tmp_path):
    first = raster(tmp_path / "S1A_20240501T050000.tif", valley[0].values, ("VV", "VH"))
    moved = PLACE @ Affine.translation(128, 0)
    second = raster(tmp_path / "S1A_20240513T050000.tif", valley[0].values, ("VV", "VH"), transform=moved)
    assert len(open_scene([first, second], area=AreaOfInterest.open(on_ground(shapely.box(0, 0, 99, 99)))).sources) == 1
    with pytest.raises(InputError, match="not one pass"):
        open_scene([first, second], area=AreaOfInterest.open(on_ground(shapely.box(0, 0, 150, 99))))


def test_only_the_blocks_near_the_area_are_fetched_and_each_once(valley, tmp_path):
    """The files' other blocks are missing, and would be all that a sample of the whole scene found."""
    size = 4096
    corners = [(512, 512), (3072, 3328)]
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "sparse_ok": True}
    heights = 100 + np.indices((256, 256), np.float32).sum(0)[None] / 20
    files = {"scene": valley[0].values, "before": synthetic.flood(256, seed=3)[0].values, "dem": heights}
    for name, values in files.items():
        profile = (size, size, len(values), CRS, PLACE, "float32")
        with rasterio.open(tmp_path / f"{name}.tif", "w", "GTiff", *profile, **layout) as file:
            for row, col in [*corners, *((2048, col) for col in range(0, size, 256))]:
                file.write(values, window=((row, row + 256), (col, col + 256)))
    area = on_ground(*(shapely.box(col + 20, row + 20, col + 236, row + 236) for row, col in corners))
    with Server(tmp_path) as server:
        image, before, dem = (server.url(f"{name}.tif") for name in files)
        result = plumbmap.flood(image, before=before, dem=dem, area=area, products=False)
        sent = server.bytes_sent()
    assert (result.extent != 255).sum() == 2 * 216**2
    assert sent < 2.7 / 18 * sum(path.stat().st_size for path in tmp_path.iterdir())


def test_a_member_of_a_remote_zip_is_not_fetched_again_for_each_sample(valley, tmp_path):
    path = raster(tmp_path / "a.tif", np.tile(valley[0].values, (1, 6, 1)), ("VV", "VH"), tiled=True)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(path, "a.tif")
    with Server(tmp_path) as server, rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsicurl/"):
        scene = open_scene(server.url("a.zip"))
        assert np.array_equal(scene.read(scene.grid.window), np.tile(valley[0].values, (1, 6, 1)))
        assert server.bytes_sent() < 1.5 * (tmp_path / "a.zip").stat().st_size
