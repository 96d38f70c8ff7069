"""Labelled scenes cut into cells, and the split of those cells into training and held-out ground."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.models.channels import Inputs
from plumbmap.models.model import MAX_CLASSES
from plumbmap.models.reading import channels
from plumbmap.progress import bar
from plumbmap.scenes.masks import UNKNOWN, WHITE, MaskLabels
from plumbmap.scenes.scene import Scene
from plumbmap.training.crops import Patch
from plumbmap.training.labels import Labels

CELL = 512
SMALLEST_CELL = 32
MANY_CHIPS = 8
KNOWN_ANCHORS = 96
MARKED_ANCHORS = 64
"""Places to crop around in a cell that is wholly labelled, and further ones in a cell that is wholly a class."""
LABEL_NOISE = 0.25
"""In a chip that is not clean, the assumed share of the class that was labelled as background."""


@dataclass(frozen=True, eq=False)
class Chip:
    """A scene with its labels. Unless it is ``clean``, some of the class was labelled as background."""

    scene: Scene
    labels: Labels
    clean: bool = True


@dataclass(frozen=True, eq=False)
class Cell:
    """A window of a chip, which is trained on or held out as a whole."""

    chip: Chip
    window: Window
    counts: dict[int, int]
    """Labelled pixels of each code."""
    anchors: np.ndarray
    """(row, col) of places to crop around."""

    @property
    def pixels(self) -> int:
        return sum(self.counts.values())

    @property
    def share(self) -> float:
        return 1 - self.counts.get(0, 0) / self.pixels

    @property
    def footprint(self) -> shapely.Polygon:
        grid = self.chip.scene.grid
        return shapely.transform(
            self.window.grown(-2).box, lambda xy: grid.from_pixels(xy, "EPSG:4326" if grid.on_earth else None)
        )

    def patch(self, inputs: Inputs, classes: Sequence[str]) -> Patch:
        """The cell as the trainer takes it."""
        image = channels(self.chip.scene, inputs, self.window)
        codes = self.chip.labels.read(self.window)
        target = np.zeros((len(classes), *codes.shape), np.uint8)
        for code in self.counts.keys() - {0}:
            target[classes.index(self.chip.labels.name(code)) if len(classes) > 1 else 0][codes == code] = 1
        weight = (codes != UNKNOWN) & (image[inputs.valid_channel] > 0)
        return Patch(image.astype(np.float16), target, weight, 0.0 if self.chip.clean else LABEL_NOISE)


def settled(chips: Sequence[Chip]) -> list[Chip]:
    """Decide once for all chips what 255 is: unknown, unless the masks are painted in black and white only."""
    masks = [chip.labels for chip in chips if isinstance(chip.labels, MaskLabels)]
    if len(masks) < len(chips) or not any(WHITE in mask.ignore for mask in masks):
        return list(chips)
    if any((codes > 0).any() for mask in masks if not mask.paint for codes in mask.every_code()):
        return list(chips)
    return [
        replace(chip, labels=replace(mask, ignore=tuple(code for code in mask.ignore if code != WHITE)))
        for chip, mask in zip(chips, masks)
    ]


def scan(chips: Sequence[Chip], *, needs_class: bool = True) -> list[Cell]:
    """The cells that hold labelled, valid pixels. Few or small scenes get smaller cells, so some can be held out."""
    pixels = sum(math.prod(chip.scene.grid.shape) for chip in chips)
    size = CELL if len(chips) >= MANY_CHIPS else _cell_size(pixels)
    windows = [(chip, w) for chip in chips for w in chip.scene.grid.tiles(size) if chip.labels.touches(w)]
    cells = []
    with bar("Reading labels", len(windows)) as advance:
        for chip, window in windows:
            codes = np.where(np.isfinite(chip.scene.read(window)[0]), chip.labels.read(window), UNKNOWN)
            if (known := codes != UNKNOWN).any():
                values, counts = np.unique(codes[known], return_counts=True)
                cells.append(Cell(chip, window, dict(zip(values.tolist(), counts.tolist())), _anchors(codes, size)))
            advance()
    if not cells or (needs_class and not any(cell.share for cell in cells)):
        raise InputError("The labels mark no valid pixel of the image as a class, so there is nothing to learn.")
    return cells


def _cell_size(pixels: int) -> int:
    """About four cells by four, in steps of 16 pixels."""
    side = math.sqrt(pixels) / 4
    return int(np.clip(side // 16 * 16, SMALLEST_CELL, CELL))


def _anchors(codes: np.ndarray, size: int) -> np.ndarray:
    """Labelled pixels in proportion to their number, and more of a class that is rare."""
    rng = np.random.default_rng(0)
    known = np.argwhere(codes != UNKNOWN)
    marked = np.argwhere(codes > 0)
    counts = (KNOWN_ANCHORS * len(known) / size**2, MARKED_ANCHORS * math.sqrt(len(marked) / size**2))
    chosen = [
        places[rng.integers(len(places) or 1, size=math.ceil(count))] for places, count in zip((known, marked), counts)
    ]
    return np.concatenate(chosen)


def classes_in(cells: Sequence[Cell]) -> list[str]:
    """The names of the classes in all cells, in order."""
    counts: Counter[int] = Counter()
    for cell in cells:
        counts.update(cell.counts)
    labels = cells[0].chip.labels
    # Three or more classes that fill a mask are land cover; two are a class and its background.
    if isinstance(labels, MaskLabels) and len(counts.keys() - {0}) == 2:
        labels.require_background(counts)
    names = {cell.chip.labels.name(code) for cell in cells for code in cell.counts if code}
    if len(names) > MAX_CLASSES:
        raise InputError(f"The labels have {len(names)} classes; the limit is {MAX_CLASSES}.")
    return sorted(names, key=lambda name: (len(name) if name.isdigit() else 0, name))


def hold_out(cells: Sequence[Cell], share: float, seed: int) -> list[Cell]:
    """Clean cells where there are any, spread evenly from those with least of the class to those with most."""
    pool = sorted([cell for cell in cells if cell.chip.clean] or cells, key=lambda cell: cell.share)
    count = max(min(round(share * len(cells)), round(max(share, 0.3) * len(pool))), 1)
    start = np.random.default_rng(seed).uniform(0.25, 0.75)
    held = [pool[int((i + start) * len(pool) / count)] for i in range(count)]
    marked = [cell for cell in pool if cell.share]
    return held if any(cell.share for cell in held) or len(marked) < 2 else [*held, marked[0]]


def _rasters(scene: Scene) -> set[tuple[Path, str]]:
    return {(source.path.resolve(), source.label) for source in scene.sources if source.path}


def apart_from(cells: Sequence[Cell], held: Sequence[Cell]) -> list[Cell]:
    """The cells that share no ground with a held-out one. Chips often overlap, and tables repeat them."""
    tree = shapely.STRtree([cell.footprint for cell in held])

    def overlaps(cell: Cell) -> bool:
        scene = cell.chip.scene
        others = (held[i].chip.scene for i in tree.query(cell.footprint, "intersects"))
        return any(scene.grid.crs or other is scene or _rasters(other) & _rasters(scene) for other in others)

    kept = [cell for cell in cells if not overlaps(cell)]
    if not kept or (any(cell.share for cell in cells) and not any(cell.share for cell in kept)):
        raise InputError("No labelled ground is left for training apart from the validation ground. Add more labels.")
    return kept
