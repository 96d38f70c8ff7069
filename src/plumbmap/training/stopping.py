"""Training in stretches, with a check on held-out ground and a checkpoint after each."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from plumbmap.files import write_whole
from plumbmap.progress import bar, log
from plumbmap.settings import TrainSettings
from plumbmap.training.crops import Batch
from plumbmap.training.losses import LossFunction
from plumbmap.training.trainer import Trainer, cosine, section

CHECKS = 12


@dataclass
class Progress:
    """What a checkpoint holds beside the trainer's state."""

    history: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def checks_since_best(self) -> int:
        """0 if the latest check had the least held-out loss."""
        return int(np.argmin([check["held_out_loss"] for check in reversed(self.history)]))


def train_to_best(
    trainer: Trainer,
    crops: Callable[[np.random.Generator], Batch],
    loss: LossFunction,
    held_out_loss: Callable[[], float],
    steps: int,
    settings: TrainSettings,
    checkpoint: Path,
) -> list[dict[str, float]]:
    """Train until the steps, the minutes or the patience run out. Returns the losses at each check.

    The weights of the best check are left in ``trainer.averaged``.
    """
    progress = _restore(checkpoint, trainer) if checkpoint.exists() else Progress()
    started = time.perf_counter() - progress.seconds
    budget_s = 60 * (settings.minutes or np.inf)

    def done() -> float:
        return max(trainer.steps / steps, (time.perf_counter() - started) / budget_s)

    def rates(until: float) -> Iterator[float]:
        while True:
            yield cosine(done())
            advance()
            if done() >= until:
                return

    with bar("Training", steps - trainer.steps) as advance:
        while not progress.history or (done() < 1 and progress.checks_since_best < settings.patience):
            training_loss = trainer.run(crops, loss, rates((len(progress.history) + 1) / CHECKS))
            check = {"step": trainer.steps, "loss": training_loss, "held_out_loss": held_out_loss()}
            log.info("Step %(step)d: loss %(loss).4f, held-out log loss %(held_out_loss).4f", check)
            progress.history.append(check)
            progress.seconds = time.perf_counter() - started
            if progress.checks_since_best == 0:
                weights = trainer.averaged.state_dict()
                progress.best_weights = {name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
            _save(checkpoint, trainer, progress)
    trainer.averaged.load_state_dict(progress.best_weights)
    return progress.history


def _save(checkpoint: Path, trainer: Trainer, progress: Progress) -> None:
    state = trainer.state() | {f"best/{name}": tensor for name, tensor in progress.best_weights.items()}
    text = json.dumps({"history": progress.history, "seconds": progress.seconds})
    state["progress"] = torch.tensor(list(text.encode()), dtype=torch.uint8)
    write_whole(checkpoint, safetensors.torch.save(state))


def _restore(checkpoint: Path, trainer: Trainer) -> Progress:
    state = safetensors.torch.load(checkpoint.read_bytes())
    trainer.restore(state)
    return Progress(**json.loads(state["progress"].numpy().tobytes()), best_weights=section(state, "best"))
