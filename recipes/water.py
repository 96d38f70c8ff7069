"""The recipe of the starter water model.

    python recipes/water.py DATA OUT

DATA holds water/train.csv and radar/still.csv. One network is trained on everything, and one in the same way without
each fold of floods and sites. The first is calibrated on what the others make of the floods that they never saw, and
is written to OUT/water.safetensors. Networks that OUT already holds are not trained again. It never reads
water/val.csv.
"""

import copy
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import current_process
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import rasterio
import torch
from backscatter import filtered
from water_crops import UNKNOWN, Chip, Simulator, levelled
from water_folds import FOLDS

from plumbmap.models.channels import InputBand, Inputs, Scaling
from plumbmap.models.model import Calibration, Description, Model, Variant
from plumbmap.networks.network import Architecture, Network, choose_device
from plumbmap.networks.sampling import Predictor
from plumbmap.training.adaptation import draw_back
from plumbmap.training.crops import Batch, Patch
from plumbmap.training.dataset import LABEL_NOISE
from plumbmap.training.held_out import calibrate, histograms, recall_thresholds, with_area_error
from plumbmap.training.losses import Loss
from plumbmap.training.muon import Muon
from plumbmap.training.trainer import Trainer, cosine


class Stage(NamedTuple):
    """One fall of the learning rate."""

    steps: int
    rate_share: float
    frozen_from: float
    """Of the steps. Batch norm then keeps its statistics: those of six crops wander by decibels, and blur the level
    that tells a sea from a plain. Early on, the rate is too high to do without them."""
    shares: dict[str, float]
    """Of each kind of crop."""
    filtered_share: float = 0.44
    """Of the crops, those with a speckle filter."""
    halved: bool = False
    """Whether only half of its change to the weights stays."""


SHARES = {"flood": 0.685, "lake": 0.07, "site": 0.035, "plain": 0.08, "fields": 0.035, "sea": 0.03, "hills": 0.065}
WITH_SHALLOWS = SHARES | {"flood": 0.6, "town": 0.025, "plain": 0.09, "lake": 0.045, "shallows": 0.075}
STAGES = (
    Stage(5000, 1, 0.55, SHARES),
    # Towns come late: while bright neighbours may mean either water or shadow, a young network learns to ignore them.
    Stage(2600, 0.25, 0, SHARES | {"flood": 0.645, "town": 0.03, "plain": 0.09}),
    # Shallows teach that a soft edge may be a shore. The whole lesson would make dark fields sure water; half does not.
    Stage(1100, 0.2, 0, WITH_SHALLOWS, filtered_share=0.8, halved=True),
)
FLOODS = "water/train.csv"
SITES = "radar/still.csv"
CROPS = 6
WEIGHT_DECAY = 0.1
VV_ALONE_SHARE = 0.22
FILTER_PX = 5
INPUTS = Inputs(
    bands=(
        InputBand(name="vv", kind="backscatter", unit="dB"),
        InputBand(name="vh", kind="backscatter", unit="dB", optional=True),
    ),
    scaling=(Scaling(low=-30, high=3, mean=-10.24, std=3.72), Scaling(low=-35, high=-2, mean=-16.84, std=4)),
)
DESCRIPTION = Description(
    network=Architecture(name="compact", uncertainty="fast", widths=(8, 16, 32, 64, 96), inputs=4, outputs=1),
    inputs=INPUTS,
    classes=("water",),
    pixel_size=(10, 30),
    levelled=True,
    credit="Model trained on Sen1Floods11 (Bonafilia, Tellman, Anderson and Issenberg 2020) and OPERA RTC-S1 "
    "(Copernicus Sentinel-1 data).",
)


def read_chips(table: Path) -> list[Chip]:
    """A chip's group is the first part of its file's name."""
    chips = []
    for row in pd.read_csv(table).itertuples():
        with rasterio.open(table.parent / row.image) as image, rasterio.open(table.parent / row.labels) as labels:
            stored = image.read(masked=True, out_dtype="float32").filled(np.nan)
            values = stored * np.reshape(image.scales, (2, 1, 1)) + np.reshape(image.offsets, (2, 1, 1))
            values[:, np.isnan(values).any(0)] = np.nan
            group = Path(row.image).name.split("_")[0]
            chips.append(Chip(values.astype(np.float16), labels.read(1), group, bool(row.clean)))
    return chips


def patch_of(chip: Chip, bands: int = 2) -> Patch:
    """With one band, VV alone."""
    image = INPUTS.prepare(chip.image[:bands].astype(np.float32, copy=False), INPUTS.names[:bands])
    known = (chip.labels != UNKNOWN) & np.isfinite(chip.image[0])
    return Patch(image, (chip.labels == 1)[None], known, 0 if chip.clean else LABEL_NOISE)


