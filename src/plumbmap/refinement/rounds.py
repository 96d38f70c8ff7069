"""The loop of rounds that every method shares: teach the networks, look, move the labels."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from plumbmap.files import write_whole
from plumbmap.inference.blocks import side_by_side
from plumbmap.models.model import Description, Model
from plumbmap.networks.network import Network, choose_device
from plumbmap.networks.sampling import Predictor
from plumbmap.progress import bar, log
from plumbmap.refinement import skill
from plumbmap.refinement.estimate import Estimate, Method
from plumbmap.refinement.methods.field_method import Field
from plumbmap.refinement.methods.papers.patch import PatchDL
from plumbmap.refinement.methods.papers.ruadl import RuaDL
from plumbmap.refinement.methods.papers.self_training import SelfDL
from plumbmap.refinement.methods.papers.wssdl import WssDL
from plumbmap.refinement.survey import Block, Look, Survey
from plumbmap.refinement.targets import Lessons
from plumbmap.training.crops import Crops, Patch
from plumbmap.training.fit import calibrated
from plumbmap.training.schedule import paper_schedule
from plumbmap.training.trainer import Trainer, cosine

METHODS: dict[str, type[Method]] = {
    "field": Field, "ruadl": RuaDL, "wssdl": WssDL, "patch": PatchDL, "self": SelfDL, "none": Method,
}  # fmt: skip
SETTLED_PX = 0.04
TRIES = 3
"""Rounds in which the networks may show that they learnt something."""
CROP_PX, BATCH = 64, 12


def default_steps(length_px: float) -> int:
    return int(np.clip(length_px / 12, 120, 180))


@dataclass
class Rounds:
    """Runs a method. ``given`` is a model to look with in place of training.

    The networks are saved in ``checkpoints`` after each round. A resumed run replays the rounds with those, which
    restores any method's state without its having to store any.
    """

    method: Method
    survey: Survey
    description: Description
    checkpoints: Path
    given: Model | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    skill: skill.Skill | None = None
    trainers: list[Trainer] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings, self.classes = self.method.settings, len(self.description.classes)
        self.device = choose_device(self.settings.device)
        self.estimate = self.method.start()
        self.learnt = not self.method.cross_fitted
        self.look: Look | None = None

    def run(self, watch: Callable[[Estimate], None]) -> Estimate:
        """``watch`` is called after each round."""
        method = self.method
        total = self.settings.rounds if method.iterates else 1
        with bar("Rounds", total) as advance:
            while len(self.history) < total and not self._over():
                self._round(len(self.history), total)
                watch(self.estimate)
                advance()
        started = time.perf_counter()
        estimate = method.finish(self.estimate) if self.learnt else self.estimate
        self.history[-1]["seconds"]["posterior"] += time.perf_counter() - started
        return estimate

    def _over(self) -> bool:
        if not self.learnt:
            return len(self.history) >= (1 if self.given else TRIES)
        moves = [entry["movement_px"] for entry in self.history if entry["looked"]]
        if not self.method.moves:
            return len(moves) >= 3
        # Labels that are all locked do not move at all, and their model gets the full training.
        return len(moves) >= (5 if self.method.cross_fitted and not self.given else 2) and 0 < moves[-1] < SETTLED_PX

    def _round(self, number: int, total: int) -> None:
        method, started = self.method, time.perf_counter()
        lessons = self._lessons(self.estimate, method.layout.roles.half_width)
        patches = self._patches(lessons) if not self.given or not self.learnt else {}
        labelled = time.perf_counter()
        loss = math.nan if self.given else self._teach(lessons, patches, number, total)
        taught = time.perf_counter()
        networks = [self.given.network.to(self.device)] if self.given else [t.averaged for t in self.trainers]
        predictors = [Predictor(network, self.classes) for network in networks]
        if not self.learnt and predictors:
            self.skill = skill.measure(Look(self.survey, predictors), patches)
            self.learnt = self.skill.shown or (self.given is not None and self.skill.squares < 8)
        trim = max(int(method.layout.max_shift) - 12, 0) // 8 * 8 if method.cross_fitted else 0
        self.look = Look(self.survey, predictors, trim, turns=(4 if number >= 4 else 2) if method.cross_fitted else 1)
        before = self.estimate
        if self.learnt:
            self.estimate = method.update(before, self.look)
        visible = method.layout.visible
        self.history.append({
            "round": number + 1,
            "looked": self.learnt,
            "loss": loss,
            "movement_px": self.estimate.movement_from(before),
            "sigma_px": float(self.estimate.sigma[visible].mean()),
            "support": float(self.estimate.support[visible].mean()),
            "seconds": {
                "soft_labels": labelled - started,
                "training": taught - labelled,
                "evidence": time.perf_counter() - taught - method.posterior_seconds,
                "posterior": method.posterior_seconds,
            },
        })  # fmt: skip
        log.info("Round %(round)d: lines moved %(movement_px).2f px, sigma %(sigma_px).2f px", self.history[-1])

    def _lessons(self, estimate: Estimate, half_width: np.ndarray) -> Lessons:
        return Lessons(estimate, self.survey, self.classes, self.description.traces, half_width)

    def _patches(self, lessons: Lessons) -> dict[Block, Patch]:
        blocks = self.survey.taught
        with side_by_side(4) as pool:
            return dict(zip(blocks, pool.map(lambda b: self.method.revised(lessons.patch(b), self.look), blocks)))

    def _crops(self, lessons: Lessons, patches: dict[Block, Patch], blocks: Sequence[Block]) -> Crops:
        pieces = [patches[block] for block in blocks]
        size, count = (224, 8) if self.settings.schedule == "paper" else (CROP_PX, BATCH)
        jitter = int(max(16, 0.6 * self.method.layout.max_shift))
        return Crops(pieces.__getitem__, lessons.anchors(blocks), self.description.inputs, size, count, jitter)

    def shares(self) -> list[list[Block]]:
        """The blocks that each network learns from."""
        blocks = self.survey.taught
        if self.method.cross_fitted:
            return [[block for block in blocks if block.fold == fold] for fold in (0, 1)]
        return [[block for block in blocks if not block.held] or blocks]

    def new_trainers(self, number: int) -> list[Trainer]:
        trainers = []
        for fold, blocks in enumerate(self.shares()):
            seed = int(np.random.SeedSequence([self.settings.seed, fold, number]).generate_state(1)[0])
            pixels = max(sum(math.prod(block.cell.shape) for block in blocks), 1)
            network, steps = Network.seeded(self.description.network, seed), self.settings.steps or 1
            trainers.append(Trainer(
                network, seed=seed, data_size=pixels, prior_std=self.settings.prior_std, device=self.device,
                averaging_length=max(steps // 4, 1),
            ))  # fmt: skip
        return trainers

    def _teach(self, lessons: Lessons, patches: dict[Block, Patch], number: int, total: int) -> float:
        method, steps = self.method, self.settings.steps or 1
        if method.fresh or not self.trainers:
            self.trainers = self.new_trainers(number)
        loss = method.loss(self.classes, number)
        held = [patches[block] for block in patches if block.held] or list(patches.values())

        def teach(trainer: Trainer, blocks: list[Block]) -> float:
            if not blocks:
                return math.nan
            crops = self._crops(lessons, patches, blocks)
            if self.settings.schedule == "paper":
                return paper_schedule(trainer, crops, loss, held)
            done = np.arange(steps) / steps
            return trainer.run(
                crops, loss, map(cosine, 0.75 * (number + done) / total if method.cross_fitted else done)
            )

        def teach_or_restore(fold: int) -> float:
            trainer, path = self.trainers[fold], self.checkpoints / f"round-{number}-{fold}.safetensors"
            if path.exists():
                trainer.restore(state := safetensors.torch.load(path.read_bytes()))
                return state["loss"].item()
            mean_loss = torch.tensor(teach(trainer, self.shares()[fold]))
            write_whole(path, safetensors.torch.save(trainer.state() | {"loss": mean_loss}))
            return mean_loss.item()

        with side_by_side(len(self.trainers)) as pool:
            return float(np.mean(list(pool.map(teach_or_restore, range(len(self.trainers))))))

    def model(self, estimate: Estimate, half_width: np.ndarray) -> tuple[Model, dict[str, object]]:
        """One network for `predict`, calibrated on the held-out blocks against the final labels."""
        lessons = self._lessons(estimate, half_width)
        patches, trainer = self._patches(lessons), self.trainers[0]
        crops = self._crops(lessons, patches, [block for block in patches if not block.held] or list(patches))
        if self.method.cross_fitted and self.learnt:  # the first network has not seen the held-out blocks
            steps = self.settings.steps or 1
            trainer.run(crops, self.method.loss(self.classes, 0), (cosine(0.5 + i / steps / 2) for i in range(steps)))

        def held() -> Iterator[Patch]:
            return (patch for block, patch in patches.items() if block.held)

        return calibrated(trainer.averaged, self.description, held, crops)
