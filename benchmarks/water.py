"""Water: the starter on known floods, on floods and sites left out, with earlier scenes and terrain, and adapted.

The parts ``events`` and ``sites`` need the files without_*.safetensors of recipes/water.py in OUT.
"""

import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.features
import shapely
from common import arguments, chips, saved, show, timed
from scipy import ndimage
from score_water import score_table

import plumbmap
from plumbmap.codes import LIKELY, NODATA, POSSIBLE, SURE
from plumbmap.metrics.area_interval import interval

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from water_folds import FOLDS

FIXED_VH_DB = -22
ADAPTED_CHIPS = 8
DRY_CHIPS = 4
BOX_PX = 96


def decibels(path):
    with rasterio.open(path) as file:
        stored = file.read(masked=True, out_dtype="float32").filled(np.nan)
        return stored * file.scales[0] + np.reshape(file.offsets, (-1, 1, 1))


def truth_of(row):
    with rasterio.open(row.labels) as file:
        return file.read(1)


def filtered(values):
    """A 5 x 5 mean of the valid pixels' power."""
    valid = np.isfinite(values)
    total = ndimage.uniform_filter(np.where(valid, 10 ** (values / 10), 0), 5, axes=(1, 2))
    share = ndimage.uniform_filter(valid.astype(float), 5, axes=(1, 2))
    return np.where(valid, 10 * np.log10(np.maximum(total, 1e-9) / np.maximum(share, 1e-9)), np.nan)


def coarse(values):
    """30 m pixels, averaged in power."""
    return 10 * np.log10((10 ** (values[:, :510, :510] / 10)).reshape(2, 170, 3, 170, 3).mean((2, 4)))


VARIANTS = {
    "darker": lambda values: values - 3,
    "brighter": lambda values: values + 3,
    "filtered": filtered,
    "vv": lambda values: values[:1],
    "30m": coarse,
}


