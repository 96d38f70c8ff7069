"""CPU seconds of the four map files and of the KMZ: ``python benchmarks/drawing.py OUT``.

The scene, 100,000 buildings and 5,000 roads are those of exposure.py, and are kept in OUT.
flood_speed.py times whole tables of chips beside an older release.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from common import show
from exposure import generate

import plumbmap
from plumbmap.report.sheets import kmz, printing

REPEATS = 3


def cpu_seconds(function, *arguments):
    """The median. The first sheet of a process also loads the fonts."""
    times = []
    for _ in range(REPEATS):
        start = time.thread_time()
        function(*arguments)
        times.append(time.thread_time() - start)
    return round(sorted(times)[REPEATS // 2], 2)


def time_drawing(name, image, out, **inputs):
    """Steps into a run at the point where it writes the KMZ, while its tiles still exist."""
    write_kmz = kmz.write_kmz

    def measure(sheet, store, warnings, path):
        fonts = printing.fonts_for(sheet, warnings)
        variants = {name: sheet}
        if sheet.layers:
            variants[f"{name} without features"] = replace(sheet, layers=[])
        for label, variant in variants.items():
            maps = cpu_seconds(printing.print_maps, variant, warnings, fonts, path.parent)
            show(label, {"maps": maps, "kmz": cpu_seconds(write_kmz, variant, store, warnings, path)})
        printing.print_maps(sheet, warnings, fonts, path.parent)
        write_kmz(sheet, store, warnings, path)

    with patch.object(kmz, "write_kmz", measure):
        plumbmap.flood(image, out / f"drawn_{name}", overwrite=True, **inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "zones.gpkg").exists():
        generate(out)
    time_drawing("chip", out / "valley.tif", out)
    assets = [out / "roads.gpkg", out / "buildings.gpkg"]
    time_drawing("county", out / "scene.tif", out, zones=out / "zones.gpkg", assets=assets)


if __name__ == "__main__":
    main()
