"""`refine` with its defaults on a generated county: seconds, peak memory, and error against the truth.

    python benchmarks/county.py OUT footprints=18400 km=350 parcels=2000 [--baseline SRC] [--edit]

The image is one generated tile, repeated by a VRT. The labels' error does not repeat. Inputs are kept in OUT.
"""

import argparse
import itertools
import json
import math
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import rasterio
import shapely
from common import show, timed
from scipy import ndimage

from plumbmap import synthetic
from plumbmap.geometry.area import burn
from plumbmap.grid import Window
from plumbmap.synthetic_valleys import Valleys

TILE_PX = 1024
TILE = Window(0, 0, TILE_PX, TILE_PX)
WEST = 540_000
NORTH = 3_950_000
STREETS_ACROSS = 8
PARCELS_ACROSS = 16
MOST_SCORED = 5000
"""Features, spread evenly over the layer."""


def texture(rng, scale):
    values = ndimage.gaussian_filter(rng.standard_normal(TILE.shape, np.float32), scale, mode="wrap")
    return values / values.std()


def landscape(rng, ground, tree_share):
    """Red, green and blue bytes of ``ground``, with grain, and with trees that hide some of it."""
    crowns = texture(rng, 6)
    trees = np.clip(4 * (crowns - np.quantile(crowns, 1 - tree_share)), 0, 1)
    leaves = np.reshape([0.13, 0.22, 0.11], (3, 1, 1)) + 0.04 * texture(rng, 1.2)
    picture = ndimage.gaussian_filter(ground, 0.6, mode="wrap", axes=(1, 2)) * (1 - trees) + leaves * trees
    return np.clip(255 * (picture + 0.02 * texture(rng, 0.8)), 1, 255).astype(np.uint8)


def grass(rng):
    return np.reshape([0.33, 0.4, 0.26], (3, 1, 1)) + 0.04 * texture(rng, 25) + 0.02 * texture(rng, 3)


def lattice(rng, across):
    """A jittered lattice that repeats from tile to tile: the nodes of one tile, and the first of the next."""
    jitter = np.pad(rng.uniform(-0.2, 0.2, (across, across, 2)), ((0, 1), (0, 1), (0, 0)), mode="wrap")
    return (np.indices((across + 1, across + 1)).transpose(1, 2, 0) + 0.3 + jitter) * TILE_PX / across


def moved(shapes, step):
    return shapely.transform(shapes, lambda xy: xy + step)


def wrapped(shapes):
    """The shapes of this tile and of those that reach into it."""
    return np.concatenate([moved(shapes, -TILE_PX * np.array(step)) for step in np.ndindex(2, 2)])


def painted(rng, ground, shapes, darkest, lightest):
    """Each shape in a colour of its own."""
    colours = rng.uniform(darkest, lightest, (len(shapes), 1)) + rng.normal(0, 0.04, (len(shapes), 3))
    numbers = np.tile(np.arange(len(shapes)), 4)
    owner = rasterio.features.rasterize(zip(wrapped(shapes), numbers), TILE.shape, fill=-1, dtype="int32")
    return np.where(owner >= 0, colours[owner].transpose(2, 0, 1), ground)


def houses(rng):
    """Roofs of 7 to 13 m on 0.5 m pixels, with shadows."""
    centres = lattice(rng, 24)[:-1, :-1].reshape(-1, 1, 2) * 0.98 + 12
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * rng.uniform(7, 13, (len(centres), 1, 2)) @ (1, 1j)
    corners *= np.exp(1j * rng.normal(0.3, 0.1, (len(centres), 1)))
    roofs = shapely.polygons(centres + np.stack([corners.real, corners.imag], axis=-1))
    roofs = roofs[np.bincount(shapely.STRtree(roofs).query(roofs, "dwithin", 4)[0]) == 1]
    ground = grass(rng) * np.where(burn(moved(roofs, (3, -3)), TILE), 0.45, 1)
    return landscape(rng, painted(rng, ground, roofs, 0.45, 0.8), 0.05), roofs


