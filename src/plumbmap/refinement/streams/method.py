"""The method for streams: a smooth field says where to expect them, and water finds the thalweg from there."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.finishing import finished, fitted
from plumbmap.alignment.layout import MAX_WHOLE_STATIONS, require_few_enough
from plumbmap.alignment.solving import on_threads
from plumbmap.alignment.untangle import untangled
from plumbmap.inference.blocks import cores
from plumbmap.models.model import Model
from plumbmap.refinement.learner import Learner
from plumbmap.refinement.methods.field_method import FieldMethod
from plumbmap.refinement.methods.method import Method, Round, Watcher
from plumbmap.refinement.plan import Plan
from plumbmap.refinement.recognition import SIGNIFICANT
from plumbmap.refinement.streams.reaches import finer
from plumbmap.refinement.streams.relief import Relief
from plumbmap.refinement.streams.settling import CELL_SIGMA_PX, settled
from plumbmap.refinement.streams.thalwegs import Thalwegs
from plumbmap.refinement.streams.valleys import TerrainLook
from plumbmap.settings import RefineSettings
from plumbmap.training.trainer import cosine

FLOW = "the flow of water on the DEM"
RECOGNISED = 0.45
"""The `TerrainLook.share` from which labels are taken for streams. Ridges, roads and other places have under 0.35."""
POSSIBLE = 0.3
"""The same where the user says that they are streams."""
LASTING = 0.1
"""The least `TerrainLook.lasting`."""
UNMISTAKABLE = 0.7
CLOSE = 0.25
"""Labels that are too few to agree on anything need that share, within this part of the largest shift."""
SPREADS = 2.0
LEAST_SCALE_PX = 0.5
"""A path strays freely by that many times the thalwegs' usual distance from the field, and at least by this."""
SHORT_STEPS = 60
"""For the model that is saved, where the result did not need one."""
SHORT_BLOCKS = 16


@dataclass(frozen=True, eq=False)
class StreamPlan(Plan):
    """For lines on a scene that has a DEM."""

    @classmethod
    def of(cls, plan: Plan) -> StreamPlan:
        """From the plan that any labels would have."""
        remedy = "Refine a part at a time; or, unless they are streams, say what they are with --feature."
        require_few_enough(len(plan.layout.stations), MAX_WHOLE_STATIONS, remedy)
        return cls(plan.scene, plan.original, plan.frame, plan.layout, plan.classes, plan.asked, plan.datum, plan.model)

    @property
    def feature(self) -> str:
        return "stream"

    @property
    def learns(self) -> bool:
        """Whether a network has a say: there is imagery, or a model was given."""
        return self.model is not None or any(band.kind != "elevation" for band in self.scene.bands)

    @cached_property
    def settings(self) -> RefineSettings:
        settings = super().settings
        return settings if self.learns else settings.model_copy(update={"steps": self.asked.steps or SHORT_STEPS})

    @cached_property
    def look(self) -> TerrainLook:
        """What the DEM says."""
        terrain = self.scene.terrain()
        assert terrain
        return TerrainLook(self.layout, Relief(terrain))

    @cached_property
    def recognised(self) -> bool:
        """Whether the labels follow thalwegs, better than chance would have it."""
        look = self.look
        told = self.asked.feature == "stream"
        with on_threads(cores()):
            if look.lasting < LASTING:
                return False
            if look.first.significance > SIGNIFICANT:
                return look.share > (POSSIBLE if told else RECOGNISED)
            if told:
                return look.share > RECOGNISED
            return look.share > UNMISTAKABLE and look.distance < CLOSE * self.layout.max_shift

    def method(self, checkpoints: Path) -> Method:
        return StreamMethod(self, super().method(checkpoints).learner)


class StreamMethod(FieldMethod):
    """The field comes from networks where there is imagery that they can learn from, and otherwise from the DEM."""

    def __init__(self, plan: StreamPlan, learner: Learner) -> None:
        super().__init__(plan.layout, learner, plan.pixel_size, plan.given, plan.sample)
        self.plan = plan

    def run(self, watch: Watcher) -> Estimate:
        plan = self.plan
        estimate = super().run(watch) if plan.learns else plan.look.first.initial.estimate
        from_image = plan.learns and self.learnt
        shift_only = self.settings.shape == "shift"
        if from_image and (shift_only or not plan.recognised):
            return estimate
        self.learnt = plan.recognised
        self.knowledge = f"{self.knowledge} and {FLOW}" if from_image else FLOW
        if not from_image:
            self.trainers = ()
        this = Round(looked=self.learnt)
        result = estimate
        if self.learnt:
            with this.timed("posterior"), on_threads(cores()):
                result = self._shifted() if shift_only else self._routed(estimate if from_image else None)
        self.record(this, estimate, result)
        watch(result)
        return result

    def _shifted(self) -> Estimate:
        done = finished(fitted(*self.plan.look.fit, [], bias_px=CELL_SIGMA_PX)[0], shift_only=True)
        self.correction = done.correction
        return done.estimate

    def _routed(self, from_image: Estimate | None) -> Estimate:
        look = self.plan.look
        expected = from_image or look.fit[0].estimate
        expected = replace(expected, shift=untangled(self.layout, expected.shift))
        thalwegs = Thalwegs.near(finer(expected), look.relief, max(SPREADS * look.thalwegs.spread, LEAST_SCALE_PX))
        result = settled(thalwegs, from_image=from_image is not None)
        self.correction = "detail" if result.shift.any() else "none"
        return result

    def model(self, estimate: Estimate, half_width: np.ndarray) -> tuple[Model, dict[str, object]]:
        if self.given or self.trainers:
            return super().model(estimate, half_width)
        learner = self.learner
        corridor = learner.corridor
        chosen = np.random.default_rng(self.settings.seed).permutation(len(corridor.taught))[:SHORT_BLOCKS]
        held = [block for block in corridor.taught if block.held][: SHORT_BLOCKS // 4]
        corridor.taught = [corridor.taught[i] for i in sorted(chosen) if not corridor.taught[i].held] + held
        data = learner.training_set(self._studied(estimate), half_width)
        trainer = learner.trainer(learner.unheld, 0, 0)
        rates = [cosine(done) for done in np.linspace(0, 1, learner.steps, endpoint=False)]
        learner.teach([trainer], [learner.unheld], data, self.loss, rates, self.settings.rounds)
        return learner.model(trainer.averaged, data)
