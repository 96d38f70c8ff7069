"""Every refinement case through the command line, with default settings."""

import geopandas as gpd
import numpy as np
import shapely
from common import arguments, case, flags, show, timed
from score_lines import score_file

CASES = "roads_warp roads_coarse roads_shift roads_exact streams_dem streams_nhd streams_faint vessels buildings"


def wide_over_narrow(folder, refined):
    """Mean error of the third of the stations with the widest bands, over that of the third with the narrowest."""
    stations = gpd.read_file(refined, layer="stations").sort_values("sigma")
    truth = gpd.read_file(folder / "reference.gpkg").geometry
    tree = shapely.STRtree(np.where(shapely.get_dimensions(truth) == 2, truth.boundary, truth))
    narrow, _, wide = np.array_split(
        tree.query_nearest(stations.geometry, return_distance=True, all_matches=False)[1], 3
    )
    return {"wide_over_narrow": round(wide.mean() / narrow.mean(), 1)}


if __name__ == "__main__":
    given = arguments(__doc__, CASES.split())
    for seed in range(given.seeds):
        for name in given.only:
            folder, image, options = case(given.shared, name)
            words = flags(options | {"seed": seed})
            cost = timed(
                "-m", "plumbmap", "refine", image, folder / "labels.gpkg", "-o", given.out / name, "--overwrite", *words
            )
            refined = given.out / name / "refined.gpkg"
            show(name, score_file(folder, refined) | wide_over_narrow(folder, refined) | cost)