def streets(rng):
    """Bending streets 7 m wide and about 128 m apart, on 1 m pixels."""
    nodes = lattice(rng, STREETS_ACROSS)
    starts = np.tile(nodes[:-1, :-1].reshape(-1, 1, 2), (2, 1, 1))
    steps = np.concatenate([nodes[1:, :-1], nodes[:-1, 1:]]).reshape(-1, 1, 2) - starts
    along = np.linspace(0, 1, 9)[:, None]
    bends = rng.normal(0, 0.15, (len(starts), 1, 1)) * along * (1 - along) * steps[..., ::-1] * (1, -1)
    lines = shapely.linestrings(starts + along * steps + bends)
    paved = burn(shapely.buffer(wrapped(lines), 3.5), TILE)
    return landscape(rng, np.where(paved, 0.58, grass(rng)), 0.15), lines


def fields(rng):
    """A mesh of parcels about 128 m across, on 2 m pixels."""
    nodes = lattice(rng, PARCELS_ACROSS)
    rings = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], axis=2)
    parcels = shapely.polygons(rings.reshape(-1, 4, 2))
    return landscape(rng, painted(rng, 0, parcels, 0.2, 0.5) + grass(rng) / 3, 0.02), parcels


def valleys(rng):
    """Heights on 2 m pixels, with nine small networks of streams."""
    made = Valleys(seed=rng.integers(100), size=TILE_PX // 3).make()
    heights = np.pad(np.tile(made.image.values, (3, 3)), ((0, 0), (0, 1), (0, 1)), mode="edge")
    lines = made.truth.affine_transform((~made.image.transform).to_shapely()).to_numpy()
    return heights, np.concatenate([moved(lines, TILE_PX // 3 * np.array(step)) for step in np.ndindex(3, 3)])


KINDS = {"footprints": (houses, 0.5), "km": (streets, 1.0), "parcels": (fields, 2.0), "streams": (valleys, 2.0)}
"""What draws a tile, and its pixel size in metres."""


def write_image(folder, picture, pixel_size, across):
    place = rasterio.Affine(pixel_size, 0, WEST, 0, -pixel_size, NORTH)
    names, data_type = (("red", "green", "blue"), "Byte") if len(picture) == 3 else (("elevation",), "Float32")
    synthetic.Picture(picture, names, place).save(folder / "tile.tif")
    size = f'xSize="{TILE_PX}" ySize="{TILE_PX}"'
    bands = ""
    for band, name in enumerate(names, 1):
        sources = "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">tile.tif</SourceFilename><SourceBand>{band}</SourceBand>'
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{col}" yOff="{row}" {size}/></SimpleSource>'
            for row, col in itertools.product(range(0, across * TILE_PX, TILE_PX), repeat=2)
        )
        bands += f'<VRTRasterBand dataType="{data_type}" band="{band}"><Description>{name}</Description>{sources}'
        bands += "</VRTRasterBand>"
    (folder / "image.vrt").write_text(
        f'<VRTDataset rasterXSize="{across * TILE_PX}" rasterYSize="{across * TILE_PX}"><SRS>{synthetic.CRS}</SRS>'
        f"<GeoTransform>{', '.join(map(str, place.to_gdal()))}</GeoTransform>{bands}</VRTDataset>",
        encoding="utf-8",
    )


def generate(folder, kind, amount):
    """Write image.vrt, truth.gpkg and labels.gpkg."""
    rng = np.random.default_rng(0)
    draw, pixel_size = KINDS[kind]
    picture, shapes = draw(rng)
    count = round(amount * 1000 / shapely.length(shapes).mean() / pixel_size) if kind == "km" else amount
    across = math.ceil(math.sqrt(count / len(shapes)))
    folder.mkdir(parents=True, exist_ok=True)
    write_image(folder, picture, pixel_size, across + 1)
    truth = np.concatenate([moved(shapes, TILE_PX * np.array(step)) for step in np.ndindex(across, across)])[:count]
    truth = shapely.transform(truth, lambda xy: xy.round(3))  # so that nodes at the tiles' edges are shared
    labels = np.concatenate([synthetic.misplace(part, 3, 200, (4, -3)) for part in np.array_split(truth, across**2)])
    if kind == "footprints":
        sheet = shapely.get_coordinates(shapely.centroid(labels)) - shapely.get_coordinates(shapely.centroid(truth))
        labels = moved(truth, np.repeat(sheet + rng.normal(0, 0.8, sheet.shape), 5, axis=0))
    for name, pixels in {"truth": truth, "labels": labels}.items():
        ground = shapely.transform(pixels, lambda xy: xy * (pixel_size, -pixel_size) + (WEST, NORTH))
        frame = gpd.GeoDataFrame({"number": np.arange(count)}, geometry=ground, crs=synthetic.CRS)
        frame.to_file(folder / f"{name}.gpkg")


def scores(folder, result):
    """Mean distance in metres from the true lines to the labels and to the result, and the share within the bands."""
    count = pyogrio.read_info(folder / "truth.gpkg")["features"]
    fids = np.arange(1, count + 1, count // MOST_SCORED + 1)

    def read(path, layer=None):
        return gpd.read_file(path, layer=layer, fids=fids).geometry.to_numpy()

    def lines(path, layer=None):
        shapes = read(path, layer)
        return np.where(shapely.get_dimensions(shapes) == 2, shapely.boundary(shapes), shapes)

    along = (np.arange(8)[:, None] + 0.5) / 8
    points = shapely.line_interpolate_point(lines(folder / "truth.gpkg"), along, normalized=True)
    return {
        "error_before": round(shapely.distance(points, lines(folder / "labels.gpkg")).mean(), 3),
        "error": round(shapely.distance(points, lines(result, "refined")).mean(), 3),
        "coverage": round(shapely.intersects(read(result, "band"), points).mean(), 3),
    }


def command(out, *words, source=None):
    """The cost of a command that writes to ``out``."""
    return timed("-m", "plumbmap", *words, "-o", out, "--overwrite", source=source)


def refined(folder, out, source=None):
    cost = command(out, "refine", folder / "image.vrt", folder / "labels.gpkg", source=source)
    faults = json.loads((out / "run.json").read_bytes())["summary"]["network"]["changes"]
    return cost | scores(folder, out / "refined.gpkg") | {"faults": sum(faults.values())}


def edited(folder, run):
    """The cost of moving the labels by the finished correction, and of rejecting one feature in a hundred."""
    rows = range(1, pyogrio.read_info(folder / "labels.gpkg")["features"] + 1, 100)
    decisions = folder / "decisions.csv"
    decisions.write_text("feature,decision\n" + "".join(f"{row},reject\n" for row in rows), encoding="utf-8")
    return {
        "apply": command(folder / "applied", "apply", run, folder / "labels.gpkg"),
        "review": command(folder / "reviewed", "review", run, decisions),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("jobs", nargs="+", metavar="KIND=AMOUNT", help=f"the kinds are {', '.join(KINDS)}")
    parser.add_argument("--baseline", metavar="SRC", help="also run the release whose src folder this is")
    parser.add_argument("--edit", action="store_true", help="also time apply and review")
    given = parser.parse_args()
    for job in given.jobs:
        kind, _, amount = job.partition("=")
        folder = given.out / f"{kind}_{amount}"
        if not (folder / "labels.gpkg").exists():
            generate(folder, kind, int(amount))
        show(job, refined(folder, folder / "run"))
        if given.edit:
            show(job, edited(folder, folder / "run"))
        if given.baseline:
            show(f"{job}, baseline", refined(folder, folder / "baseline", given.baseline))
