"""Rasters behind addresses, zips and STAC items. The only server is one on 127.0.0.1."""

import json
import logging
import shutil
import traceback
import zipfile
from urllib.parse import quote

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from click.testing import CliRunner
from common import PLACE, raster, read
from serving import Server

import plumbmap
from plumbmap import InputError, addresses, synthetic, vsi
from plumbmap.cli import app
from plumbmap.io.tile_store import TileStore
from plumbmap.scenes.images import open_scene

SIZE = 128
OPERA = "OPERA_L2_RTC-S1_T064-135524-IW2_20240531T172005Z_20240601T000000Z_S1A_30_v1.0"
TOKEN = "sv=2024&sig=s3cr3t%2B/t41l"
PIECES = ("s3cr3t", "t41l")
PACKED = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}


@pytest.fixture(scope="module")
def decibels():
    return synthetic.flood(SIZE, seed=2)[0].values


@pytest.fixture(scope="module")
def running(tmp_path_factory, decibels):
    root = tmp_path_factory.mktemp("served")
    folder = root / "bucket"
    (folder / "product").mkdir(parents=True)
    raster(folder / "scene.tif", decibels, ("VV", "VH"), **PACKED)
    raster(folder / "before.tif", synthetic.flood(SIZE, seed=3)[0].values, ("VV", "VH"), **PACKED)
    rows, cols = np.indices((SIZE, SIZE), np.float32)
    raster(folder / "dem.tif", 100 + (rows + cols) / 20, **PACKED)
    raster(folder / "corner.tif", ((rows < 20) & (cols < 20)).astype(np.uint8), **PACKED)
    for name, values in {"VV": 10 ** (decibels[0] / 10), "VH": 10 ** (decibels[1] / 10)}.items():
        raster(folder / "product" / f"{OPERA}_{name}.tif", values, **PACKED)
        raster(folder / "product" / f"{ord(name[1])}.tif", values, **PACKED)
    raster(folder / "product" / f"{OPERA}_mask.tif", 2 * (rows < 10).astype(np.uint8), **PACKED)
    shutil.make_archive(folder / "product", "zip", folder, "product")
    with Server(root) as server:
        yield server


