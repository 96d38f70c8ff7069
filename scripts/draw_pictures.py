"""Follow both tutorials, and draw ``docs/pictures/`` from their results. It needs the ``test`` extra and Chromium."""

import contextlib
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import rasterio
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright
from rasterio.plot import plotting_extent

import plumbmap
from plumbmap.report import palette

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from examples import Reader  # noqa: E402
from stand_ins import save_decisions  # noqa: E402

PICTURES = ROOT / "docs" / "pictures"
WIDTH_PX = 1000
JPEG_QUALITY = 78
BROWSER_PX = {"width": 1280, "height": 800}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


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


def screenshot(name: str, report: str, keys: str = "") -> None:
    """A page in the browser, after pressing ``keys``."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport=BROWSER_PX)
        page.goto(Path(report).resolve().as_uri())
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_timeout(1000)  # the imagery is decoded after the page has loaded
        save(name, page.screenshot())


def draw_town() -> None:
    """The pictures of the tutorial on vectors."""
    before_and_after("streets.jpg", "run", (50, 180, 150, 115))
    before_and_after("buildings.jpg", "houses", (170, 110, 110, 70))
    screenshot("review-page.jpg", "run/report.html", "n")


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    for page, draw in (("tutorial-refine.md", draw_town),):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
            Reader(patch, save_decisions).follow(ROOT / "docs" / page)
            draw()
