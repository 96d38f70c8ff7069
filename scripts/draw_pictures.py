"""Follow both tutorials, and draw ``docs/pictures/`` from their results. It needs the ``test`` extra and Chromium."""

import contextlib
import io
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image
from playwright.sync_api import sync_playwright
from rasterio.plot import plotting_extent

import plumbmap
from plumbmap import codes
from plumbmap.report import palette

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from browsing import CHROMIUM, QUIET  # noqa: E402
from examples import Reader  # noqa: E402
from serving import Server  # noqa: E402
from stand_ins import supply_tutorial  # noqa: E402

PICTURES = ROOT / "docs" / "pictures"
WIDTH_PX = 1000
JPEG_QUALITY = 78
BROWSER_WIDTH_PX = 1280
LEGEND = {codes.SURE: "Minimum", codes.LIKELY: "Best estimate", codes.POSSIBLE: "Maximum", codes.NORMAL: "Normal water"}
RADAR_DB = (-25, -3)
"""Black and white, in VV."""


def save(name: str, png: bytes, width: int = WIDTH_PX) -> None:
    """As a small JPEG."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.thumbnail((width, picture.height), Image.Resampling.LANCZOS)
    picture.save(PICTURES / name, quality=JPEG_QUALITY, optimize=True, subsampling="4:4:4")


@contextlib.contextmanager
def panels(name: str, titles: list[str], height_px: int) -> Iterator[list[Axes]]:
    """Maps side by side, saved when they have been drawn."""
    figure = Figure(figsize=(WIDTH_PX / 100, height_px / 100), layout="constrained")
    axes = list(figure.subplots(1, len(titles), sharex=True, sharey=True))
    yield axes
    for each, title in zip(axes, titles):
        each.set_title(title)
        each.set_axis_off()
    png = io.BytesIO()
    figure.savefig(png, dpi=200)
    save(name, png.getvalue())


def before_and_after(name: str, run: str, view_m: tuple[float, float, float, float]) -> None:
    """A run's features over the image. ``view_m`` is left, top, width and height, from the image's corner."""
    result = plumbmap.RefineResult.open(run)
    left, top, width, height = view_m
    titles = ["As given", "Refined, with 95% bands"]
    with panels(name, titles, round(WIDTH_PX / 2 * height / width) + 30) as axes, rasterio.open("image.tif") as image:
        result.band.plot(ax=axes[1], color=palette.AFTER, alpha=0.45)
        for each, layer, colour in zip(axes, ("original", "refined"), (palette.BEFORE, palette.AFTER)):
            result.layer(layer).plot(ax=each, facecolor="none", edgecolor=colour, linewidth=1.4)
            each.imshow(np.moveaxis(image.read(), 0, -1), extent=plotting_extent(image))
        x = image.bounds.left + left
        y = image.bounds.top - top
        axes[0].set(xlim=(x, x + width), ylim=(y - height, y))
    pyplot.close("all")  # GeoPandas opens a figure of its own


def screenshot(name: str, report: str, height_px: int, keys: str = "") -> None:
    """A page in the browser, after pressing ``keys``."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": BROWSER_WIDTH_PX, "height": height_px})
        page.goto(Path(report).resolve().as_uri())
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_timeout(1000)  # the imagery is decoded after the page has loaded
        save(name, page.screenshot())


def draw_town() -> None:
    """The pictures of the tutorial on vectors."""
    before_and_after("streets.jpg", "run", (50, 180, 150, 115))
    before_and_after("buildings.jpg", "houses", (170, 110, 110, 70))
    screenshot("review-page.jpg", "run/report.html", 800, "n")


def draw_floodplain() -> None:
    """The pictures of the tutorial on floods."""
    with rasterio.open("scene.tif") as scene:
        backscatter = scene.read(1)
    with panels("extents.jpg", ["Sentinel-1", "From this scene alone", "With an earlier scene and a DEM"], 390) as axes:
        axes[0].imshow(backscatter, cmap="gray", clim=RADAR_DB)
        colours = np.full((256, 4), to_rgba("whitesmoke"))
        for code in LEGEND:
            colours[code] = to_rgba(palette.EXTENT[code])
        for each, run in zip(axes[1:], ("first", "flood")):
            each.imshow(colours[plumbmap.Prediction.open(run).extent])
        keys = [Patch(color=colours[code], label=label) for code, label in LEGEND.items()]
        axes[0].figure.legend(handles=keys, loc="outside lower right", ncols=len(keys), frameon=False)
    save("field-map.jpg", Path("affected/map.png").read_bytes(), width=1200)
    screenshot("flood-page.jpg", "affected/report.html", 1000)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for page, draw in (("tutorial-refine.md", draw_town), ("tutorial-flood.md", draw_floodplain)):
            with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
                Reader(patch, partial(supply_tutorial, server)).follow(ROOT / "docs" / page)
                draw()
