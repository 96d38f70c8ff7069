"""The recipe of the starter water model.

    python recipes/water.py DATA RESNET OUT

DATA holds water/train.csv and radar/still.csv. RESNET is model.safetensors of timm/resnet18.a1_in1k on the Hugging Face
hub. One network is trained from nothing without each fold of floods and sites. Another is pretrained, then trained on
everything. It is calibrated on what the others make of the floods that they never saw, and is written to
OUT/water.safetensors. Networks that OUT already holds are not trained again. It never reads water/val.csv.
"""

from __future__ import annotations

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import torch
from backscatter import UNKNOWN, Chip, Simulator, levelled
from water_folds import FOLDS
from water_pretraining import pretrained

from plumbmap.models.channels import InputBand, Inputs, Scaling
from plumbmap.models.model import Calibration, Description, Model, Variant
from plumbmap.networks.network import Architecture, Network, choose_device
from plumbmap.networks.sampling import Predictor
from plumbmap.training.crops import Batch, Patch
from plumbmap.training.dataset import LABEL_NOISE
from plumbmap.training.held_out import calibrate, histograms, recall_thresholds
from plumbmap.training.losses import Loss
from plumbmap.training.trainer import Trainer, cosine

FOLD_STEPS = 2700
STEPS = 4800
CONTINUING_RATE_SHARE = 0.3
CROPS = 6
VV_ALONE_SHARE = 0.2
LEAST_WATER_PX = 50_000
"""A flood with less water than this in its clean chips counts for less."""
INPUTS = Inputs(
    bands=(
        InputBand(name="vv", kind="backscatter", unit="dB"),
        InputBand(name="vh", kind="backscatter", unit="dB", optional=True),
    ),
    scaling=(Scaling(low=-30, high=3, mean=-10.24, std=3.72), Scaling(low=-35, high=-2, mean=-16.84, std=4)),
)
DESCRIPTION = Description(
    network=Architecture(name="compact", uncertainty="fast", widths=(16, 32, 48, 64, 96), inputs=4, outputs=1),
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


def trained(floods: list[Chip], sites: list[Chip], start: Network | None) -> Model:
    """An uncalibrated model."""
    steps = STEPS if start else FOLD_STEPS
    rate_share = CONTINUING_RATE_SHARE if start else 1
    simulator = Simulator(floods, sites)

    def batch(rng: np.random.Generator) -> Batch:
        patches = [patch_of(simulator(rng), 1 if rng.random() < VV_ALONE_SHARE else 2) for _ in range(CROPS)]
        return Batch(*map(torch.cat, zip(*map(Batch.of, patches))))

    trainer = Trainer(
        start or Network.seeded(DESCRIPTION.network, 0),
        seed=0,
        data_size=sum(chip.labels.size for chip in floods),
        prior_std=1.0,
        device=choose_device("auto"),
        averaging_length=steps // 10,
    )
    for stretch in np.array_split(np.arange(steps) / steps, 12):
        loss = trainer.run(batch, Loss(1, "both", smooth=True), [rate_share * cosine(done) for done in stretch])
        logging.info("Step %d of %d: loss %.4f", trainer.steps, steps, loss)
    return Model(DESCRIPTION, trainer.averaged.cpu())


def trained_without(
    groups: tuple[str, ...], floods: list[Chip], sites: list[Chip], path: Path, start: Network | None = None
) -> Model:
    """The model at ``path``, which is trained first if it is not there."""
    if not path.exists():
        kept = ([chip for chip in chips if chip.group not in groups] for chips in (floods, sites))
        trained(*kept, start).save(path)
    return Model.load(path)


def left_out_counts(folds: list[Model], floods: list[Chip], bands: int) -> dict[str, np.ndarray]:
    """For each flood, the `histograms` of its clean chips under the network that never saw it."""
    counts = {}
    for groups, model in zip(FOLDS, folds):
        predictor = Predictor(model.network, 1, mixed=True)
        for group in groups:
            images = [(levelled(chip.image[:bands]), chip) for chip in floods if chip.group == group and chip.clean]
            if images:
                patches = (patch_of(chip._replace(image=image), bands) for image, chip in images)
                counts[group] = histograms(predictor, patches)
    return counts


def calibration_of(counts: dict[str, np.ndarray]) -> Calibration:
    """Fitted to all pixels. But the maximum extent must hold the next flood, so there each flood counts alike."""
    pooled = calibrate(np.concatenate(list(counts.values())))
    floods = [by_chip.sum(0) for by_chip in counts.values()]
    balanced = sum(flood / max(flood[1].sum(), LEAST_WATER_PX) for flood in floods)
    return pooled.model_copy(update={"possible": recall_thresholds(np.asarray(balanced), pooled)})


def calibrated(model: Model, full: dict[str, np.ndarray], reduced: dict[str, np.ndarray]) -> Model:
    """From the `left_out_counts` with and without VH."""
    variants = {
        "full": Variant(calibration=calibration_of(full)),
        "reduced": Variant(calibration=calibration_of(reduced)),
    }
    return Model(model.description.model_copy(update=variants), model.network)


def main(data: Path, resnet: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    floods = read_chips(data / "water" / "train.csv")
    sites = read_chips(data / "radar" / "still.csv")
    folds = [trained_without(groups, floods, sites, out / f"network_{i}.safetensors") for i, groups in enumerate(FOLDS)]
    start = pretrained(data / "water" / "train.csv", resnet, out / "pretraining")
    final = trained_without((), floods, sites, out / "network_all.safetensors", start.network)
    counts = [left_out_counts(folds, floods, bands) for bands in (2, 1)]
    calibrated(final, *counts).save(out / "water.safetensors")
    for i, (groups, model) in enumerate(zip(FOLDS, folds)):  # to score, so calibrated without their own floods too
        others = [{group: own for group, own in each.items() if group not in groups} for each in counts]
        calibrated(model, *others).save(out / f"without_{i}.safetensors")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    main(*map(Path, sys.argv[1:]))