@pytest.fixture
def server(running, monkeypatch, tmp_path):
    """S3 leads to this server too, unsigned, so that GDAL looks for no credentials anywhere."""
    s3 = {"AWS_S3_ENDPOINT": running.host, "AWS_HTTPS": "NO", "AWS_VIRTUAL_HOSTING": "FALSE"}
    sealed = {"AWS_NO_SIGN_REQUEST": "YES", "AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "*", "no_proxy": "*"}
    for name, value in (s3 | sealed).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    running.reset()
    return running


@pytest.fixture(scope="module")
def product(running):
    values = read(running.folder / "bucket/product")
    assert np.isnan(values[:, :10]).all() and np.isfinite(values[:, 10:]).all()
    return values


def item(time="2024-05-31T19:20:05+02:00", query="", **assets):
    hrefs = {"vv": "86.tif", "vh": "72.tif", "0_mask": f"{OPERA}_mask.tif", "thumbnail": "gone.tif"} | assets
    listed = {key: {"href": f"product/{href}{query}"} for key, href in hrefs.items() if href}
    return {"type": "Feature", "stac_version": "1.0.0", "id": "a", "properties": {"datetime": time}, "assets": listed}


def publish(server, name, content):
    (server.folder / "bucket" / name).write_text(json.dumps(content), encoding="utf-8")
    return server.url(f"bucket/{name}")


def text_of(folder):
    return b" ".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode("latin-1")


def assert_no_token(*texts):
    assert not [text for text in map(str, texts) for piece in PIECES if piece in text]


@pytest.mark.parametrize(
    "address",
    [
        "http://HOST/bucket/product.zip",
        "http://HOST/bucket/product.zip?sig=a/b",
        "/vsizip//vsicurl/http://HOST/bucket/product.zip",
        "s3://bucket/product.zip",
        "s3://bucket/product/",
        "/vsis3/bucket/product",
        "/vsizip/ROOT/bucket/product.zip/product/NAME",
        "/vsizip/{/vsicurl/http://HOST/bucket/product.zip}/product/NAME",
        "http://HOST/bucket/product.zip::NAME",
        "http://HOST/bucket/product/NAME",
        "http://me:pw@HOST/bucket/product/NAME?sig=a/b",
        "/vsicurl?max_retry=1&url=http%3A%2F%2FHOST%2Fbucket%2Fproduct%2FNAME",
        "s3://bucket/product/NAME",
    ],
)
def test_a_product_reads_alike_wherever_it_is(server, product, address):
    address = address.replace("HOST", server.host).replace("ROOT", server.folder.as_posix())
    names = [address.replace("NAME", f"{OPERA}_{name}.tif") for name in ("VH", "VV")]
    scene = open_scene(names if "NAME" in address else address)
    assert np.array_equal(scene.read(scene.grid.window), product, equal_nan=True)
    assert "The product is OPERA RTC-S1, going by the file's name." in scene.decisions()
    assert scene.bands[0].time.isoformat() == "2024-05-31T17:20:05+00:00"


@pytest.mark.parametrize("where", ["disk", "server", "service", "bucket", "pages"])
def test_an_item_gives_polarisations_mask_and_time(server, product, where):
    publish(server, "item.json", item())
    publish(server, "last.json", {"type": "FeatureCollection", "features": [item(vv=None)]})
    first = {"type": "FeatureCollection", "features": [item(vh=None)], "links": [{"rel": "next", "href": "last.json"}]}
    image = {
        "disk": server.folder / "bucket/item.json",
        "server": server.url(f"bucket/item.json?{TOKEN}"),
        "service": publish(server, "S1A_IW", item()) + f"?{TOKEN}",
        "bucket": "s3://bucket/item.json",
        "pages": publish(server, "first.json", first),
    }[where]
    server.reset(token=TOKEN if TOKEN in str(image) else None)
    scene = open_scene(image, plumbmap.PredictSettings(units="power")).bound(["vh", "vv"])
    assert np.array_equal(scene.read(scene.grid.window), product, equal_nan=True)
    assert scene.bands[0].time.isoformat() == "2024-05-31T17:20:05+00:00"


def test_items_follow_the_rules_on_passes_and_satellites(server):
    passes = {"type": "FeatureCollection", "features": [item(), item("2024-05-19T17:20:05Z")]}
    with pytest.raises(InputError, match=r"not one pass: they are dated 2024-05-31 17:20 and 2024-05-19.*--before"):
        open_scene(publish(server, "passes.json", passes))
    other = item()
    other["properties"]["platform"] = "capella-8"
    with pytest.raises(InputError, match="is from Capella"):
        plumbmap.flood(publish(server, "other.json", other))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"type": "Catalog", "links": []}, "no STAC item"),
        ({"type": "FeatureCollection", "features": []}, "holds no STAC item"),
        (item() | {"assets": {"vv": {}}}, "no valid STAC item"),
        (item() | {"assets": {"page": {"href": "a.html"}}}, "no raster among its assets"),
        (item() | {"assets": {"vv": {"href": "file:///a.tif"}}}, "a file on this computer"),
        (item(vv="gone.tif"), r"Cannot open http.*gone.tif: HTTP response code: 404"),
        ([1], "no valid STAC item"),
    ],
)
def test_a_wrong_item_is_refused(server, content, message):
    with pytest.raises(InputError, match=message):
        open_scene(publish(server, "wrong.json", content))


