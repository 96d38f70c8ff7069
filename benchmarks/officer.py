"""From a link to who is affected: a served scene, an earlier one, an area of a twentieth, zones, roads and buildings.

It is timed beside the same area from local files without assets. Run it with nothing else running.
"""

import math
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from common import show
from delivered import CRS, EARLIER, NOW, PLACE, arguments, cost, item, scene
from exposure import features

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from serving import Server

AREA_SHARE = 1 / 20
ZONES = 12
DELAY_SECONDS = 0.02
"""Before each reply, as across a continent."""


def vectors(given):
    """The files of the area, the zones, the roads and the buildings, in degrees. The area lies across blocks."""
    paths = {name: given.data / f"{name}.gpkg" for name in ("area", "zones", "roads", "buildings")}
    if not all(path.exists() for path in paths.values()):
        side = given.side * PLACE.a * math.sqrt(AREA_SHARE)
        left, top = PLACE @ (0.33 * given.side, 0.41 * given.side)
        area = shapely.box(left, top - side, left + side, top)
        seeds = shapely.multipoints(np.random.default_rng(1).uniform(area.bounds[:2], area.bounds[2:], (ZONES, 2)))
        cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), area.buffer(1000))
        frames = features(np.array(area.bounds), CRS, 1) | {
            "area": gpd.GeoDataFrame(geometry=[area], crs=CRS),
            "zones": gpd.GeoDataFrame({"name": [f"District {i + 1}" for i in range(ZONES)]}, geometry=cells, crs=CRS),
        }
        for name, frame in frames.items():
            frame.to_crs("EPSG:4326").to_file(paths[name])
    return paths


def main():
    given = arguments(__doc__)
    files = vectors(given)
    now = item(given, NOW)
    earlier = item(given, EARLIER)
    ground = ["--area", files["area"], "--zones", files["zones"]]
    assets = ["--assets", files["roads"], "--assets", files["buildings"]]
    local = cost(given, "flood", now, "--before", earlier, *ground, "-o", given.out / "local")
    show("local, without assets", local)
    with Server(given.data) as server:
        server.reset(delay=DELAY_SECONDS)
        links = [server.url(now.name), "--before", server.url(earlier.name)]
        served = cost(given, "flood", *links, *ground, *assets, "-o", given.out / "served")
        requests = server.reset()
    stored = sum(path.stat().st_size for date in (NOW, EARLIER) for path in scene(given, date))
    served["share_of_bytes"] = round(sum(size for _, _, size in requests) / given.repeats / stored, 3)
    served["requests"] = len(requests) // given.repeats
    served["times_as_long"] = round(served["seconds"] / local["seconds"], 2)
    show("served, with assets", served)


if __name__ == "__main__":
    main()
