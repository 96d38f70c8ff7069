"""How long `flood` takes on generated radar, beside an older release. Run it with nothing else running."""

import numpy as np
import rasterio
from common import show
from delivered import CRS, EARLIER, NOW, PERIOD_PX, PLACE, arguments, cost, dem, item, power, scene

CHIPS = 90
CHIP_PX = 512


def side_by_side(given, name, *words):
    out = given.out / name
    now = cost(given, "flood", *words, "-o", out)
    if given.baseline:
        old = cost(given, "flood", *words, "-o", out.with_name(f"{name}_baseline"), source=given.baseline)
        now |= {"baseline": old, "times_as_fast": round(old["seconds"] / now["seconds"], 2)}
    show(name, now)
    return now


def chips(given):
    """A table of chips in decibels, as the public sets of flood labels have them."""
    folder = given.out / "inputs_chips"
    folder.mkdir(exist_ok=True)
    names = [f"chip_{number}.tif" for number in range(CHIPS)]
    corners = np.random.default_rng(0).integers(PERIOD_PX - CHIP_PX, size=(CHIPS, 2))
    for name, (row, col) in zip(names, corners):
        if not (folder / name).exists():
            place = PLACE @ rasterio.Affine.translation(col, row)
            with rasterio.open(folder / name, "w", "GTiff", CHIP_PX, CHIP_PX, 2, CRS, place, "float32") as file:
                file.write(10 * np.log10(power(NOW)[:, row : row + CHIP_PX, col : col + CHIP_PX]))
                file.descriptions = ("VV", "VH")
    (folder / "chips.csv").write_text("\n".join(["image", *names]), encoding="utf-8")
    return folder / "chips.csv"


def main():
    given = arguments(__doc__, ["scene", "context", "table", "chip"])
    alone = side_by_side(given, "scene", *scene(given)) if "scene" in given.only else None
    if "context" in given.only:
        context = ["--before", item(given, EARLIER), "--dem", dem(given)]
        found = cost(given, "flood", *scene(given), *context, "-o", given.out / "context")
        show("context", found | ({"times_as_long": round(found["seconds"] / alone["seconds"], 2)} if alone else {}))
    if "table" in given.only:
        side_by_side(given, "table", chips(given))
    if "chip" in given.only:
        side_by_side(given, "chip", chips(given).with_name("chip_0.tif"))


if __name__ == "__main__":
    main()
