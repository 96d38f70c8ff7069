"""The ground around the labels, in blocks and folds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from plumbmap.alignment.layout import Layout
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.inference.blocks import side_by_side
from plumbmap.models.channels import Inputs
from plumbmap.models.reading import channels
from plumbmap.scenes.scene import Scene
from plumbmap.settings import ClusterSettings
from plumbmap.training.cache import Cache
from plumbmap.training.crops import Patch

CONTEXT_PX = 8
"""Ground around what is taught, so that the network is not asked about a window's very rim."""
CELLS_WANTED = 40
CELL_PX = (32, 192)
"""Limits on the side of a square of the chequerboard."""
LARGE_CELL_PX = 512
WORTH_SPLITTING = 0.6
"""A large block is split if the parts have no more than this share of its pixels."""
NO_FOLD = -1
"""Of ground that no network was taught."""
LOOK_CONTEXT_PX = 32
"""Ground beyond the largest shift that a trained network is shown."""
HELD_EVERY = 3
"""Of the second fold's blocks, one in this many is held out."""
IMAGE_BYTES = 400 * 2**20
MOST_TAUGHT = 400
"""Training sees a sample of this many blocks, so that its memory and time do not grow with the labels."""
MOST_SAMPLES_ACROSS = 10
SAMPLE_PX = 64


@dataclass(frozen=True, eq=False)
class Block:
    cell: Window
    window: Window
    """The block's stations, with all the ground that they may move to or that is taught around them."""
    stations: np.ndarray
    fold: int
    held: bool
    """Never seen by the model that is saved, so that it can be calibrated here."""

    @property
    def split(self) -> int:
        """0 and 1 for the folds, 2 for held-out ground."""
        return self.fold + self.held


