"""Our method: one displacement field over the map, conditioned on evidence from networks that never saw the ground."""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

from plumbmap.alignment.band_variance import banded
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State, conditioned, look_length
from plumbmap.models.model import Model
from plumbmap.progress import bar
from plumbmap.refinement import skill
from plumbmap.refinement.evidence import gather
from plumbmap.refinement.methods.method import Method, Round, Watcher
from plumbmap.refinement.predictions import Predictions
from plumbmap.training.losses import Loss
from plumbmap.training.trainer import cosine

TRIES = 3
FINAL_PASSES = 3


class FieldMethod(Method):
    traces = True
    default_loss = "entropy"

    @staticmethod
    def default_spacing(max_shift: float) -> float:
        return look_length(max_shift)

    @staticmethod
    def shape(wanted: str) -> str:
        return wanted

    def run(self, watch: Watcher) -> Estimate:
        learner = self.learner
        total = self.settings.rounds
        folds = [[block for block in learner.corridor.taught if block.fold == fold] for fold in (0, 1)]
        self.trainers = [] if self.given else [learner.trainer(blocks, fold, 0) for fold, blocks in enumerate(folds)]
        self.learnt = False
        self.loss = Loss(learner.classes, self.settings.loss or self.default_loss)
        states = [State.initial(self.layout)]
        with bar("Rounds", total) as advance:
            for number in range(total):
                this = Round()
                before = states[-1].estimate
                if not (self.given and self.learnt):
                    with this.timed("soft_labels"):
                        data = learner.training_set(before, self.layout.roles.half_width)
                if not self.given:
                    rates = [
                        cosine(0.75 * (number + done) / total) for done in np.arange(learner.steps) / learner.steps
                    ]
                    with this.timed("training"):
                        this.loss = learner.teach(self.trainers, folds, data, self.loss, rates, number)
                networks = [self.given.network] if self.given else [trainer.averaged for trainer in self.trainers]
                predictors = [learner.predictor(network) for network in networks]
                if not self.learnt:
                    self.skill = skill.measure(Predictions(learner.corridor, predictors), data.patches)
                    self.learnt = self.skill.shown or (self.given is not None and self.skill.squares < 8)
                this.looked = self.learnt
                if self.learnt:
                    trim = max(int(self.layout.max_shift) - 12, 0) // 8 * 8
                    predictions = Predictions(learner.corridor, predictors, trim, 4 if number >= 4 else 2)
                    with this.timed("evidence"):
                        evidence = gather(states[-1].observers, before, predictions)
                    with this.timed("posterior"), threadpool_limits(1, "blas"):
                        states.append(conditioned(states[-1], evidence, before, tempered=True))
                self.record(this, before, states[-1].estimate)
                watch(states[-1].estimate)
                advance()
                if self.settled(2 if self.given else 5) or (not self.learnt and (self.given or number + 1 >= TRIES)):
                    break
        state = states[-1]
        if not self.learnt:
            return state.estimate
        with this.timed("posterior"), threadpool_limits(1, "blas"):
            for _ in range(FINAL_PASSES):
                state = conditioned(state, evidence, before, tempered=False)
        return banded(state, evidence, states[-1].estimate, states[1:][-3:][0].estimate)

    def model(self, estimate: Estimate, half_width: np.ndarray) -> tuple[Model, dict[str, object]]:
        learner = self.learner
        data = learner.training_set(estimate, half_width)
        trainer = self.trainers[0]  # it has not seen the held-out blocks
        if self.learnt:
            rates = (cosine(0.5 + i / learner.steps / 2) for i in range(learner.steps))
            trainer.run(learner.crops(data, learner.unheld), self.loss, rates)
        return learner.model(trainer.averaged, data)
