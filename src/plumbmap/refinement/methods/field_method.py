"""Our method: one displacement field over the map, conditioned on evidence from networks that never saw the ground.

The evidence comes from a packaged or given model, from networks that learn the job from where that packaged model
put the labels, or from networks that know only the labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.band_variance import learnt_bias
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.excerpts import Excerpt
from plumbmap.alignment.finishing import AT_REST_PX, Fitted, finished, fitted
from plumbmap.alignment.fitting import Precedent, State, clarity_of, conditioned, contrast_of
from plumbmap.alignment.kernel import OWN_GROUND
from plumbmap.alignment.observers import Evidence, look_length
from plumbmap.alignment.solving import on_threads
from plumbmap.inference.blocks import cores
from plumbmap.models.model import Model
from plumbmap.networks.sampling import Predictor
from plumbmap.progress import bar
from plumbmap.refinement import skill
from plumbmap.refinement.corridor import NO_FOLD, Block
from plumbmap.refinement.evidence import Sight
from plumbmap.refinement.methods.method import SETTLED_PX, Method, Round, Watcher, unwatched
from plumbmap.refinement.predictions import Predictions
from plumbmap.refinement.recognition import Fit, gain
from plumbmap.refinement.regional import TURNS, RegionFitter, Viewer, by_region
from plumbmap.runs.memory import forget_cached, release_freed_memory
from plumbmap.training.losses import Loss
from plumbmap.training.trainer import Trainer, cosine

LOOKS = 2
"""Rounds with a model that does not change. They let the stations' normals follow the lines."""
TRIES = 3
"""Rounds in which new networks may show that they learnt something."""
FEWEST_ROUNDS = 5
ADAPTING_ROUNDS = 4
"""Fewer than from the labels alone, since the lines start nearly in place."""
FEWEST_ADAPTING_ROUNDS = 2
ANNEALED = 0.75
"""How far down the learning rate's schedule the rounds go. The saved model does the rest."""


class Studied(NamedTuple):
    """What the rounds leave. It holds none of their evidence, whose memory can then go."""

    best: Fitted
    fitter: RegionFitter | None
    """For the rest of the layer, if they saw only a sample."""