def chequerboard(layout: Layout, complete: Area, seed: int) -> list[Block]:
    """Two folds, over the cells that hold stations and a sample of the completely labelled rest."""
    index = np.flatnonzero(layout.visible)
    places = layout.station_places.xy[index]
    xy = layout.stations.positions(layout.paths.xy)
    size = int(np.clip(layout.stations.stretch[index].sum() / CELLS_WANTED, *CELL_PX))

    def imbalance(corner: np.ndarray) -> float:
        fold = ((places - corner) // size).sum(1) % 2
        return abs(fold.mean() - 0.5) // 0.05

    origin = min((np.array(corner) * size // 2 for corner in np.ndindex(2, 2)), key=imbalance)
    found = _by_cell(index, places - origin, size)
    for col, row in ((complete.scatter(len(found), seed) - origin) // size).astype(int).tolist():
        found.setdefault((col, row), index[:0])
    margin = int(teaching_reach(layout)) + CONTEXT_PX
    blocks = []
    in_second_fold = 0
    for (col, row), own in sorted(found.items()):
        cell = Window(int(row * size + origin[1]), int(col * size + origin[0]), size, size)
        points = xy[own] if len(own) else np.array([[cell.col, cell.row], [cell.col + size, cell.row + size]])
        window = Window.around(points).grown(margin).snapped(8)
        fold = (row + col) % 2
        in_second_fold += fold
        held = fold == 1 and in_second_fold % HELD_EVERY == 1
        blocks.append(Block(cell, window, own[np.lexsort(xy[own].round(3).T)], fold, held))
    return blocks


def large_blocks(layout: Layout, folds: np.ndarray | None = None, context_px: int = LOOK_CONTEXT_PX) -> list[Block]:
    """For networks that learn nothing more: few blocks, so that little ground is read twice.

    ``folds`` has, for each station, the fold that it was taught in, or NO_FOLD.
    """
    folds = np.full(len(layout.stations), NO_FOLD) if folds is None else folds
    places = layout.station_places.xy - layout.station_places.xy[layout.visible].min(0)
    xy = layout.stations.positions(layout.paths.xy)
    margin = int(layout.max_shift) + context_px
    seen = Window.around(np.reshape(layout.ground.bounds, (2, 2))).grown(CONTEXT_PX)

    def covering(index: np.ndarray, size: int) -> list[Block]:
        """A block for each cell; or smaller ones, where its stations are so sparse that those save much."""
        blocks = []
        for own in _by_cell(index, places[index], size).values():
            window = Window.around(xy[own]).grown(margin).overlap(seen).snapped(16)
            whole = [Block(window, window, own, int(folds[own[0]]), False)]
            quarters = covering(own, size // 2) if size > 2 * margin else whole
            blocks += quarters if pixels_of(quarters) < WORTH_SPLITTING * pixels_of(whole) else whole
        return blocks

    by_fold = (np.flatnonzero(layout.visible & (folds == fold)) for fold in np.unique(folds[layout.visible]))
    return [block for index in by_fold for block in covering(index, LARGE_CELL_PX)]


def pixels_of(blocks: Iterable[Block]) -> int:
    """How many their windows have."""
    return sum(math.prod(block.window.shape) for block in blocks)


def _by_cell(index: np.ndarray, places: np.ndarray, size: int) -> dict[tuple[int, int], np.ndarray]:
    """The stations of ``index`` in each (column, row) cell."""
    cells, owner = np.unique((places // size).view(complex)[:, 0], return_inverse=True)
    members = np.split(index[np.argsort(owner, kind="stable")], np.cumsum(np.bincount(owner))[:-1])
    return {(int(cell.real), int(cell.imag)): own for cell, own in zip(cells, members)}


def teaching_reach(layout: Layout) -> float:
    """Twice the largest shift: the network must also see ground on which the feature cannot be."""
    return max(2 * layout.max_shift, 24.0)


@dataclass(frozen=True, eq=False)
class Reader:
    scene: Scene
    inputs: Inputs

    def __call__(self, window: Window) -> np.ndarray:
        return converted(channels(self.scene, self.inputs, window), torch.float16)


def converted(values: np.ndarray, dtype: torch.dtype) -> np.ndarray:
    """To or from half precision, which takes NumPy ten times as long."""
    return torch.from_numpy(values).to(dtype).numpy()


class Corridor:
    """The blocks, and the image in them as one model reads it."""

    def __init__(
        self, reader: Reader, blocks: list[Block], complete: Area, withheld: Area, cluster: ClusterSettings
    ) -> None:
        self.reader = reader
        self.blocks = blocks
        self.complete = complete
        self.withheld = withheld
        self.cluster = cluster
        self.image = Cache(reader, IMAGE_BYTES)
        chosen = np.random.default_rng(0).permutation(len(blocks))[:MOST_TAUGHT]
        self.taught = [blocks[i] for i in sorted(chosen)]

    def samples(self) -> list[Patch]:
        """Unlabelled squares of the image, spread evenly over the box around the blocks."""
        corners = np.array([block.window.box.bounds for block in self.blocks]).reshape(-1, 2)
        box = Window.around(corners)
        rows = _sample_starts(box.row, box.height)
        cols = _sample_starts(box.col, box.width)
        windows = [Window(row, col, SAMPLE_PX, SAMPLE_PX) for row in rows for col in cols]
        with side_by_side(len(windows)) as pool:
            return list(pool.map(self._sample, windows))

    def _sample(self, window: Window) -> Patch:
        image = self.reader(window.grown(CONTEXT_PX))
        counted = np.pad(np.ones(window.shape, bool), CONTEXT_PX) & (image[self.reader.inputs.valid_channel] > 0)
        return Patch(image, np.zeros((1, *counted.shape), np.float16), counted)

    def forget_image(self) -> None:
        """Free its memory. It is read again if it is needed."""
        self.image = Cache(self.reader, IMAGE_BYTES)


def _sample_starts(start: int, length: int) -> list[int]:
    count = min(math.ceil(length / SAMPLE_PX), MOST_SAMPLES_ACROSS)
    return [start + int((i + 0.5) * length / count) - SAMPLE_PX // 2 for i in range(count)]
