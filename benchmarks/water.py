"""Water: the starter model, default training, and each event left out in turn."""

import numpy as np
import pandas as pd
import rasterio
from common import arguments, chips, saved, score, show, timed

import plumbmap
from plumbmap.metrics.area_interval import interval

EVENT_STEPS = 1200


def area_rows(maps, table, model):
    """For each clean chip: the true area, the 90% interval, and the minimum and maximum extent, in pixels."""
    error = plumbmap.Model.load(model).description.full.calibration.area_error
    for row, part in zip(table.itertuples(), maps.parts.values()):
        with rasterio.open(row.labels) as file:
            truth = file.read(1)
        known = (truth != 255) & (part.extent != 255)
        _, low, high = interval(np.bincount(part.probability[known], minlength=101), np.arange(101) / 100, error)
        if row.clean:
            yield (truth[known] == 1).sum(), low, high, (part.extent[known] == 3).sum(), (part.extent[known] > 0).sum()


def area_scores(rows):
    true, low, high, least, most = np.array(rows, float).T
    return {
        "chips": len(true),
        "interval_covers": np.mean((low <= true) & (true <= high)),
        "interval_width": (high - low).sum() / true.sum(),
        "min_to_max_covers": np.mean((least <= true) & (true <= most)),
        "min_to_max_width": (most - least).sum() / true.sum(),
    }


def scored(given, name, table, model):
    path = saved(table, given.out / f"{name}.csv")
    maps = plumbmap.predict(path, model, given.out / f"{name}_maps", overwrite=True)
    show(name, score(given.shared, "water", path, maps.folder))
    return list(area_rows(maps, table, maps.run["inputs"]["model"][0]))


def starter(given):
    table = chips(given.shared, "val").query("clean == 1")
    show("starter areas", area_scores(scored(given, "starter", table, "starter")))
    for name, bands, step in (("vv", [1], 1), ("30m", [1, 2], 3)):
        rows = []
        for row in table.itertuples():
            path = given.out / f"{name}_{row.Index}.tif"
            with rasterio.open(row.image) as image, rasterio.open(row.labels) as labels:
                decibels = (image.read(bands, masked=True) * image.scales[0] + image.offsets[0]).filled(np.nan)[
                    :, :510, :510
                ]
                power = (10 ** (decibels / 10)).reshape(len(bands), -1, step, 510 // step, step).mean((2, 4))
                truth = labels.read()[:, step // 2 : 510 : step, step // 2 : 510 : step]
                place = {"crs": image.crs, "transform": image.transform @ image.transform.scale(step)}
            for where, values in ((path, 10 * np.log10(power)), (path.with_suffix(".truth.tif"), truth)):
                with rasterio.open(where, "w", "GTiff", *values.shape[::-1], dtype=values.dtype, **place) as file:
                    file.write(values)
                    file.descriptions = ("VV", "VH")[: len(values)]
            rows.append({"image": path, "labels": path.with_suffix(".truth.tif"), "clean": 1})
        scored(given, f"starter_{name}", pd.DataFrame(rows), "starter")


def default(given):
    show(
        "training",
        timed(
            "-m", "plumbmap", "train", given.shared / "data/water/train.csv", "-o", given.out / "default", "--overwrite"
        ),
    )
    scored(given, "default", chips(given.shared, "val"), given.out / "default")


def events(given):
    both, rows = chips(given.shared, "train", "val"), []
    for event, own in both.groupby("event"):
        out = given.out / f"without_{event}"
        if not (out / "run.json").exists():
            plumbmap.train(
                saved(both[both.event != event], out.with_suffix(".csv")), out=out, steps=EVENT_STEPS, holdout=0.08
            )
        rows += scored(given, event, own, out)
    show("areas, events left out", area_scores(rows))


PARTS = {"starter": starter, "default": default, "events": events}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS)
    for part in given.only:
        PARTS[part](given)
