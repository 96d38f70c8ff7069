"""Training a model on cells: the schedule, early stopping, checkpoints and calibration."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from plumbmap.files import write_whole
from plumbmap.models import familiarity
from plumbmap.models.model import Description, Model, Variant
from plumbmap.networks.network import Network, choose_device
from plumbmap.networks.sampling import Predictor
from plumbmap.notices import warn
from plumbmap.progress import bar, log
from plumbmap.settings import TrainSettings
from plumbmap.training.cache import Cache
from plumbmap.training.calibration import best_fit, calibrate, held_out_scores, histograms, log_loss
from plumbmap.training.crops import Batch, Crops, Patch
from plumbmap.training.dataset import Cell
from plumbmap.training.losses import Loss
from plumbmap.training.trainer import Trainer, cosine, section

CHECKS = 12
CACHE_BYTES = 1.5 * 2**30
MOST_STEPS = 10_000
BATCH_PIXELS = 12 * 128**2


@dataclass
class Progress:
    """What a checkpoint holds beside tensors."""

    history: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def checks_since_best(self) -> int:
        return int(np.argmin([check["held_out_loss"] for check in reversed(self.history)])) if self.history else 0


def default_steps(cells: Sequence[Cell]) -> int:
    """Forty passes over the data, within bounds."""
    return int(np.clip(40 * sum(cell.pixels for cell in cells) / BATCH_PIXELS, 600, MOST_STEPS))


def fit(
    network: Network,
    description: Description,
    training: Sequence[Cell],
    held: Sequence[Cell],
    settings: TrainSettings,
    checkpoint: Path,
) -> tuple[Model, dict[str, object]]:
    """Train, keep the weights that did best on the held-out cells, and calibrate there. Returns a summary too."""
    inputs, classes = description.inputs, len(description.classes)
    patch = Cache(lambda cell: cell.patch(inputs, description.classes), CACHE_BYTES)
    anchors = np.concatenate([np.insert(cell.anchors, 0, i, axis=1) for i, cell in enumerate(training)])
    largest = 192 if network.trunk.halo > 128 else 128
    size = int(np.clip(np.median([max(cell.window.shape) for cell in training]) // 64 * 32, 64, largest))
    count = 8 if size > 128 else 12
    crops = Crops(lambda i: patch(training[i]), anchors, inputs, size, count, size // 2, settings.coarsest)
    steps = settings.steps or default_steps(training)
    trainer = Trainer(
        network, seed=settings.seed, data_size=sum(cell.pixels for cell in training), prior_std=settings.prior_std,
        device=choose_device(settings.device), averaging_length=max(steps // 25, 5),
    )  # fmt: skip

    def held_out_loss() -> float:
        counts = histograms(Predictor(trainer.averaged, classes, 2), map(patch, held[:: len(held) // 64 + 1])).sum(0)
        return log_loss(counts, *best_fit(counts))

    loss = Loss(classes, settings.loss or "both", smooth=network.architecture.name == "compact")
    progress = _train(trainer, crops, loss, held_out_loss, steps, settings, checkpoint)
    model, scores = calibrated(trainer.averaged, description, lambda: map(patch, held), crops)
    return model, {"steps": trainer.steps, "history": progress.history, "held_out": scores}


def _train(
    trainer: Trainer,
    crops: Crops,
    loss: Loss,
    held_out_loss: Callable[[], float],
    steps: int,
    settings: TrainSettings,
    checkpoint: Path,
) -> Progress:
    """Leaves the best weights in ``trainer.averaged``."""
    progress, best = Progress(), {}
    if checkpoint.exists():
        state = safetensors.torch.load(checkpoint.read_bytes())
        progress, best = Progress(**json.loads(state["progress"].numpy().tobytes())), section(state, "best")
        trainer.restore(state)
    start = time.perf_counter() - progress.seconds
    budget = 60 * (settings.minutes or np.inf)

    def done() -> float:
        return max(trainer.steps / steps, (time.perf_counter() - start) / budget)

    def rates(until: float) -> Iterator[float]:
        while True:
            yield cosine(done())
            advance()
            if done() >= until:
                return

    with bar("Training", steps - trainer.steps) as advance:
        while not progress.history or (done() < 1 and progress.checks_since_best < settings.patience):
            training_loss = trainer.run(crops, loss, rates((len(progress.history) + 1) / CHECKS))
            progress.history.append({"step": trainer.steps, "loss": training_loss, "held_out_loss": held_out_loss()})
            progress.seconds = time.perf_counter() - start
            log.info("Step %(step)d: loss %(loss).4f, held-out log loss %(held_out_loss).4f", progress.history[-1])
            if progress.checks_since_best == 0:
                best = {
                    name: tensor.cpu().contiguous().clone() for name, tensor in trainer.averaged.state_dict().items()
                }
            state = trainer.state() | {f"best/{name}": tensor for name, tensor in best.items()}
            state["progress"] = torch.tensor(list(json.dumps(vars(progress)).encode()), dtype=torch.uint8)
            write_whole(checkpoint, safetensors.torch.save(state))
    trainer.averaged.load_state_dict(best)
    return progress


def calibrated(
    network: Network,
    description: Description,
    held: Callable[[], Iterator[Patch]],
    crops: Callable[[np.random.Generator], Batch],
    samples: int = 16,
) -> tuple[Model, dict[str, object]]:
    """The finished model, and its scores on the held-out patches."""
    inputs, predictor = description.inputs, Predictor(network, len(description.classes), samples)
    rng = np.random.default_rng(0)
    images = np.concatenate([crops(rng).image.numpy() for _ in range(40)])
    images = images[images[:, -1].any((1, 2))]  # the crops that kept their optional bands
    variants, scores = {}, {}
    for name, blank in {"full": [], **({"reduced": inputs.optional_channels} if inputs.optional else {})}.items():
        counts = histograms(predictor, held(), blank)
        images[:, blank] = 0
        calibration = calibrate(counts)
        variants[name] = Variant(
            calibration=calibration, familiar=familiarity.fit(familiarity.describe(images, inputs))
        )
        scores[name] = held_out_scores(counts, calibration)
    if not variants["full"].calibration.pixels:
        warn("The held-out ground lacks the class or the background, so the model is not calibrated.")
    return Model(description.model_copy(update=variants), network.cpu()), scores["full"]