def test_every_raster_of_a_run_may_be_remote_and_no_token_is_kept(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    folder = server.folder / "bucket"
    with zipfile.ZipFile(folder / "corner.zip", "w") as archive:
        archive.write(folder / "corner.tif", "corner.tif")
    lakes = publish(server, "lakes.json", item() | {"assets": {"data": {"href": "corner.tif"}}})
    local = {"before": folder / "before.tif", "dem": folder / "dem.tif", "normal_water": folder / "corner.tif"}
    expected = plumbmap.flood(folder / "scene.tif", **local, exclude=folder / "corner.tif", products=False)
    server.reset(token=TOKEN, delay=0.002)
    words = [
        *("flood", "-o", "out", server.url(f"bucket/scene.tif?{TOKEN}")),
        *("--before", "/vsicurl?use_head=no&url=" + quote(server.url(f"bucket/before.tif?{TOKEN}"), safe="")),
        *("--dem", server.url(f"bucket/dem.tif?{TOKEN}")),
        *("--normal-water", f"{lakes}?{TOKEN}"),
        *("--exclude", server.url(f"bucket/corner.zip?{TOKEN}")),
    ]
    ran = CliRunner().invoke(app, words)
    assert ran.exit_code == 0, ran.output
    result = plumbmap.Prediction.open("out")
    assert np.array_equal(result.extent, expected.extent)
    assert result.run["inputs"]["before"] == [server.url("bucket/before.tif")]
    assert_no_token(text_of(tmp_path), ran.output, caplog.text)
    with pytest.raises(
        InputError, match=r"had --normal-water http.*lakes.json with a token.*Give --normal-water again"
    ):
        plumbmap.flood(folder / "scene.tif", settings="out")


@pytest.mark.parametrize("rules", [{"token": "other"}, {"fault": "drop"}, {"fault": "cut", "after": 2}])
@pytest.mark.parametrize("form", ["{url}?{token}", "http://s3cr3t:t41l@{rest}", "vrt"])
def test_errors_and_logs_show_no_token(server, caplog, rules, form):
    caplog.set_level(logging.DEBUG)
    url = server.url("bucket/scene.tif")
    image = form.format(url=url, token=TOKEN, rest=url.removeprefix("http://"))
    if form == "vrt":
        rasterio.shutil.copy(f"/vsicurl/{url}?{TOKEN}", image := "a.vrt", driver="VRT")
        caplog.clear()
    server.reset(**rules)
    with pytest.raises((InputError, ConnectionError), match=r"scene\.tif|a\.vrt") as caught:
        read(image)
    assert_no_token("".join(traceback.format_exception(caught.value)), caplog.text)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://me:pa/ss@host:8080/a@2x.tif?x=1::VV", "https://host:8080/a@2x.tif::VV"),
        ("https://me:p@ss@host/a.tif", "https://host/a.tif"),
        ("https://host:8080/a@2x.tif", "https://host:8080/a@2x.tif"),
        ("/vsicurl?header.Authorization=Bearer s3cr3t&url=https%3A%2F%2Fhost%2Fa.tif%3Fx%3D1", "https://host/a.tif"),
        ("/vsizip/{/vsicurl/https://host/a.zip?x=1/2}/b.tif", "/vsizip/{/vsicurl/https://host/a.zip}/b.tif"),
        ("/vsis3/bucket/a.tif", "s3://bucket/a.tif"),
    ],
)
def test_an_address_is_shown_without_its_token(address, shown):
    assert addresses.public(address) == shown


@pytest.mark.parametrize("option", ["--band", "--zones", "--area", "--model", "--settings"])
def test_an_address_in_the_wrong_place_shows_no_token(server, option):
    words = ["flood", str(server.folder / "bucket/scene.tif"), "-o", "out", option, server.url(f"a.gpkg?{TOKEN}")]
    ran = CliRunner().invoke(app, words)
    assert ran.exit_code == 2
    assert_no_token(ran.output)


@pytest.mark.parametrize("fault", ["cut", 503])
def test_no_failed_request_passes_for_no_data(server, decibels, fault):
    """GDAL would carry on without a tag, a mask or a sidecar that it could not fetch."""
    path = server.folder / "bucket" / f"{OPERA}_VV.tif"
    with rasterio.open(raster(path, 10 ** (decibels[0] / 10), nodata=7, **PACKED), "r+") as file:
        file.update_tags(padding="x" * 40_000, units="power")
        file.write_mask(decibels[0] < -8)
    shutil.copy(path.parent / "product" / f"{OPERA}_mask.tif", path.parent)
    expected = read(path)
    url = server.url(f"bucket/{path.name}")
    read(url)
    failures = 0
    for after in range(len(server.reset())):
        server.reset(fault=fault, after=after, count=1)
        try:
            assert np.array_equal(read(url), expected, equal_nan=True)
        except ConnectionError:
            failures += 1
    assert failures > 3


