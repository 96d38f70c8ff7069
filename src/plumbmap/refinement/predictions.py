"""What the networks say about the blocks of a corridor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from plumbmap.grid import Window
from plumbmap.inference.blocks import cores, run_blocks, side_by_side
from plumbmap.networks.network import class_log_probabilities, mixed_precision
from plumbmap.networks.sampling import Predictor
from plumbmap.refinement.corridor import NO_FOLD, Block, Corridor, Reader, converted, pixels_of
from plumbmap.settings import ClusterSettings

type Turn = tuple[tuple[int, ...], bool]
"""Axes to flip, and whether to transpose."""

KEPT_PIXELS = 30_000_000
TURNS: list[Turn] = [((), False), ((2, 3), False), ((2,), True), ((3,), True)]
"""None, a half turn, and the two quarter turns."""


class Logits(NamedTuple):
    """The log odds of each class, and of its centre line or outline, over a window. NaN where there is no data."""

    window: Window
    area: np.ndarray
    trace: np.ndarray | None

    def stored_as(self, dtype: torch.dtype) -> Logits:
        trace = None if self.trace is None else converted(self.trace, dtype)
        return Logits(self.window, converted(self.area, dtype), trace)

    def local(self, xy: np.ndarray) -> np.ndarray:
        return xy - (self.window.col, self.window.row)


class Request(NamedTuple):
    block: int
    fold: int
    window: Window
    source: Window


@dataclass(frozen=True, eq=False)
class BlockPredictor:
    """The pure block function of evidence gathering."""

    read: Callable[[Window], np.ndarray]
    predictors: Sequence[Predictor]
    valid_channel: int
    turns: int

    def __call__(self, request: Request) -> Logits:
        image = request.window.cut(self.read(request.source), request.source)
        other = self.predictors[(1 - request.fold) % len(self.predictors)]
        judges = self.predictors if request.fold == NO_FOLD else [other]
        logits = _mean([self.outputs(predictor, image) for predictor in judges])
        classes = other.classes
        if classes > 1:
            log_p = class_log_probabilities(torch.from_numpy(logits[:classes]))[1:].numpy()
            logits[:classes] = log_p - np.log1p(-np.minimum(np.exp(log_p), 1 - 1e-6))
        if not (valid := image[self.valid_channel] > 0).all():
            logits[:, ~ndimage.minimum_filter(valid, 3)] = np.nan
        return Logits(request.window, logits[:classes], logits[classes:] if len(logits) > classes else None)

    def outputs(self, predictor: Predictor, image: np.ndarray) -> np.ndarray:
        """Averaging a view with its half turn cancels any lean that the network has to one side."""
        x = torch.from_numpy(image)[None].to(predictor.device, torch.float32, memory_format=torch.channels_last)
        views = _on_one_thread_each(partial(_view, predictor, x), TURNS[: self.turns])
        return _mean(views)[0]


def _mean(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.mean(arrays, axis=0) if len(arrays) > 1 else arrays[0]


@torch.inference_mode()
def _view(predictor: Predictor, x: Tensor, turn: Turn) -> np.ndarray:
    """The outputs for the turned image, turned back."""
    flip, transpose = turn
    with mixed_precision(predictor.device, predictor.mixed):
        turned = predictor.mean(x.flip(flip).mT if transpose else x.flip(flip)).float()
    return (turned.mT if transpose else turned).flip(flip).cpu().numpy()


def _on_one_thread_each(view: Callable[[Turn], np.ndarray], turns: Sequence[Turn]) -> list[np.ndarray]:
    """Torch rounds a convolution differently on several threads, and the result must not depend on the workers.

    So the caller's cores are shared among the views, and not within one.
    """
    if cores() == 1:
        return list(map(view, turns))
    with side_by_side(cores()) as pool:
        return list(pool.map(view, turns))


@dataclass(frozen=True, eq=False)
class Predictions:
    """The networks of one round, pointed at some blocks."""

    reader: Reader
    blocks: Sequence[Block]
    cluster: ClusterSettings | None
    """None for the calling thread, which has the image open already."""
    predictors: Sequence[Predictor]
    trim: int = 0
    """Pixels at the edge of each block's window that need not be looked at; if negative, pixels to add."""
    turns: int = 1
    kept: dict[Block, Logits] | None = None
    """Where the same predictions are read again, they are kept here in half precision, up to KEPT_PIXELS."""
    image: Callable[[Window], np.ndarray] | None = None
    """Stands for the reader in this process, where the image is cached."""

    @classmethod
    def over(cls, corridor: Corridor, predictors: Sequence[Predictor], trim: int = 0, turns: int = 1) -> Predictions:
        """Of the blocks that are being taught."""
        return cls(corridor.reader, corridor.blocks, corridor.cluster, predictors, trim, turns, image=corridor.image)

    def block_predictor(self, remote: bool = False) -> BlockPredictor:
        read = self.reader if remote or self.image is None else self.image
        return BlockPredictor(read, self.predictors, self.reader.inputs.valid_channel, self.turns)

    def forget(self) -> None:
        """Free what is kept."""
        if self.kept:
            self.kept.clear()

    def each(self, take: Callable[[Block, Logits], Any], blocks: Sequence[Block] | None = None) -> None:
        """Call ``take`` for every block that has stations, perhaps on several threads at once."""
        blocks = [block for block in (self.blocks if blocks is None else blocks) if len(block.stations)]
        kept = {} if self.kept is None else self.kept
        for block in blocks:
            if block in kept:
                take(block, kept[block].stored_as(torch.float32))
        blocks = [block for block in blocks if block not in kept]
        requests = [
            Request(i, block.fold, block.window.grown(-self.trim), block.window.grown(max(-self.trim, 0)))
            for i, block in enumerate(blocks)
        ]
        room = KEPT_PIXELS - pixels_of(kept)
        fits = np.cumsum([math.prod(block.window.shape) for block in blocks]) < room

        def receive(request: Request, logits: Logits) -> None:
            if self.kept is not None and fits[request.block]:
                self.kept[blocks[request.block]] = logits.stored_as(torch.float16)
            take(blocks[request.block], logits)

        if self.cluster:
            run_blocks(self.block_predictor(bool(self.cluster.scheduler)), requests, receive, self.cluster)
            return
        for request in requests:
            receive(request, self.block_predictor()(request))
