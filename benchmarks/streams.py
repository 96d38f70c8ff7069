"""Streams on a DEM beside a least-cost path: two real cases, generated valleys, and other real terrain.

``generated`` has channels that owe nothing to flow routing. ``terrain`` has flow-routed channels of the DEMs in
tiles/terrain, generalised and displaced. Errors are in metres.
"""

import heapq
import json
import time

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from common import arguments, case, show
from scipy import ndimage
from score_lines import score_file, score_shapes
from skimage.graph import route_through_array

import plumbmap
from plumbmap import synthetic
from plumbmap.synthetic_valleys import Valleys

GENERATED = {
    "gorge": {},
    "fills": {"fills": (70, 180)},
    "lake": {"dam": 205, "wall_slope": 0.04},
    "channel in a plain": {"floor": 10, "noise_m": 0.1, "channel_m": 0.6, "pixel_size": 1},
    "bare plain": {"floor": 10, "noise_m": 0.1},
    "noisy": {"noise_m": 0.3, "wall_slope": 0.1},
    "gentle, 10 m": {"pixel_size": 10, "noise_m": 0.3, "wall_slope": 0.05, "floor": 2},
    "30 m": {"pixel_size": 30, "noise_m": 1.5, "wall_slope": 0.1, "error": 1.5},
}
FIRST_SEED = 100
"""The method's constants were set with seeds below this."""
SHIFT_PX = 12
FAULTS = ("invalid", "distorted", "junctions_torn", "new_crossings", "new_loops")
CHANNEL_CELLS = 2500


def least_cost_paths(dem, labels, max_shift):
    """Each line from end to end through its corridor, at a cost of 1 plus the height above the lowest cell nearby."""
    with rasterio.open(dem) as source:
        heights = source.read(1, masked=True).filled(np.inf)
        transform = source.transform
    reach = int(max_shift / transform.a)
    with np.errstate(invalid="ignore"):
        costs = np.nan_to_num(1 + heights - ndimage.minimum_filter(heights, 5), nan=1e6, posinf=1e6)
    lines = []
    for line in labels.geometry:
        xy = np.transpose(~transform * shapely.get_coordinates(line.segmentize(transform.a / 2)).T)
        cells = np.clip(xy[:, ::-1].astype(int), 0, np.subtract(heights.shape, 1))
        low = np.maximum(cells.min(0) - reach, 0)
        high = cells.max(0) + reach + 1
        local = costs[low[0] : high[0], low[1] : high[1]]
        away = np.ones(local.shape, bool)
        away[tuple((cells - low).T)] = False
        local = np.where(ndimage.distance_transform_edt(away) <= reach, local, -1)
        path = np.array(route_through_array(local, cells[0] - low, cells[-1] - low)[0]) + low
        lines.append(line_through(path, transform))
    return np.array(lines)


def line_through(cells, transform):
    """A smooth line through (row, column) cells."""
    xy = np.transpose(transform * (cells[:, ::-1] + 0.5).T)
    return shapely.LineString([xy[0], *ndimage.gaussian_filter1d(xy, 1, axis=0, mode="nearest")[1:-1], xy[-1]])


def flow_routed(dem):
    """The reaches that drain at least CHANNEL_CELLS: steepest descent on a priority flood."""
    with rasterio.open(dem) as source:
        heights = np.pad(source.read(1, masked=True).filled(np.nan).astype(float), 1, constant_values=np.nan)
        transform = source.transform * rasterio.Affine.translation(-1, -1)
    width = heights.shape[1]
    steps = [(row * width + col, np.hypot(row, col)) for row in (-1, 0, 1) for col in (-1, 0, 1) if row or col]
    done = np.isnan(heights)
    rim = np.flatnonzero(ndimage.binary_dilation(done, np.ones((3, 3))) & ~done)
    z = heights.ravel()
    done = done.ravel()
    done[rim] = True
    waiting = sorted(zip(z[rim], rim))
    order = []
    while waiting:
        level, cell = heapq.heappop(waiting)
        order.append(cell)
        for step, _ in steps:
            if not done[cell + step]:
                done[cell + step] = True
                z[cell + step] = max(z[cell + step], level + 1e-6)
                heapq.heappush(waiting, (z[cell + step], cell + step))
    slopes = np.nan_to_num([(z - np.roll(z, -step)) / length for step, length in steps])
    below = np.arange(len(z)) + np.array([step for step, _ in steps])[slopes.argmax(0)]
    below[rim] = 0
    area = np.ones(len(z))
    for cell in reversed(order):
        area[below[cell]] += area[cell]
    cells = np.flatnonzero((area >= CHANNEL_CELLS) & (below > 0) & np.isfinite(z))
    links = shapely.linestrings(np.stack(np.divmod(np.stack([cells, below[cells]], axis=1), width), axis=-1))
    reaches = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(links), directed=True))
    return np.array([line_through(shapely.get_coordinates(reach), transform) for reach in reaches])


def saved_case(folder, dem, labels, reference, pixel_size):
    """A case that score_lines.py can read."""
    folder.mkdir(exist_ok=True)
    labels.to_file(folder / "labels.gpkg")
    reference.to_file(folder / "reference.gpkg")
    options = {"width": 2 * pixel_size, "max_shift": SHIFT_PX * pixel_size}
    (folder / "case.json").write_text(json.dumps({"image": str(dem), "matched": False, "options": options}))
    return folder, dem, options


def cases(given):
    """Names, each with a case's folder, DEM and options."""
    for name in ("streams_nhd", "streams_dem"):
        if name in given.only:
            yield name, case(given.shared, name)
    if "generated" in given.only:
        for number, (name, how) in enumerate(GENERATED.items()):
            valleys = Valleys(**how, seed=FIRST_SEED + number)
            made = valleys.make()
            dem = made.image.save(given.out / f"{name}.tif")
            yield name, saved_case(given.out / name, dem, made.labels, made.truth, valleys.pixel_size)
    if "terrain" in given.only:
        for dem in sorted((given.shared / "data" / "tiles" / "terrain").glob("*.tif")):
            with rasterio.open(dem) as source:
                size = source.res[0]
                crs = source.crs
            truth = flow_routed(dem)
            labels = synthetic.misplace(shapely.simplify(truth, 2 * size), 2 * size, 60 * size)
            frames = (gpd.GeoDataFrame(geometry=lines, crs=crs) for lines in (labels, truth))
            yield dem.stem, saved_case(given.out / dem.stem, dem, *frames, size)


def brief(scores, started):
    chosen = {name: scores[name] for name in ("error", "climbing", "coverage") if name in scores}
    cost = {"broken": sum(scores[name] for name in FAULTS), "cpu": time.process_time() - started}
    return {name: round(float(value), 2) for name, value in (chosen | cost).items()}


if __name__ == "__main__":
    given = arguments(__doc__, ["streams_nhd", "streams_dem", "generated", "terrain"])
    for name, (folder, dem, options) in cases(given):
        labels = gpd.read_file(folder / "labels.gpkg")
        started = time.process_time()
        path = score_shapes(folder, least_cost_paths(dem, labels, options["max_shift"]))
        row = {"before": round(path["error_before"], 2), "path": brief(path, started)}
        started = time.process_time()
        result = plumbmap.refine(dem, labels, given.out / name / "run", overwrite=True, feature="stream", **options)
        ours = brief(score_file(folder, result.folder / "refined.gpkg"), started)
        extra = {"band": round(result.summary["band_half_width"], 1), "culverts": len(result.layer("culverts"))}
        show(name, row | {"ours": ours | extra})
