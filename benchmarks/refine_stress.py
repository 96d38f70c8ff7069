"""Refinement under wrong images, missing options, and errors of other kinds than the cases have."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from common import arguments, case, show
from score_lines import score_file

import plumbmap
from plumbmap.geometry.tracing import outlines
from plumbmap.grid import Window
from plumbmap.synthetic import misplace


def wrong_image(change):
    def trial(image, folder, options):
        with rasterio.open(image) as file:
            return (change(file.read()), file.transform, file.crs), folder / "labels.gpkg", options

    return trial


def other_options(change):
    return lambda image, folder, options: (image, folder / "labels.gpkg", change(options))


def other_errors(image, folder, options):
    """A short-range warp with a large shift, and spurious lines, which are left out of the scoring."""
    truth, size = gpd.read_file(folder / "reference.gpkg"), options["max_shift"]
    shapes = np.array(truth.geometry)
    spurious = shapely.transform(shapes[::6], lambda xy: xy + np.array([7, 4]) * size)
    shapes = misplace(np.append(shapes, spurious), size / 8, 2.5 * size, (0.3 * size, 0.2 * size), seed=7)
    return image, gpd.GeoDataFrame(geometry=shapes, crs=truth.crs), options


TRIALS = {
    "noise": ("roads_warp", wrong_image(lambda x: np.random.default_rng(0).integers(1, 255, x.shape, np.uint8))),
    "other_place": ("roads_warp", wrong_image(lambda x: x[:, ::-1, ::-1])),
    "no_options": ("streams_dem", other_options(lambda _: {})),
    "no_options_nhd": ("streams_nhd", other_options(lambda _: {})),
    "double_shift": ("roads_warp", other_options(lambda o: o | {"max_shift": 2 * o["max_shift"]})),
    "other_errors": ("streams_dem", other_errors),
}


def rough_flood(given, chip="Spain_4282030"):
    """A real chip's water, outlined coarsely and misplaced; then a model from those outlines, before and after."""
    image, mask = (given.shared / "data/water/chips" / f"{chip}{end}.tif" for end in ("", "_label"))
    with rasterio.open(mask) as file:
        water, transform, crs = file.read(1) == 1, file.transform, file.crs
    shapes = np.concatenate(list(outlines([(Window(0, 0, *water.shape), water)])))
    shapes = misplace(shapely.segmentize(shapely.simplify(shapes[shapely.area(shapes) > 100], 2), 10), 3, 50, (4, 0))
    rough = gpd.GeoDataFrame(geometry=gpd.GeoSeries(shapes, crs=crs).affine_transform(transform.to_shapely()))
    for name, labels in (("rough", rough), ("refined", plumbmap.refine(image, rough, steps=80, rounds=5).refined)):
        model = plumbmap.train(image, labels, complete="all", steps=300).model
        show(
            f"model from {name} outlines", plumbmap.evaluate(plumbmap.predict(image, model), mask, None).summary["iou"]
        )


if __name__ == "__main__":
    given = arguments(__doc__, [*TRIALS, "rough_flood"])
    if "rough_flood" in given.only:
        rough_flood(given)
    for name in (name for name in given.only if name != "rough_flood"):
        folder, image, options = case(given.shared, TRIALS[name][0])
        image, labels, options = TRIALS[name][1](image, folder, options)
        result = plumbmap.refine(image, labels, given.out / name, overwrite=True, **options)
        path, count = given.out / f"{name}.gpkg", len(gpd.read_file(folder / "reference.gpkg"))
        for layer in ("refined", "band"):
            result.layer(layer)[:count].to_file(path, layer=layer)
        scores = score_file(folder, path)
        result.layer("original")[:count].to_file(path, layer="refined")  # they need not be the case's own labels
        before = score_file(folder, path)
        scores |= {f"{key}_before": before[key] for key in ("error", "iou") if key in before}
        show(name, scores | {key: result.summary[key] for key in ("learnt", "skill", "chosen")})
