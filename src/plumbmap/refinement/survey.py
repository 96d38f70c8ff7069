"""The ground around the labels, in blocks: what is read, what is taught, and what the networks see there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage

from plumbmap.alignment.layout import Layout
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.inference.blocks import run_blocks
from plumbmap.models.channels import Inputs
from plumbmap.models.reading import channels
from plumbmap.networks.network import class_log_probabilities
from plumbmap.networks.sampling import Predictor
from plumbmap.scenes.scene import Scene
from plumbmap.settings import ClusterSettings
from plumbmap.training.cache import Cache

CONTEXT_PX = 16
IMAGE_BYTES = 400 * 2**20
MOST_TAUGHT = 400


@dataclass(frozen=True, eq=False)
class Block:
    cell: Window
    window: Window
    """The block's stations, with all the ground that they may move to or that is taught around them."""
    stations: np.ndarray
    fold: int
    held: bool
    """Never seen by the model that is saved, so that it can be calibrated here."""


def lay_out(layout: Layout, complete: Area, seed: int) -> list[Block]:
    """A chequerboard of two folds, over the cells that hold stations and a sample of the completely labelled rest."""
    index = np.flatnonzero(layout.visible)
    places, xy = layout.station_places.xy[index], layout.stations.positions(layout.paths.xy)
    size = int(np.clip(layout.stations.stretch[index].sum() / 40, 32, 192))
    origin = min(
        (np.array(corner) * size // 2 for corner in np.ndindex(2, 2)),
        key=lambda corner: abs((((places - corner) // size).sum(1) % 2).mean() - 0.5) // 0.05,
    )
    cells, owner = np.unique(((places - origin) // size).astype(int), axis=0, return_inverse=True)
    members = np.split(index[np.argsort(owner, kind="stable")], np.cumsum(np.bincount(owner))[:-1])
    found = {(col, row): own for (col, row), own in zip(cells.tolist(), members)}
    for col, row in ((complete.scatter(len(found), seed) - origin) // size).astype(int).tolist():
        found.setdefault((col, row), index[:0])
    blocks, margin, odd = [], int(teaching_reach(layout)) + CONTEXT_PX // 2, 0
    for (col, row), own in sorted(found.items()):
        cell = Window(int(row * size + origin[1]), int(col * size + origin[0]), size, size)
        points = xy[own] if len(own) else np.array([[cell.col, cell.row], [cell.col + size, cell.row + size]])
        fold = (row + col) % 2
        odd += fold
        own = own[np.lexsort(xy[own].round(3).T)]
        blocks.append(
            Block(cell, Window.around(points).grown(margin).snapped(8), own, fold, fold == 1 and odd % 3 == 1)
        )
    return blocks


def teaching_reach(layout: Layout) -> float:
    """Twice the largest shift: the network must also see ground on which the feature cannot be."""
    return max(2 * layout.max_shift, 24.0)


@dataclass(frozen=True, eq=False)
class Reader:
    scene: Scene
    inputs: Inputs

    def __call__(self, window: Window) -> np.ndarray:
        return channels(self.scene, self.inputs, window).astype(np.float16)


class Survey:
    def __init__(
        self, reader: Reader, blocks: list[Block], complete: Area, withheld: Area, cluster: ClusterSettings
    ) -> None:
        self.reader, self.blocks, self.cluster = reader, blocks, cluster
        self.complete, self.withheld = complete, withheld
        self.image = Cache(reader, IMAGE_BYTES)
        # Training sees a bounded sample, so that its memory and time do not grow with the labels.
        chosen = np.random.default_rng(0).permutation(len(blocks))[:MOST_TAUGHT]
        self.taught = [blocks[i] for i in sorted(chosen)]


class View(NamedTuple):
    """The log odds of each class, and of its centre line or outline, over a window. NaN where there is no data."""

    window: Window
    area: np.ndarray
    trace: np.ndarray | None

    def local(self, xy: np.ndarray) -> np.ndarray:
        return xy - (self.window.col, self.window.row)


class Request(NamedTuple):
    block: int
    fold: int
    window: Window
    source: Window


@dataclass(frozen=True, eq=False)
class Judge:
    """The pure block function of evidence gathering."""

    read: Callable[[Window], np.ndarray]
    predictors: Sequence[Predictor]
    valid_channel: int
    turns: int

    def __call__(self, request: Request) -> View:
        image = request.window.cut(self.read(request.source), request.source)
        predictor = self.predictors[(1 - request.fold) % len(self.predictors)]
        logits, classes = self.outputs(predictor, image), predictor.classes
        if classes > 1:
            log_p = class_log_probabilities(torch.from_numpy(logits[:classes]))[1:].numpy()
            logits[:classes] = log_p - np.log1p(-np.minimum(np.exp(log_p), 1 - 1e-6))
        if not (valid := image[self.valid_channel] > 0).all():
            logits[:, ~ndimage.minimum_filter(valid, 3)] = np.nan
        return View(request.window, logits[:classes], logits[classes:] if len(logits) > classes else None)

    @torch.inference_mode()
    def outputs(self, predictor: Predictor, image: np.ndarray) -> np.ndarray:
        """Averaging a view with its half turn cancels any lean that the network has to one side."""
        x = torch.from_numpy(image).float()[None].to(predictor.device)
        total = torch.zeros(())
        for flip, transpose in [((), False), ((2, 3), False), ((2,), True), ((3,), True)][: self.turns]:
            turned = predictor.mean(x.flip(flip).mT if transpose else x.flip(flip))
            total = total + (turned.mT if transpose else turned).flip(flip).cpu()
        return (total[0] / self.turns).numpy()


@dataclass(frozen=True, eq=False)
class Look:
    """The networks of one round, pointed at the survey."""

    survey: Survey
    predictors: Sequence[Predictor]
    trim: int = 0
    """Pixels at the edge of each block's window that need not be looked at; if negative, pixels to add."""
    turns: int = 1

    def judge(self, remote: bool = False) -> Judge:
        survey = self.survey
        read = survey.reader if remote else survey.image
        return Judge(read, self.predictors, survey.reader.inputs.valid_channel, self.turns)

    def each(self, take: Callable[[Block, View], Any], blocks: Sequence[Block] | None = None) -> None:
        """Call ``take`` for every block that has stations, perhaps on several threads at once."""
        blocks = [block for block in (self.survey.blocks if blocks is None else blocks) if len(block.stations)]
        requests = [
            Request(i, b.fold, b.window.grown(-self.trim), b.window.grown(max(-self.trim, 0)))
            for i, b in enumerate(blocks)
        ]
        cluster = self.survey.cluster
        run_blocks(self.judge(bool(cluster.scheduler)), requests, lambda r, view: take(blocks[r.block], view), cluster)
