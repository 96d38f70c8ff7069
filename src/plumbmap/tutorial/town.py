"""An aerial picture of a suburb, and layers that were drawn on a distorted base. Lengths are in pixels."""

from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from plumbmap.geometry.area import burn
from plumbmap.grid import Window
from plumbmap.synthetic import Picture, layer, misplace, noise, placed

PIXEL_M = 0.5
BLOCK_PX = 160
STREET_HALF_WIDTH_PX = 7
PLOT_PX = 38
"""From one house to the next."""
SETBACK_PX = 34
"""From the middle of the street to the middle of a house."""
SHADOW_PX = (3, 2)
"""Down and to the right."""
GRASS = (96, 116, 72)
ASPHALT = (128, 127, 125)
LEAVES = (48, 76, 46)
ROOFS = ((168, 104, 84), (176, 172, 166), (92, 94, 102), (142, 120, 104))
NAMES = ("Ash", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Oak", "Rowan", "Willow")


def write_town(folder: str | Path, size: int = 768, seed: int = 0) -> Path:
    """Write the files of the tutorial on correcting vectors.

    They are ``image.tif``; the misplaced ``roads.gpkg``, ``buildings.gpkg`` and ``addresses.shp``, which share one
    distortion of about 5 m; and ``truth.gpkg``, with the same three layers where they belong.

    Args:
        folder: Where to write them. It is made if need be, and files of the same names are replaced.
        size: The side of the image, in pixels of 0.5 m; 256 or more.
        seed: Each gives another town.

    Returns:
        The folder.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    streets, names = _streets(rng, size)
    wood = shapely.buffer(shapely.centroid(streets[len(streets) // 3]), 0.3 * BLOCK_PX)
    houses = _houses(rng, streets, wood, size)
    colours = _photograph(rng, streets, houses, wood, size)
    Picture(colours, ("red", "green", "blue"), placed(PIXEL_M)).save(folder / "image.tif")

    direction = rng.uniform(0, 2 * np.pi)
    shift = (9 * np.cos(direction), 9 * np.sin(direction))
    numbers = list(range(1, len(houses) + 1))
    layers: dict[str, tuple[np.ndarray, dict[str, list]]] = {
        "roads.gpkg": (streets, {"name": names}),
        "buildings.gpkg": (houses, {"number": numbers}),
        "addresses.shp": (shapely.centroid(houses), {"number": numbers}),
    }
    for name, (shapes, fields) in layers.items():
        layer(shapes, PIXEL_M, fields).to_file(folder / "truth.gpkg", layer=Path(name).stem)
        layer(misplace(shapes, 4, 220, shift, seed), PIXEL_M, fields).to_file(folder / name)
    return folder


def _streets(rng: np.random.Generator, size: int) -> tuple[np.ndarray, list[str]]:
    """A turned and gently bent grid, cut at its junctions, and each piece's name."""
    reach = size // BLOCK_PX
    ticks = BLOCK_PX * np.arange(-reach, reach + 1)
    starts = np.ravel(ticks[:-1] + 1j * ticks[:, None])
    along = starts[:, None] + np.linspace(0, BLOCK_PX, 5)
    points = np.vstack([along, 1j * along]) * np.exp(1j * rng.uniform(0.1, 0.4)) + size * (0.5 + 0.5j)
    pieces = misplace(shapely.linestrings(points.real, points.imag), 12, 260, seed=int(rng.integers(2**31)))
    street = np.arange(len(pieces)) // (len(ticks) - 1)

    margin = 2 * STREET_HALF_WIDTH_PX
    pieces = shapely.clip_by_rect(pieces, margin, margin, size - margin, size - margin)
    kept = (shapely.length(pieces) > PLOT_PX) & (shapely.get_num_geometries(pieces) == 1)
    numbers = np.unique(street[kept], return_inverse=True)[1]
    return pieces[kept], [f"{NAMES[number % len(NAMES)]} Street" for number in numbers]


def _houses(rng: np.random.Generator, streets: np.ndarray, wood: shapely.Geometry, size: int) -> np.ndarray:
    """Rectangles that face the street, wherever there is room."""
    taken = [wood, shapely.box(0, 0, size, size).boundary, *shapely.buffer(streets, STREET_HALF_WIDTH_PX)]
    houses = []
    for street in streets:
        for distance in np.arange(SETBACK_PX, street.length, PLOT_PX):
            here, ahead = shapely.get_coordinates(street.interpolate([distance - 1, distance])) @ (1, 1j)
            for side in (-1, 1):
                half_sides = rng.uniform((9, 8), (14, 12))
                corners = (half_sides * [(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ (1, 1j)
                corners = here + (ahead - here) * (corners + 1j * side * SETBACK_PX)
                house = shapely.Polygon(np.column_stack([corners.real, corners.imag]))
                if not shapely.dwithin(taken, house, 5).any():
                    taken.append(house)
                    houses.append(house)
    return np.array(houses)


def _photograph(
    rng: np.random.Generator, streets: np.ndarray, houses: np.ndarray, wood: shapely.Geometry, size: int
) -> np.ndarray:
    """Red, green and blue, painted from the ground up."""
    window = Window(0, 0, size, size)
    image = np.reshape(GRASS, (3, 1, 1)) + 7 * noise(rng, size, 14) + 5 * noise(rng, size, 1.2)

    def paint(covered: np.ndarray, colour: tuple[int, int, int], texture: np.ndarray) -> None:
        cover = ndimage.gaussian_filter(covered.astype(np.float32), 0.6)
        image[:] += cover * (np.reshape(colour, (3, 1, 1)) + texture - image)

    def shade(covered: np.ndarray) -> None:
        shadow = ndimage.shift(covered.astype(np.float32), SHADOW_PX, order=0)
        image[:] *= 1 - 0.45 * ndimage.gaussian_filter(shadow, 0.8)

    grain = 2.5 * noise(rng, size, 1)
    paint(burn(shapely.buffer(streets, STREET_HALF_WIDTH_PX), window), ASPHALT, grain)
    shade(burn(houses, window))
    sunny_sides = shapely.polygons([_half_roof(house) for house in houses])
    roof_light = grain + 18 * burn(sunny_sides, window)
    roof = rng.integers(len(ROOFS), size=len(houses))
    for number, colour in enumerate(ROOFS):
        paint(burn(houses[roof == number], window), colour, roof_light)

    trunks = shapely.points(rng.uniform(0, size, (size**2 // 2500, 2)))
    trunks = trunks[~shapely.dwithin(shapely.union_all([*streets, *houses]), trunks, 8)]
    crowns = burn([wood, *shapely.buffer(trunks, rng.uniform(4, 10, len(trunks)))], window)
    crowns = ndimage.gaussian_filter(crowns.astype(np.float32), 3) + 0.1 * noise(rng, size, 2) > 0.5
    shade(crowns)
    paint(crowns, LEAVES, 11 * noise(rng, size, 1.8))
    return image.clip(1, 255).astype(np.uint8)


def _half_roof(house: shapely.Polygon) -> np.ndarray:
    """The corners of the roof from one wall to the ridge."""
    a, b, c, d = shapely.get_coordinates(house)[:4]
    return np.array([a, b, (b + c) / 2, (a + d) / 2])