def test_a_server_that_cannot_serve_the_raster_is_refused(server, decibels):
    raster(server.folder / "bucket/large.tif", np.tile(decibels, (1, 2, 2)))
    (server.folder / "bucket/login.zip").write_text("<html>Sign in</html>", encoding="utf-8")
    with pytest.raises(InputError, match="as a zip"):
        read(server.url("bucket/login.zip"))
    server.reset(plain=True)
    with pytest.raises(InputError, match="does not serve parts of a file"):
        read(server.url("bucket/large.tif"))


def test_retries_are_left_to_gdal(server, decibels, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "3")
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    server.reset(fault=503, after=1, count=2)
    assert np.array_equal(read(server.url("bucket/scene.tif")), decibels)


@pytest.mark.parametrize("change", ["token", "object"])
def test_a_dropped_connection_loses_no_finished_work(server, decibels, tmp_path, monkeypatch, caplog, change):
    caplog.set_level(logging.INFO, "plumbmap")
    path = raster(server.folder / "bucket/tall.tif", np.tile(decibels, (1, 4, 1)), ("VV", "VH"), **PACKED)
    options = {"tile": 256, "workers": 1, "products": False}
    write = TileStore.write
    written = []

    def write_and_hang_up(store, window, layers):
        write(store, window, layers)
        written.append(window.row)
        if written == [0]:
            server.reset(fault="drop")
            vsi.forget(f"/vsicurl/{server.url('bucket/tall.tif')}")  # as GDAL does of a large file

    monkeypatch.setattr("plumbmap.io.tile_store.TileStore.write", write_and_hang_up)
    monkeypatch.setattr("plumbmap.scenes.shelves.DISK_BYTES", 0)
    monkeypatch.setattr("plumbmap.scenes.shelves._rings", {})
    with pytest.raises(ConnectionError, match="Give the same command again"):
        plumbmap.flood(server.url(f"bucket/tall.tif?{TOKEN}"), "out", **options)
    assert_no_token(text_of(tmp_path))
    if change == "object":
        raster(path, np.tile(decibels[:, ::-1], (1, 4, 1)), ("VV", "VH"), **PACKED)
    server.reset(token="sig=fresh")
    result = plumbmap.flood(server.url("bucket/tall.tif?sig=fresh"), "out", **options)
    assert written == ([0, 256] if change == "token" else [0, 0, 256])
    assert np.array_equal(result.probability, plumbmap.flood(path, **options).probability)


def test_a_table_may_hold_addresses(server, tmp_path):
    rows = ["image,before", f"{server.url(f'bucket/scene.tif?{TOKEN}')},s3://bucket/before.tif"]
    (tmp_path / "scenes.csv").write_text("\n".join(rows), encoding="utf-8")
    result = plumbmap.flood("scenes.csv", "out", products=False)
    assert result.parts["scene"].run["inputs"]["before"] == ["s3://bucket/before.tif"]
    assert_no_token(text_of(tmp_path / "out"))


def test_a_run_with_several_earlier_scenes_repeats(server, decibels):
    folder = server.folder / "bucket"
    older = synthetic.flood(SIZE, seed=4)[0].values
    apart = {name: raster(f"{name}.tif", band, transform=PLACE) for name, band in zip(("VV", "VH"), older)}
    before = [server.url("bucket/before.tif"), apart]
    first = plumbmap.flood(folder / "scene.tif", "first", before=before, dem=folder / "dem.tif", products=False)
    again = plumbmap.flood(folder / "scene.tif", settings="first/run.json")
    assert len(again.run["inputs"]["before"]) == 3
    assert again.run["inputs"] == first.run["inputs"]
    assert np.array_equal(again.probability, first.probability)