def trained(network: Network, stage: Stage, floods: list[Chip], sites: list[Chip]) -> Network:
    """The running mean of the weights at the end of a stage."""
    start = copy.deepcopy(network)
    simulator = Simulator(floods, sites, stage.shares, stage.filtered_share)

    def batch(rng: np.random.Generator) -> Batch:
        patches = [patch_of(simulator(rng), 1 if rng.random() < VV_ALONE_SHARE else 2) for _ in range(CROPS)]
        return Batch(*map(torch.cat, zip(*map(Batch.of, patches))))

    trainer = Trainer(
        network.requires_grad_(),
        seed=STAGES.index(stage),
        data_size=sum(chip.labels.size for chip in floods),
        prior_std=1.0,
        device=choose_device("auto"),
        averaging_length=stage.steps // 10,
    )
    trainer.peak_rate *= stage.rate_share
    trainer.groups[0]["weight_decay"] = WEIGHT_DECAY
    trainer.optimiser = Muon(trainer.groups, network)
    for stretch in np.array_split(np.arange(stage.steps) / stage.steps, 12):
        trainer.adapting = stretch[0] >= stage.frozen_from
        loss = trainer.run(batch, Loss(1, "both", smooth=True), map(cosine, stretch))
        print(f"{current_process().name}: step {trainer.steps} of {stage.steps}, loss {loss:.4f}", flush=True)
    if stage.halved:
        draw_back(trainer.averaged, start)
    return trainer.averaged.cpu()


def train_without(groups: tuple[str, ...], data: Path, path: Path) -> None:
    """Write an uncalibrated model, unless it is there already."""
    if path.exists():
        return
    torch.set_num_threads(1)
    floods, sites = (
        [chip for chip in read_chips(data / table) if chip.group not in groups] for table in (FLOODS, SITES)
    )
    network = Network.seeded(DESCRIPTION.network, 0)
    for stage in STAGES:
        network = trained(network, stage, floods, sites)
    Model(DESCRIPTION, network).save(path)


def left_out_counts(folds: list[Model], floods: list[Chip], bands: int) -> dict[str, np.ndarray]:
    """For each flood, the `histograms` of its chips under the network that never saw it: as they are, and filtered."""
    counts = {}
    for groups, model in zip(FOLDS, folds):
        predictor = Predictor(model.network, 1, mixed=True)
        for group in groups:
            if plain := [chip for chip in floods if chip.group == group]:
                smooth = [chip._replace(image=filtered(chip.image.astype(np.float32), FILTER_PX)) for chip in plain]
                patches = (patch_of(c._replace(image=levelled(c.image[:bands])), bands) for c in plain + smooth)
                counts[group] = np.stack(np.split(histograms(predictor, patches), 2))
    return counts


def calibration_of(counts: dict[str, np.ndarray]) -> Calibration:
    """Fitted to all pixels, since users bring scenes with and without a speckle filter.

    But the maximum extent is set on unfiltered ones: to hold the channels that a filter has wiped out, it would have
    to take in a fifth of all land.
    """
    plain, smooth = np.concatenate(list(counts.values()), axis=1)
    pooled = calibrate(np.concatenate([plain, smooth]))
    widened = pooled.model_copy(update={"possible": recall_thresholds(plain.sum(0), pooled)})
    return with_area_error(widened, plain)


def calibrated(model: Model, full: dict[str, np.ndarray], reduced: dict[str, np.ndarray]) -> Model:
    """From the `left_out_counts` with and without VH."""
    variants = {
        "full": Variant(calibration=calibration_of(full)),
        "reduced": Variant(calibration=calibration_of(reduced)),
    }
    return Model(model.description.model_copy(update=variants), model.network)


def main(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    paths = [out / f"network_{name}.safetensors" for name in ("all", *range(len(FOLDS)))]
    with ProcessPoolExecutor() as pool:
        list(pool.map(train_without, [(), *FOLDS], repeat(data), paths))
    final, *folds = map(Model.load, paths)
    floods = [chip for chip in read_chips(data / FLOODS) if chip.clean]
    counts = [left_out_counts(folds, floods, bands) for bands in (2, 1)]
    calibrated(final, *counts).save(out / "water.safetensors")
    for i, (groups, model) in enumerate(zip(FOLDS, folds)):  # to score, so calibrated without their own floods too
        others = [{group: own for group, own in each.items() if group not in groups} for each in counts]
        calibrated(model, *others).save(out / f"without_{i}.safetensors")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