class FieldMethod(Method):
    traces = True
    default_loss = "entropy"
    trainers: tuple[Trainer, ...] = ()

    @staticmethod
    def default_spacing(max_shift: float) -> float:
        return look_length(max_shift)

    @staticmethod
    def shape(wanted: str) -> str:
        return wanted

    def run(self, watch: Watcher) -> Estimate:
        self.watch = watch
        with on_threads(cores()):
            studied = self._with_model() if self.given else self._from_labels()
            return self._finished(studied) if studied else State.initial(self.layout).estimate

    def _with_model(self) -> Studied | None:
        assert self.given
        look = self.given.look
        self.learnt = look.recognised
        if not self.learnt:
            self.record(Round(looked=False), look.initial.estimate, look.initial.estimate)
            return None
        fit, *others = look.fits
        self._done(Round(), look.initial, fit[0])
        for _ in range(min(LOOKS, self.settings.rounds) - 1):
            fit = self._looked(fit[0], Sight(look.predictions), Round(), fit[1])
        rivals = [state.estimate for state, _ in others]
        starts = look.pieces.shifts()
        if self.given.adapt:
            if not fit[0].observers.has_lines:  # only lines are looked for with both
                forget_cached(look)
                self.given.predictions.forget()
            total = min(ADAPTING_ROUNDS, self.settings.rounds)
            adapted, estimates = self._trained(replace(fit[0], nuisance=OWN_GROUND), total, fit)
            if adapted and gain(fit, adapted) > 0:
                self.knowledge = f"{self.knowledge}, adapted to this job"
                del fit, others  # and with them the packaged model's evidence
                adapted, turns = self._least_work(adapted) if self.sample else (adapted, None)
                return self._settled(adapted, estimates[:1], turns_alone=turns)
            self.trainers = ()
        return self._settled(fit, rivals, starts)

    def _least_work(self, adapted: Fit) -> tuple[Fit, int | None]:
        """The fit, and the views with which the job's own networks come to the same alone; None if they do not.

        They take a fraction of the packaged model's time, and only networks that lean to one side need two views.
        """
        alone = self._alone(adapted[0], TURNS) if adapted[0].observers.has_lines else adapted
        state, _ = alone
        if state.estimate.movement_from(adapted[0].estimate) >= AT_REST_PX:
            return adapted, None
        one_view, _ = self._alone(state, 1)
        return alone, 1 if one_view.estimate.movement_from(state.estimate) < SETTLED_PX else TURNS

    def _alone(self, state: State, turns: int) -> Fit:
        """The fit to the job's own networks, without the packaged model."""
        release_freed_memory()
        with self.last_round.timed("evidence"):
            predictions = Predictions.over(self.learner.corridor, self._predictors(), self._trim, turns)
            evidence = Sight(predictions).of(state)
        release_freed_memory()
        with self.last_round.timed("posterior"):
            return conditioned(state, evidence, tempered=True, refit=turns > 1, with_sigma=False), evidence

    def _predictors(self) -> list[Predictor]:
        return [self.learner.predictor(trainer.averaged) for trainer in self.trainers]

    def _from_labels(self) -> Studied | None:
        state = State.initial(self.sample.excerpt.layout if self.sample else self.layout)
        self.learnt = False
        fit, estimates = self._trained(state, self.settings.rounds)
        if not fit:
            return None
        earlier = estimates[:-1] or estimates
        return self._settled(fit, earlier[:1], bias_px=learnt_bias(fit[0], earlier))

    def _trained(self, state: State, total: int, packaged: Fit | None = None) -> tuple[Fit | None, list[Estimate]]:
        """Teach two networks and fit the labels to what they see, up to ``total`` times.

        Returns the last fit, and the last three estimates. ``packaged`` is the fit that they are to improve on.
        """
        learner = self.learner
        self.trainers = tuple(learner.trainer(blocks, fold, 0) for fold, blocks in enumerate(self.folds))
        fit = None
        estimates: list[Estimate] = []
        with bar("Rounds", total) as advance:
            for number in range(total):
                release_freed_memory()
                this = Round()
                with this.timed("soft_labels"):
                    data = learner.training_set(state.estimate, self.layout.roles.half_width)
                with this.timed("training"):
                    rates = self._rates(ANNEALED * number / total, ANNEALED * (number + 1) / total)
                    this.loss = learner.teach(self.trainers, self.folds, data, self.loss, rates, number)
                predictors = self._predictors()
                if not self.learnt:
                    self.skill = skill.measure(Predictions.over(learner.corridor, predictors), data.patches)
                    self.learnt = this.looked = self.skill.shown
                del data
                fit = None
                release_freed_memory()
                if self.learnt:
                    # The quarter turns are worth their time only once the lines are nearly in place.
                    turns = 4 if number >= min(FEWEST_ROUNDS, total) - 1 else 2
                    predictions = Predictions.over(learner.corridor, predictors, self._trim, turns)
                    sight = Sight(predictions, self.given.predictions if self.given else None)
                    fit = self._looked(state, sight, this)
                    state = fit[0]
                    estimates = [*estimates[-2:], state.estimate]
                else:
                    self._done(this, state, state)
                advance()
                if self.settled(FEWEST_ROUNDS) or (not self.learnt and number + 1 >= TRIES):
                    break
                if packaged and fit and _adapted_enough(packaged, fit, estimates):
                    break
        return fit, estimates

    def _looked(self, state: State, sight: Sight, this: Round, known: Evidence | None = None) -> Fit:
        with this.timed("evidence"):
            evidence = sight.of(state, known)
        release_freed_memory()
        with this.timed("posterior"):
            after = conditioned(state, evidence, tempered=True)
        self._done(this, state, after)
        return after, evidence

    def _done(self, this: Round, before: State, after: State) -> None:
        self.record(this, before.estimate, after.estimate)
        self.last_round = this
        if self.watch is not unwatched:
            self.watch(self.sample.excerpt.within(self.layout, after.estimate) if self.sample else after.estimate)

    def _settled(
        self,
        fit: Fit,
        rivals: list[Estimate],
        starts: Sequence[np.ndarray] = (),
        bias_px: float = 0,
        turns_alone: int | None = None,
    ) -> Studied:
        with self.last_round.timed("posterior"):
            best, self.band_terms = fitted(*fit, rivals, starts, bias_px=bias_px)
        return Studied(best, self._fitter(fit, best, bias_px, turns_alone) if self.sample else None)

    def _fitter(self, fit: Fit, best: Fitted, bias_px: float, turns_alone: int | None) -> RegionFitter:
        """From the sample's last round and its best fit."""
        state, evidence = fit
        viewers = []
        if self.trainers:
            viewers.append(Viewer(self.learner.corridor.reader, self._predictors(), turns_alone))
        if self.given:
            viewers.append(Viewer(self.given.predictions.reader, self.given.predictions.predictors))
        _, clarity = clarity_of(state.observers.layout, evidence)
        precedent = Precedent(best.estimate.layer_shift, clarity, best.correction)
        contrast = contrast_of(state, evidence)
        return RegionFitter(viewers, state.kernel, state.profile_model, state.nuisance, precedent, bias_px, contrast)

    def _finished(self, studied: Studied) -> Estimate:
        best, fitter = studied
        with self.last_round.timed("posterior"):
            if self.sample and fitter:
                best = self._everywhere(self.sample.excerpt, best, fitter)
                release_freed_memory()
            estimate, self.correction, left_out = finished(best, shift_only=self.settings.shape == "shift")
        if not self.sample:
            self.band_terms["left_out"] = left_out
        return estimate

    def _everywhere(self, sample: Excerpt, best: Fitted, fitter: RegionFitter) -> Fitted:
        """From the sample's best fit to the fit of the whole layer."""
        learner = self.learner
        if self.given:
            forget_cached(self.given.look)
            self.given.predictions.forget()
        learner.corridor.forget_image()
        folds = np.full(len(self.layout.stations), NO_FOLD, np.int8)
        for block in learner.corridor.taught:
            folds[sample.stations[block.stations]] = block.fold
        return by_region(self.layout, best, fitter, folds, learner.checkpoints, self.settings)

    def _studied(self, estimate: Estimate) -> Estimate:
        """The part of the result that the networks may be taught."""
        return self.sample.excerpt.part_of(estimate) if self.sample else estimate

    @cached_property
    def folds(self) -> list[list[Block]]:
        return [[block for block in self.learner.corridor.taught if block.fold == fold] for fold in (0, 1)]

    @property
    def loss(self) -> Loss:
        return Loss(self.learner.classes, self.settings.loss or self.default_loss)

    @property
    def _trim(self) -> int:
        """A block's window reaches twice the largest shift from its stations, and evidence needs about half of it."""
        return max(int(self.layout.max_shift) - 12, 0) // 8 * 8

    def _rates(self, start: float, stop: float) -> list[float]:
        """A learning rate for each step of a round, which covers this part of the schedule."""
        return [cosine(done) for done in np.linspace(start, stop, self.learner.steps, endpoint=False)]

    def model(self, estimate: Estimate, half_width: np.ndarray) -> tuple[Model, dict[str, object]]:
        learner = self.learner
        if self.given and not self.trainers:
            return self.given.model, {}
        release_freed_memory()
        data = learner.training_set(self._studied(estimate), half_width)
        trainer = self.trainers[0]  # it has not seen the held-out blocks
        if self.learnt:
            trainer.run(learner.last_crops(data, trainer.averaged), self.loss, self._rates(0.5, 1.0))
        release_freed_memory()
        return learner.model(trainer.averaged, data)


def _adapted_enough(packaged: Fit, fit: Fit, estimates: list[Estimate]) -> bool:
    """Whether the lines have come to rest, or ground that the networks never saw shows the packaged model better."""
    if len(estimates) < FEWEST_ADAPTING_ROUNDS:
        return False
    at_rest = SETTLED_PX if fit[0].observers.has_lines else AT_REST_PX  # lines gain from more rounds, footprints hardly
    return estimates[-1].movement_from(estimates[-2]) < at_rest or gain(packaged, fit) < 0