def varied(table, change, folder):
    """A table of the chips after a ``change``, with labels to match."""
    folder.mkdir(exist_ok=True)
    rows = []
    for row in table.itertuples():
        values = change(decibels(row.image)).astype(np.float32)
        side = values.shape[1]
        step = 512 // side
        truth = truth_of(row)[None, step // 2 :: step, step // 2 :: step][:, :side, :side]
        with rasterio.open(row.image) as image:
            place = {"crs": image.crs, "transform": image.transform @ image.transform.scale(step)}
        paths = {"image": folder / Path(row.image).name, "labels": folder / Path(row.labels).name}
        for path, array in zip(paths.values(), (values, truth)):
            with rasterio.open(path, "w", "GTiff", side, side, len(array), dtype=array.dtype, **place) as file:
                file.write(array)
                file.descriptions = ("VV", "VH")[: len(array)]
        rows.append(paths | {"clean": 1})
    return pd.DataFrame(rows)


def scored(given, name, table, model):
    path = saved(table, given.out / f"{name}.csv")
    maps = plumbmap.flood(path, given.out / f"{name}_maps", model=model, products=False, overwrite=True)
    show(name, score_table(path, maps.folder))
    return maps


def area_rows(maps, table):
    """For each chip: the true area, the 90% range, and the minimum and maximum extent, in pixels."""
    error = plumbmap.Model.load(maps.run["inputs"]["model"][0]).description.full.calibration.area_error
    for row, part in zip(table.itertuples(), maps.parts.values()):
        truth = truth_of(row)
        known = (truth != NODATA) & (part.extent != NODATA)
        least, best, most = ((part.extent[known] >= code).sum() for code in (SURE, LIKELY, POSSIBLE))
        _, low, high = interval(np.bincount(part.probability[known], minlength=101), np.arange(101) / 100, error)
        yield (truth[known] == 1).sum(), np.clip(low, least, best), np.clip(high, best, most), least, most


def area_scores(rows):
    true, low, high, least, most = np.array(rows, float).T
    return {
        "chips": len(true),
        "interval_covers": np.mean((low <= true) & (true <= high)),
        "interval_width": (high - low).sum() / true.sum(),
        "min_to_max_covers": np.mean((least <= true) & (true <= most)),
        "min_to_max_width": (most - least).sum() / true.sum(),
    }


def starter(given):
    table = chips(given.shared, "val").query("clean == 1")
    show("starter areas", area_scores(list(area_rows(scored(given, "starter", table, "starter"), table))))
    for name, change in VARIANTS.items():
        scored(given, name, varied(table, change, given.out / name), "starter")


def default(given):
    words = ("train", given.shared / "data/water/train.csv", "-o", given.out / "default", "--overwrite")
    show("training", timed("-m", "plumbmap", *words))
    scored(given, "default", chips(given.shared, "val"), given.out / "default")


def iou(found, truth):
    known = truth != NODATA
    return (found & (truth == 1)).sum() / ((found & known) | (truth == 1)).sum()


def events(given):
    both = chips(given.shared, "train", "val").query("clean == 1")
    areas = []
    for event, own in both.groupby("event"):
        fold = next(number for number, groups in enumerate(FOLDS) if event in groups)
        areas += area_rows(scored(given, event, own, given.out / f"without_{fold}.safetensors"), own)
        dark = np.stack([filtered(decibels(image))[1] < FIXED_VH_DB for image in own.image])
        show(f"{event}, fixed threshold", {"iou": iou(dark, np.stack(list(map(truth_of, own.itertuples()))))})
    show("areas, events left out", area_scores(areas))


def radar_table(given, name):
    folder = given.shared / "data" / "radar"
    table = pd.read_csv(folder / f"{name}.csv")
    return table.assign(
        **{column: [str(folder / path) for path in table[column]] for column in table if column != "clean"}
    )


def sites(given):
    """Each site is mapped by the network that never saw it, and all are scored together."""
    for name in ("still", "change"):
        table = radar_table(given, name)
        together = given.out / f"{name}_together"
        together.mkdir(exist_ok=True)
        for fold, groups in enumerate(FOLDS):
            own = table[[Path(image).stem.split("_")[-2] in groups for image in table.image]]
            if own.empty:
                continue
            maps = scored(given, f"{name}_{fold}", own, given.out / f"without_{fold}.safetensors")
            for stem, part in maps.parts.items():
                (together / stem).unlink(missing_ok=True)
                (together / stem).symlink_to(part.folder)
        show(name, score_table(saved(table, given.out / f"{name}.csv"), together))


def context(given):
    for name in ("relief", "rivers"):
        table = radar_table(given, name)
        scored(given, name, table, "starter")
        scored(given, f"{name}_alone", table[["image", "labels", "clean"]], "starter")


def best_boxes(worth):
    """In each quarter of a chip, the box of the greatest ``worth``."""
    boxes = np.zeros((512, 512), bool)
    for top, left in ((0, 0), (0, 256), (256, 0), (256, 256)):
        starts = range(0, 256 - BOX_PX + 1, 32)
        places = [np.s_[top + i : top + i + BOX_PX, left + j : left + j + BOX_PX] for i in starts for j in starts]
        boxes[max(places, key=worth)] = True
    return boxes


def shore_boxes(truth):
    """Those nearest to half water and half land."""
    return best_boxes(lambda box: min((truth[box] == 0).sum(), (truth[box] == 1).sum()))


def best_estimate(image, model):
    return np.isin(plumbmap.predict(image, model).extent, (LIKELY, SURE))


def polygons(mask, image):
    with rasterio.open(image) as file:
        shapes = rasterio.features.shapes(mask.astype(np.uint8), mask, transform=file.transform)
        return gpd.GeoSeries([shapely.geometry.shape(shape) for shape, _ in shapes], crs=file.crs)


def adapting(given):
    """On the clean validation chips that have most water, scored outside the boxes."""
    rows = chips(given.shared, "val").query("clean == 1").itertuples()
    for row in sorted(rows, key=lambda row: -(truth_of(row) == 1).sum())[:ADAPTED_CHIPS]:
        truth = truth_of(row)
        boxes = shore_boxes(truth)
        water = polygons(boxes & (truth == 1), row.image)
        complete = polygons(boxes & (truth != NODATA), row.image)
        models = {"starter": "starter"}
        for name, steps in (("40 steps", 40), ("default", None)):
            models[name] = plumbmap.train(row.image, water, model="starter", complete=complete, steps=steps).model
        outside = np.where(boxes, NODATA, truth)
        show(
            Path(row.image).stem,
            {name: iou(best_estimate(row.image, model), outside) for name, model in models.items()},
        )


def dry(given):
    """On the clean validation chips with most false water, taught only the land in the boxes that hold most of it."""
    rows = chips(given.shared, "val").query("clean == 1").itertuples()
    mapped = [(row.image, truth_of(row), best_estimate(row.image, "starter")) for row in rows]
    for image, truth, before in sorted(mapped, key=lambda chip: -(chip[2] & (chip[1] == 0)).sum())[:DRY_CHIPS]:
        is_false = before & (truth == 0)
        boxes = best_boxes(lambda box, is_false=is_false: is_false[box].sum())
        land = polygons(boxes & (truth == 0), image)
        after = best_estimate(image, plumbmap.train(image, land[:0], model="starter", complete=land).model)
        outside = np.where(boxes, NODATA, truth)
        for name, found in (("before", before), ("after", after)):
            scores = {"iou": iou(found, outside), "land_called_best": found[outside == 0].mean()}
            show(f"{Path(image).stem} {name}", scores)


PARTS = {part.__name__: part for part in (starter, default, events, sites, context, adapting, dry)}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS)
    for part in given.only:
        PARTS[part](given)
