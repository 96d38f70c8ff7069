"""What every method is given, and what it must answer."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.regions import Sample
from plumbmap.models.model import Model
from plumbmap.progress import log
from plumbmap.refinement.learner import Learner
from plumbmap.refinement.predictions import Predictions
from plumbmap.refinement.recognition import FirstLook
from plumbmap.refinement.skill import Skill

SETTLED_PX = 0.04
"""Rounds stop once the lines move less than this on average."""
STAGES = ("soft_labels", "training", "evidence", "posterior")
KNOWLEDGE = {
    None: "the labels alone",
    "given": "the given model",
    "road": "the packaged road model",
    "road_terrain": "the packaged model of roads on a DEM",
    "building": "the packaged building model",
    "field": "the packaged field model",
}
Watcher = Callable[[Estimate], None]


def unwatched(estimate: Estimate) -> None:
    """The `Watcher` for which a method need prepare nothing."""


@dataclass
class Round:
    """The record of one round."""

    looked: bool = True
    loss: float = math.nan
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started


@dataclass(frozen=True, eq=False)
class Given:
    """A model to look with: the user's, which stays as it is, or a packaged one, which may be adapted."""

    model: Model
    name: str
    """That of the packaged model, or "given"."""
    predictions: Predictions
    look: FirstLook
    adapt: bool = False


class Method(ABC):
    """One way to refine a layout."""

    traces: ClassVar[bool]
    """Whether the networks also learn centre lines and outlines."""
    default_loss: ClassVar[str]

    def __init__(
        self, layout: Layout, learner: Learner, pixel_size: float, given: Given | None, sample: Sample | None = None
    ) -> None:
        self.layout = layout
        self.sample = sample
        self.learner = learner
        self.settings = learner.settings
        self.pixel_size = pixel_size
        self.given = given
        self.history: list[dict[str, Any]] = []
        self.learnt = True
        self.correction = "none"
        self.knowledge = KNOWLEDGE[given.name if given else None]
        self.skill: Skill | None = None

    @staticmethod
    @abstractmethod
    def default_spacing(max_shift: float) -> float:
        """The distance between stations, in pixels."""

    @staticmethod
    @abstractmethod
    def shape(wanted: str) -> str:
        """What the method makes of ``--shape``."""

    @abstractmethod
    def run(self, watch: Watcher) -> Estimate:
        """Where the labels belong. ``watch`` is called after each round."""

    @abstractmethod
    def model(self, estimate: Estimate, half_width: np.ndarray) -> tuple[Model, dict[str, object]]:
        """After `run`: the model to save, and its scores on held-out ground."""

    def record(self, done: Round, before: Estimate, after: Estimate) -> None:
        visible = before.layout.visible
        self.history.append({
            "round": len(self.history) + 1,
            "looked": done.looked,
            "loss": done.loss,
            "movement_px": after.movement_from(before),
            "sigma_px": float(after.sigma[visible].mean()),
            "support": float(after.support[visible].mean()),
            "seconds": done.seconds,
        })  # fmt: skip
        log.info("Round %(round)d: lines moved %(movement_px).2f px, sigma %(sigma_px).2f px", self.history[-1])

    def settled(self, fewest_rounds: int) -> bool:
        """Labels that are all locked do not move at all, and their model gets the full training."""
        moves = [entry["movement_px"] for entry in self.history if entry["looked"]]
        return len(moves) >= fewest_rounds and 0 < moves[-1] < SETTLED_PX
