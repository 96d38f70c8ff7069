"""BaseDL, which trains on the labels as given, and the loop of rounds that the other published methods add to it."""

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.errors import InputError
from plumbmap.models.model import Model
from plumbmap.progress import bar
from plumbmap.refinement.methods.method import Method, Round, Watcher
from plumbmap.refinement.predictions import Predictions
from plumbmap.training.crops import Patch
from plumbmap.training.losses import Loss, LossFunction
from plumbmap.training.trainer import Trainer, cosine


class BaseDL(Method):
    traces = False
    default_loss = "dice"
    trainer: Trainer

    @staticmethod
    def default_spacing(max_shift: float) -> float:
        """The papers' 10 m at 1 m pixels and 25 m of shift."""
        return float(np.clip(0.4 * max_shift, 3, 10))

    @staticmethod
    def shape(wanted: str) -> str:
        """The papers know only lines."""
        if wanted == "shift":
            raise InputError("--shape shift needs --method field: the published methods move each line alone.")
        return "free"

    def run(self, watch: Watcher) -> Estimate:
        learner = self.learner
        estimate = self.start()
        self.predictions: Predictions | None = None
        with bar("Rounds", self.settings.rounds) as advance:
            while len(self.history) < self.settings.rounds and not self.finished():
                this = Round()
                network = self.given.model.network if self.given else self._taught(estimate, this).averaged
                self.predictions = Predictions.over(learner.corridor, [learner.predictor(network)])
                before = estimate
                with this.timed("evidence"):
                    estimate = self.update(before, self.predictions)
                self.record(this, before, estimate)
                watch(estimate)
                advance()
        self.correction = "detail" if estimate.shift.any() else "none"
        return estimate

    def _taught(self, estimate: Estimate, this: Round) -> Trainer:
        learner = self.learner
        number = len(self.history)
        with this.timed("soft_labels"):
            data = learner.training_set(estimate, self.layout.roles.half_width, self.revised)
        self.trainer = self.next_trainer(number)
        rates = [cosine(done) for done in np.arange(learner.steps) / learner.steps]
        with this.timed("training"):
            this.loss = learner.teach([self.trainer], [learner.unheld], data, self.loss(number), rates, number)
        return self.trainer

    def model(self, estimate: Estimate, half_width: np.ndarray) -> tuple[Model, dict[str, object]]:
        if self.given:
            return self.given.model, {}
        data = self.learner.training_set(estimate, half_width, self.revised)
        return self.learner.model(self.trainer.averaged, data, for_scenes=False)

    def pixels(self, metres: float | None, default_px: float) -> float:
        return default_px if metres is None else metres / self.pixel_size

    def start(self) -> Estimate:
        return Estimate.unmoved(self.layout, 0.0)

    def finished(self) -> bool:
        return bool(self.history)

    def next_trainer(self, number: int) -> Trainer:
        """A new network in every round."""
        return self.learner.trainer(self.learner.unheld, 0, number)

    def loss(self, number: int) -> LossFunction:
        return Loss(self.learner.classes, self.settings.loss or self.default_loss)

    def revised(self, patch: Patch) -> Patch:
        """A training patch, after any change that the method makes to its labels."""
        return patch

    def update(self, estimate: Estimate, predictions: Predictions) -> Estimate:
        """The next estimate, from what the network sees."""
        return estimate


class Relabelling(BaseDL):
    """A method that changes what is taught but moves no line, so that nothing can settle."""

    ROUNDS = 3

    def finished(self) -> bool:
        return len(self.history) >= self.ROUNDS
