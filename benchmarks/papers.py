"""The experiments of both papers through ``plumbmap.compare``, and two outside peers."""

import itertools

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from common import arguments, case, chips, saved, show
from scipy import ndimage
from score_lines import score_file
from skimage.filters import threshold_otsu
from skimage.segmentation import active_contour

import plumbmap
from plumbmap.runs.result import Result

QUICK = ["method=ruadl", "rounds=3", "steps=80"]
LINES = {  # case, what varies, what is fixed, further options
    "methods": ("roads_warp", "method=none,self,patch,wssdl,ruadl,field", [], {"holdout": 0.2, "ceiling": True}),
    "streams": ("streams_dem", "method=wssdl,ruadl", [], {}),
    "vessels": ("vessels", "method=wssdl,ruadl", [], {}),
    "unet": ("streams_dem", "method=none,wssdl,ruadl", ["network=unet", "rounds=2", "steps=60"], {"holdout": 0.2}),
    "deeplab": (
        "streams_dem",
        "method=none,wssdl,ruadl",
        ["network=deeplab", "rounds=2", "steps=60"],
        {"holdout": 0.2},
    ),
    "sigma": ("streams_dem", "prior_sigma=20,40,80", QUICK, {"holdout": 0.2}),
    "length": ("streams_dem", "length_scale=100,300,700", QUICK, {"holdout": 0.2}),
    "block": ("streams_dem", "block=3,20,100", QUICK, {"holdout": 0.2}),
    "spacing": ("streams_dem", "spacing=30,100,200", QUICK, {"holdout": 0.2}),
    "candidates": ("streams_dem", "candidate_step=5,20,40", QUICK, {"holdout": 0.2}),
}
WATER_STEPS = 1200
AGREEMENT_STEPS = 600
AGREEMENT_SCORES = ("iou", "auroc", "avu_accurate", "avu_inaccurate", "pavpu")
LEFT_OUT = "Spain"


def compared(given, name, *inputs, **options):
    out = given.out / name
    result = (
        Result.open(out)
        if (out / "run.json").exists()
        else plumbmap.compare(*inputs, out=out, seeds=given.seeds, **options)
    )
    for row in result.summary["table"]:
        show(name, {column: value for column, value in row.items() if value is not None})


def lines(given, name):
    case_name, varied, fixed, more = LINES[name]
    folder, image, options = case(given.shared, case_name)
    fixed = [*fixed, *(f"{option}={value}" for option, value in options.items())]
    compared(
        given,
        name,
        image,
        folder / "labels.gpkg",
        reference=folder / "reference.gpkg",
        vary=[varied],
        fix=fixed,
        **more,
    )


def uncertainty(given, name):
    train, test = chips(given.shared, "train"), chips(given.shared, "val")
    if name == "unseen":
        both = chips(given.shared, "train", "val")
        train, test = train[train.event != LEFT_OUT], both[both.event == LEFT_OUT]
    train, test = (
        saved(train, given.out / f"{name}_train.csv"),
        saved(test[test.clean == 1], given.out / f"{name}_test.csv"),
    )
    compared(given, name, train, reference=test, fix=[f"steps={WATER_STEPS}", "holdout=0.05"])


def agreement(given, _):
    """Hertel's four cases by his own measure of certainty, the samples' agreement, and by calibrated confidence."""
    train = saved(chips(given.shared, "train"), given.out / "agreement_train.csv")
    test = saved(chips(given.shared, "val").query("clean == 1"), given.out / "clean.csv")
    for seed, kind in itertools.product(range(given.seeds), ("dropout", "bayes")):
        trained = plumbmap.train(train, uncertainty=kind, steps=AGREEMENT_STEPS, holdout=0.05, seed=seed)
        maps = plumbmap.predict(test, trained.model, layers=["agreement"])
        for measure in ("agreement", "confidence"):
            summary = plumbmap.evaluate(maps, test, None, certainty_from=measure).summary
            scores = {name: round(summary[name], 3) for name in AGREEMENT_SCORES}
            wrong = {f"wrong and certain, {row['class']}": row["inaccurate_certain"] for row in summary["classes"]}
            show(f"{kind}, seed {seed}, {measure}", scores | wrong)


def pavpu(given, _):
    table = chips(given.shared, "val")
    table = saved(table[table.clean == 1], given.out / "clean.csv")
    maps = plumbmap.predict(table, "starter", given.out / "pavpu", overwrite=True)
    for setting, values in {"patch": (1, 4, 16), "patch_accuracy": (0.25, 0.75), "threshold": (0.7, 0.99)}.items():
        for value in values:
            summary = plumbmap.evaluate(maps, table, None, **{setting: value}).summary
            show(
                f"{setting}={value}",
                {n: summary[n] for n in ("pavpu", "p_accurate_given_certain", "p_uncertain_given_inaccurate")},
            )


def otsu(given, _):
    """One threshold for each chip's smoothed VH, and one for all the chips together."""
    table, pairs = chips(given.shared, "val"), []
    for row in table[table.clean == 1].itertuples():
        with rasterio.open(row.image) as image, rasterio.open(row.labels) as labels:
            vh, truth = image.read(2), labels.read(1)
        known = (truth != 255) & (vh != 255)
        pairs.append((ndimage.median_filter(vh, 5)[known], truth[known] == 1))
    pooled = threshold_otsu(np.concatenate([vh for vh, _ in pairs]))
    truth = np.concatenate([water for _, water in pairs])
    for name, rule in (("each chip", threshold_otsu), ("pooled", lambda _: pooled)):
        said = np.concatenate([vh <= rule(vh) for vh, _ in pairs if len(vh)])
        show(f"otsu, {name}", {"iou": (said & truth).sum() / (said | truth).sum()})


def snake(given, _):
    """scikit-image's active contour on the probability map of our finished model. Needs refine_cases.py first."""
    folder, image, _ = case(given.shared, "roads_warp")
    p = ndimage.gaussian_filter(plumbmap.predict(image, given.out / "roads_warp").probability / 100, 3)
    labels, moved = gpd.read_file(folder / "labels.gpkg"), []
    with rasterio.open(image) as file:
        transform = file.transform
    for line in labels.geometry.affine_transform((~transform).to_shapely()):
        xy = shapely.get_coordinates(line.interpolate(np.linspace(0, 1, max(int(line.length / 4), 6)), normalized=True))
        corner = np.maximum(xy.min(0).astype(int) - 40, 0)
        near = p[corner[1] : int(xy[:, 1].max()) + 40, corner[0] : int(xy[:, 0].max()) + 40]
        start = (xy - corner - 0.5)[:, ::-1]
        found = active_contour(
            near, start, alpha=0, beta=0.5, w_line=3, w_edge=0, gamma=0.2, boundary_condition="free", max_num_iter=100
        )
        moved.append(shapely.LineString(found[:, ::-1] + corner + 0.5))
    gpd.GeoSeries(moved, crs=labels.crs).affine_transform(transform.to_shapely()).to_file(
        given.out / "snake.gpkg", layer="refined"
    )
    show("snake", score_file(folder, given.out / "snake.gpkg"))


PARTS = dict.fromkeys(LINES, lines) | {
    "seen": uncertainty,
    "unseen": uncertainty,
    "agreement": agreement,
    "pavpu": pavpu,
    "otsu": otsu,
    "snake": snake,
}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS)
    for part in given.only:
        PARTS[part](given, part)
