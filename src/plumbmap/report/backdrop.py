"""The imagery behind the review page's map."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from PIL import Image

from plumbmap.editing.corrected import Corrected
from plumbmap.errors import InputError
from plumbmap.geometry.shapes import runs
from plumbmap.grid import Grid, Window
from plumbmap.notices import inheritance, warn
from plumbmap.report.pictures import painter, pieced
from plumbmap.report.render import data_url
from plumbmap.report.viewer import saved_grid
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.scene import Scene
from plumbmap.settings import SceneSettings

PICTURE_PX = 512
MOST_PICTURES = 128
"""At full detail; about 10 MB. They go to the features that are most in need of review."""
MOST_PLACED = 200_000
"""Stations that suffice to choose those pictures."""
MARGIN_PX = 96
PAINTERS = 3
OVERVIEW_PX = 2048
LARGEST_OVERVIEW_PX = 300_000_000
"""A larger area gets no overview, which could take longer to read than the run did."""
IN_PAGE = re.compile(r'<script type="application/json" id="backdrop">(.*?)</script>')


@dataclass(frozen=True)
class Backdrop:
    """Pictures on a grid with north up, each a data URL with its box in pixels. The coarse come first."""

    grid: Grid
    label: str
    pictures: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of_scene(cls, scene: Scene, corrected: Corrected) -> Backdrop:
        """The scene around the features, at its own pixel size."""
        scene = scene.on(scene.grid.upright(min(scene.grid.pixel_sides)))
        count = len(corrected.layers["stations"])
        parts = (_on_image(corrected, run, scene.grid) for run in runs(count, MOST_PLACED))
        corners = np.concatenate([(part.min(0), part.max(0)) for part in parts if len(part)])
        margin = max(MARGIN_PX, math.ceil(2 * corrected.summary["chosen"]["max_shift"] / scene.grid.pixel_size))
        area = Window.around(corners).grown(margin).overlap(scene.grid.window)
        windows = scene.grid.part(area).tiles(PICTURE_PX)
        sample = _on_image(corrected, slice(None, None, count // MOST_PICTURES + 1), scene.grid)
        has_gaps = len(windows) > MOST_PICTURES
        if has_gaps:
            points = _on_image(corrected, _neediest(corrected), scene.grid)
            windows = _first_windows(points - (area.col, area.row), area)
        # One more pixel closes the hairline between neighbours.
        windows = [Window(area.row + w.row, area.col + w.col, w.height + 1, w.width + 1).overlap(area) for w in windows]
        paint = painter(scene, max(windows, key=lambda window: shapely.intersects_xy(window.box, sample).sum()))
        has_overview = has_gaps and math.prod(area.shape) <= LARGEST_OVERVIEW_PX
        with ThreadPoolExecutor(PAINTERS, initializer=inheritance()) as pool:
            overview = [_overview(paint, area, pool)] if has_overview else []
            urls = pool.map(lambda window: data_url(paint(window)), windows)
            close_ups = [{"url": url, "box": window.box.bounds} for url, window in zip(urls, windows)]
            return cls(scene.grid, scene.label, overview + close_ups)

    @classmethod
    def of_page(cls, path: Path) -> Backdrop | None:
        """That of an earlier review page, so that the image need not be at hand. Pages of 0.1.0 have none."""
        found = IN_PAGE.search(path.read_text("utf-8")) if path.is_file() else None
        if found is None:
            return None
        saved = json.loads(found[1])
        return cls(
            Grid(saved["crs"], Affine(*saved["transform"]), tuple(saved["shape"])), saved["label"], saved["pictures"]
        )

    @classmethod
    def of_record(cls, record: Mapping[str, Any], corrected: Corrected) -> Backdrop:
        """From the image that a run read, or blank if that is gone."""
        options = {name: value for name, value in record["settings"].items() if name in SceneSettings.model_fields}
        try:
            return cls.of_scene(open_scene(record["inputs"].get("image", []), SceneSettings(**options)), corrected)
        except InputError:
            warn("The run's image cannot be opened any more, so the report shows the features without it.")
            return cls(corrected.plane.grid, corrected.label)

    def saved(self) -> dict[str, Any]:
        """As the page holds it."""
        return saved_grid(self.grid) | {"label": self.label, "pictures": self.pictures}


def _neediest(corrected: Corrected) -> np.ndarray:
    """Up to MOST_PLACED stations, in the order of their features' rank."""
    rank = corrected.refined[corrected.summary["fields"]["review_rank"]].to_numpy(np.float32, na_value=np.inf)
    feature = corrected.layers["stations"]["feature"].to_numpy(int)
    return np.argsort(rank[feature - 1], kind="stable")[:MOST_PLACED]


def _on_image(corrected: Corrected, stations: np.ndarray | slice, grid: Grid) -> np.ndarray:
    """The places on the grid that are nearest to these stations."""
    points = corrected.plane.on_grid(corrected.stations_px[stations], grid)
    return np.clip(points[np.isfinite(points).all(1)], 0, grid.shape[::-1]).astype(np.float32)


def _first_windows(points: np.ndarray, area: Window) -> list[Window]:
    """The squares of the area, counted from its corner, that hold the first of ``points`` with their margins."""
    corners = points[:, None] + MARGIN_PX * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    squares = np.clip(corners.reshape(-1, 2), 0, np.subtract(area.shape[::-1], 1)).astype(int) // PICTURE_PX
    first = np.sort(np.unique(squares, axis=0, return_index=True)[1])[:MOST_PICTURES]
    return [Window(row, col, PICTURE_PX, PICTURE_PX) for col, row in (squares[first] * PICTURE_PX).tolist()]


def _overview(paint: Callable[[Window], np.ndarray], area: Window, pool: Executor) -> dict[str, Any]:
    """The whole area in one picture, each of whose pixels is the mean of a square of the scene's."""
    step = math.ceil(max(area.shape) / OVERVIEW_PX)
    tiles = area.tiles(math.ceil(PICTURE_PX / step) * step)
    pieces = pool.map(lambda tile: Image.fromarray(paint(tile)).reduce(step), tiles)
    picture = pieced(zip(tiles, pieces), area, step, "RGB")
    covered = Window(area.row, area.col, picture.height * step, picture.width * step)
    return {"url": data_url(picture), "box": covered.box.bounds}
