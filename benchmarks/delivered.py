"""Generated radar as providers deliver it, and commands timed side by side, for the benchmarks of `flood`."""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from common import best_of, timed

from plumbmap import synthetic

CRS = "EPSG:32617"
PLACE = synthetic.placed(10)
PERIOD_PX = 1536
"""The generated ground repeats itself after so many pixels, which are 512 of the DEM's."""
DEM_STEP = 3
LAYOUT = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "predictor": 3, "zlevel": 1}
NOW = "20240531T172005"
EARLIER = "20240519T172005"


def arguments(description, parts=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=lambda text: Path(text).resolve(), help="keeps the generated inputs between runs")
    parser.add_argument("--side", type=int, default=10_000, help="of the scene, in pixels")
    parser.add_argument("--repeats", type=int, default=2, help="of which the best counts")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
        parser.add_argument("--baseline", metavar="SRC", help="the src folder of an older release")
    found = parser.parse_args()
    found.data = found.out / f"inputs_{found.side}"
    found.data.mkdir(parents=True, exist_ok=True)
    return found


def cost(given, *words, source=None):
    """The least seconds, CPU seconds and peak GiB of a command, from the release in ``source`` if there is one."""
    return best_of([timed("-m", "plumbmap", *words, "--overwrite", source=source) for _ in range(given.repeats)])


@cache
def heights():
    """Flat valleys between hills. The low ground is uneven, so a flood breaks up into many patches."""
    rng = np.random.default_rng(0)
    relief = synthetic.noise(rng, PERIOD_PX, 60) + 0.2 * synthetic.noise(rng, PERIOD_PX, 8)
    relief += 0.07 * synthetic.noise(rng, PERIOD_PX, 2)
    return 50 + 2 * relief + 120 * np.maximum(relief, 0) ** 2


@cache
def power(date):
    """VV and VH with speckle. A sixth of the ground is under water now, and a fortieth was before."""
    water = heights() < np.quantile(heights(), 1 / 6 if date == NOW else 1 / 40)
    land = 1.5 * synthetic.noise(np.random.default_rng(1), PERIOD_PX, 6)
    rng = np.random.default_rng(int(date[:8]))
    bands = [synthetic.speckled(rng, np.where(water, wet, dry + land)) for dry, wet in ((-9.5, -21), (-16, -27.5))]
    return (10 ** (np.stack(bands) / 10)).astype(np.float32)


def repeated(path, values_of, side, transform=PLACE):
    """Write a square of ``side`` pixels, filled with copies of ``values_of()``, unless it is there already."""
    if path.exists():
        return path
    values = values_of()
    unfinished = path.with_suffix(".part")
    with rasterio.open(unfinished, "w", "GTiff", side, side, 1, CRS, transform, "float32", np.nan, **LAYOUT) as file:
        for _, window in file.block_windows():
            top = window.row_off % len(values)
            left = window.col_off % len(values)
            file.write(values[top : top + window.height, left : left + window.width], 1, window=window)
    return unfinished.rename(path)


def scene(given, date=NOW):
    """A file for each polarisation."""
    names = [f"S1A_IW_{date}_iw-{polarisation}.rtc.tif" for polarisation in ("vv", "vh")]
    return [repeated(given.data / name, lambda i=i: power(date)[i], given.side) for i, name in enumerate(names)]


def item(given, date=NOW):
    """The scene as a STAC item."""
    assets = {key: {"href": path.name} for key, path in zip(("vv", "vh"), scene(given, date))}
    content = {"type": "Feature", "stac_version": "1.0.0", "id": date, "properties": {"datetime": date}}
    path = given.data / f"{date}.json"
    path.write_text(json.dumps(content | {"geometry": None, "assets": assets}), encoding="utf-8")
    return path


def dem(given):
    """At 30 m, as the global ones are."""
    side = -(-given.side // DEM_STEP)
    place = PLACE @ Affine.scale(DEM_STEP)
    return repeated(given.data / "dem.tif", lambda: heights()[1::DEM_STEP, 1::DEM_STEP], side, place)
