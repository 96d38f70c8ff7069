"""The networks of a run: their training data, their checkpoints, and the model that is saved."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from plumbmap.alignment.estimate import Estimate
from plumbmap.files import write_whole
from plumbmap.inference.blocks import side_by_side
from plumbmap.models.model import Description, Model
from plumbmap.networks.network import Network, choose_device
from plumbmap.networks.sampling import Predictor
from plumbmap.refinement.corridor import Block, Corridor
from plumbmap.refinement.targets import Targets
from plumbmap.settings import RefineSettings
from plumbmap.training.crops import Crops, Patch
from plumbmap.training.fit import CHECK_SAMPLES, calibrated
from plumbmap.training.losses import LossFunction
from plumbmap.training.muon import Muon
from plumbmap.training.plain_ground import Patches, as_in_scene, false_alarms
from plumbmap.training.schedule import paper_schedule
from plumbmap.training.trainer import Trainer

CROPS = {"quick": (64, 12), "paper": (224, 8)}
"""Side in pixels, and crops to a step."""
PIXELS_PER_STEP = 12
STEPS = (120, 180)
MUON_SHARE = 0.55
"""Of AdamW's steps, the share that `Muon` is given."""
FEWEST_MUON_STEPS = 60
"""In shorter rounds the weights are hardly averaged, and under `Muon` the networks can settle beside the feature."""
STATIONS_PER_ALARM = 2


def uses_muon(settings: RefineSettings) -> bool:
    """The published methods, networks and schedule keep their AdamW."""
    is_ours = (settings.method, settings.network, settings.schedule) == ("field", "compact", "quick")
    return is_ours and settings.uncertainty != "bayes"


def default_steps(length_px: float, settings: RefineSettings) -> int:
    """Steps in a round: one for every so many pixels of line, within bounds."""
    steps = np.clip(length_px / PIXELS_PER_STEP, *STEPS)
    return int(MUON_SHARE * steps if uses_muon(settings) else steps)


def predictor_for(network: Network, classes: int, settings: RefineSettings) -> Predictor:
    return Predictor(network.to(choose_device(settings.device)), classes, mixed=True)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    targets: Targets
    patches: dict[Block, Patch]

    @property
    def held(self) -> list[Patch]:
        return [patch for block, patch in self.patches.items() if block.held]


@dataclass(frozen=True, eq=False)
class Learner:
    """The networks are saved in ``checkpoints`` after each round.

    A resumed run replays the rounds with those, which restores any method's state without its having to store any.
    """

    corridor: Corridor
    description: Description
    settings: RefineSettings
    checkpoints: Path

    @property
    def classes(self) -> int:
        return len(self.description.classes)

    @property
    def steps(self) -> int:
        return self.settings.steps or 1

    @property
    def unheld(self) -> list[Block]:
        """The blocks that the saved model may learn from."""
        return [block for block in self.corridor.taught if not block.held] or self.corridor.taught

    def training_set(
        self, estimate: Estimate, half_width: np.ndarray, revised: Callable[[Patch], Patch] = lambda patch: patch
    ) -> TrainingSet:
        targets = Targets(estimate, self.corridor, self.classes, self.description.traces, half_width)
        blocks = self.corridor.taught
        with side_by_side(4) as pool:
            patches = pool.map(lambda block: revised(targets.patch(block)), blocks)
            return TrainingSet(targets, dict(zip(blocks, patches)))

    def crops(self, data: TrainingSet, blocks: Sequence[Block]) -> Crops:
        pieces = [data.patches[block] for block in blocks]
        size, count = CROPS[self.settings.schedule]
        jitter = int(max(16, 0.6 * data.targets.layout.max_shift))
        return Crops(pieces.__getitem__, data.targets.anchors(blocks), self.description.inputs, size, count, jitter)

    def last_crops(self, data: TrainingSet, network: Network) -> Crops:
        """For the model that is saved: around the labels, and a third of them where ``network`` errs beside them."""
        crops = self.crops(data, self.unheld)
        patches = [data.patches[block] for block in self.unheld]
        count = len(crops.anchors) // STATIONS_PER_ALARM
        alarms = false_alarms(Predictor(network, self.classes, CHECK_SAMPLES), patches, count, self.settings.seed)
        return replace(crops, anchors=np.concatenate([crops.anchors, alarms]))

    def trainer(self, blocks: Sequence[Block], fold: int, number: int) -> Trainer:
        """For a new network, which is to learn from ``blocks`` from round ``number`` on."""
        seed = int(np.random.SeedSequence([self.settings.seed, fold, number]).generate_state(1)[0])
        trainer = Trainer(
            Network.seeded(self.description.network, seed),
            seed=seed,
            data_size=max(sum(math.prod(block.cell.shape) for block in blocks), 1),
            prior_std=self.settings.prior_std,
            device=choose_device(self.settings.device),
            averaging_length=max(self.steps // 4, 1),
        )
        if uses_muon(self.settings) and self.steps >= FEWEST_MUON_STEPS:
            trainer.optimiser = Muon(trainer.groups, trainer.network)
        return trainer

    def teach(
        self, trainers: Sequence[Trainer], folds: Sequence[Sequence[Block]], data: TrainingSet, loss: LossFunction,
        rates: Sequence[float], number: int,
    ) -> float:  # fmt: skip
        """Round ``number``: each trainer takes a step for each rate on its own fold. Returns the mean loss."""

        def teach(trainer: Trainer, blocks: Sequence[Block]) -> float:
            if not blocks:
                return math.nan
            crops = self.crops(data, blocks)
            if self.settings.schedule == "paper":
                return paper_schedule(trainer, crops, loss, data.held or list(data.patches.values()))
            return trainer.run(crops, loss, rates)

        def teach_or_restore(fold: int) -> float:
            trainer = trainers[fold]
            path = self.checkpoints / f"round-{number}-{fold}.safetensors"
            if path.exists():
                state = safetensors.torch.load(path.read_bytes())
                trainer.restore(state)
                return state["loss"].item()
            mean_loss = torch.tensor(teach(trainer, folds[fold]))
            write_whole(path, safetensors.torch.save(trainer.state() | {"loss": mean_loss}))
            return mean_loss.item()

        with side_by_side(len(trainers)) as pool:
            return float(np.mean(list(pool.map(teach_or_restore, range(len(trainers))))))

    def predictor(self, network: Network) -> Predictor:
        return predictor_for(network, self.classes, self.settings)

    def model(self, network: Network, data: TrainingSet, *, for_scenes: bool = True) -> tuple[Model, dict[str, object]]:
        """The network as a model for `predict`, calibrated on the held-out blocks; and its scores there.

        ``for_scenes`` weighs the blocks' ground as the scene has it.
        """
        held: Patches = partial(iter, data.held)
        if for_scenes:
            held = as_in_scene(Predictor(network, self.classes, CHECK_SAMPLES), held, self.corridor.samples())
        return calibrated(network, self.description, held, self.crops(data, self.unheld))
