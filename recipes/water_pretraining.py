"""The first stage of `water.py`: train a large teacher, have the compact network imitate it, finish on labels.

An interrupted run resumes. Stopping uses clean chips held out of the table.
"""

import logging
from dataclasses import replace
from unittest import mock

import numpy as np
import safetensors.torch
import torch
from torch.nn import functional as F
from water_teacher import untaught

import plumbmap
from plumbmap.api.train import _chips, _split, _untrained
from plumbmap.io.tables import read_table
from plumbmap.networks.network import choose_device, mixed_precision
from plumbmap.settings import TrainSettings
from plumbmap.training.crops import Batch, Crops, blurred
from plumbmap.training.fit import calibrated, fit
from plumbmap.training.losses import Loss
from plumbmap.training.trainer import Trainer, cosine

TEACHER = TrainSettings(steps=3200, levels=5, holdout=0.1, patience=12)
STUDENT = TEACHER.model_copy(update={"steps": 16_000, "optional_bands": ("VH",), "coarsest": 3})
LABEL_SHARE, FEATURE_SHARE, CROP, CHECK = 0.2, 0.2, 192, 500
LAST = {"steps": 3500, "holdout": TEACHER.holdout, "patience": 12, "coarsest": STUDENT.coarsest}
FINISHING_FROM = 11_000
CREDIT = "Model trained on Sen1Floods11 (Bonafilia, Tellman, Anderson and Issenberg 2020; Copernicus Sentinel-1 data)."


def watched(network):
    """The outputs of the decoder's levels in the latest forward pass."""
    outputs = {}
    for level, layer in enumerate(network.trunk.merge):
        layer.register_forward_hook(lambda _, __, output, level=level: outputs.update({level: output}))
    return outputs


def mosaic(crops, side):
    """One crop of ``side`` times the pixel size, made of ``side`` squared others."""
    small = F.interpolate(crops[: side**2], (CROP // side,) * 2, mode="bilinear", antialias=True)
    return torch.cat([torch.cat(list(row), -1) for row in small.split(side)], -2)[None]


def despeckled(batch, rng):
    """A quarter of the crops blurred, as by the speckle filter that many providers apply."""
    for i in np.flatnonzero(rng.random(len(batch.image)) < 0.25).tolist():
        image = batch.image[i]
        image[:2] = blurred(image[:2], image[2:3], rng) * image[2]
    return batch


class Lesson:
    """Batches labelled by the teacher, and a loss that also draws the student's decoder toward the teacher's."""

    def __init__(self, teacher, trainer, crops, inputs):
        self.teacher, self.device = teacher.drawn().to(trainer.device), trainer.device
        self.trainer, self.crops, self.inputs = trainer, crops, inputs
        self.theirs, self.ours = watched(self.teacher), watched(trainer.network)

    @property
    def finishing(self):
        return self.trainer.steps >= FINISHING_FROM

    def batch(self, rng):
        image, label, known, label_noise = self.crops(rng)
        with torch.no_grad(), mixed_precision(self.device):
            said = self.teacher(image.to(self.device)).float().sigmoid().cpu()
        valid = image[:, -1:]
        stack = torch.cat([image, valid, said.lerp(label, LABEL_SHARE * known * (label_noise == 0)), valid], 1)
        image, target, weight = torch.cat([stack, mosaic(stack, 2), mosaic(stack, 3)]).split([4, 1, 1], 1)
        for i in np.flatnonzero(rng.random(len(image)) < 0.2).tolist():
            image[i, self.inputs.optional_channels] = 0
        batch = Batch(image, target, weight, torch.zeros(len(image), 1, 1, 1))
        return despeckled(batch, rng) if self.finishing else batch

    def loss(self, logits, batch):
        apart = [F.mse_loss(self.ours[i][: len(theirs)].float(), theirs.float()) for i, theirs in self.theirs.items()]
        return Loss(1, smooth=self.finishing)(logits, batch) + FEATURE_SHARE * torch.stack(apart).mean()


@mock.patch("plumbmap.training.crops.DESPECKLED_SHARE", 0)  # the teacher sees the images as they are
def distilled(table, resnet, out):
    out.mkdir(parents=True, exist_ok=True)
    training, held = _split(_chips(read_table(table, labelled=True), TEACHER, None), [], TEACHER, None)
    plain = _untrained(training, held, TEACHER, None)[1]
    teacher = untaught(plain.network, resnet)
    if not (path := out / "teacher.safetensors").exists():
        fit(teacher, plain, training, held, TEACHER, out / "checkpoint.safetensors")[0].save(path)
    teacher.load_state_dict(safetensors.torch.load_file(path))

    student, description = _untrained(training, held, STUDENT, None)
    patches = [cell.patch(plain.inputs, plain.classes) for cell in training]
    anchors = np.concatenate([np.insert(cell.anchors, 0, i, axis=1) for i, cell in enumerate(training)])
    crops = Crops(patches.__getitem__, anchors, plain.inputs, CROP, 9, CROP // 2)
    trainer = Trainer(
        student, seed=1, data_size=sum(cell.pixels for cell in training), prior_std=STUDENT.prior_std,
        device=choose_device("auto"), averaging_length=STUDENT.steps // 25,
    )  # fmt: skip
    lesson = Lesson(teacher, trainer, crops, description.inputs)
    if (path := out / "student.safetensors").exists():
        trainer.restore(safetensors.torch.load_file(path))
    while trainer.steps < STUDENT.steps:
        loss = trainer.run(lesson.batch, lesson.loss, map(cosine, (trainer.steps + np.arange(CHECK)) / STUDENT.steps))
        safetensors.torch.save_file(trainer.state(), path)
        logging.info("Step %d: loss %.4f", trainer.steps, loss)

    unseen = [cell.patch(description.inputs, description.classes) for cell in held]
    crops = replace(crops, patch=lambda i: training[i].patch(description.inputs, description.classes))
    crops = replace(crops, inputs=description.inputs, coarsest=STUDENT.coarsest)
    description = description.model_copy(update={"classes": ("water",), "credit": CREDIT})
    return calibrated(trainer.averaged, description, lambda: iter(unseen), lambda rng: despeckled(crops(rng), rng))[0]


def pretrained(table, resnet, out):
    """The model that ``out`` holds, which is trained first if it is not there."""
    if not (out / "labels" / "model.safetensors").exists():
        plumbmap.train(table, None, out / "labels", model=distilled(table, resnet, out), **LAST)
    return plumbmap.Model.load(out / "labels")
