"""What every feature model's recipe shares: crops at any angle and scale, the training run, and the file."""

import logging
import math
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from plumbmap.models.channels import InputBand, Inputs, Scaling
from plumbmap.models.model import Description, Model
from plumbmap.networks.network import Architecture, Network, choose_device
from plumbmap.training.crops import Batch
from plumbmap.training.losses import Loss
from plumbmap.training.trainer import Trainer, cosine

CROP_PX = 96
BATCH = 14
TRACE_SIGMA_PX = 1.2
"""The centre line or outline is taught as a bell of this width."""
REPORT_EVERY = 500


def crop(layers, centre, zoom, rng):
    """Around the (row, col) ``centre``, turned and flipped, with ``zoom`` source pixels to a pixel; and validity."""
    reach = math.ceil(CROP_PX * zoom * 0.71) + 1
    top, left = np.maximum(np.asarray(centre) - reach, 0)
    part = torch.from_numpy(layers[:, top : centre[0] + reach, left : centre[1] + reach]).float()
    part = torch.cat([part, torch.ones_like(part[:1])])
    angle = rng.uniform(0, 2 * math.pi)
    flip = rng.choice([-1, 1])
    turn = zoom * np.array([[flip * math.cos(angle), -math.sin(angle)], [flip * math.sin(angle), math.cos(angle)]])
    steps = torch.arange(CROP_PX) - CROP_PX / 2
    xy = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1) @ torch.tensor(turn.T, dtype=torch.float32)
    xy += torch.tensor([centre[1] - left, centre[0] - top])
    grid = xy / torch.tensor(part.shape[:0:-1]) * 2 - 1
    sampled = F.grid_sample(part[None], grid[None], align_corners=False)[0]
    sampled[-2] *= 1 / zoom  # the distance is in pixels
    return sampled


def batch_of(channels, mask, distance, valid):
    valid = (valid > 0.99).float()
    trace = torch.exp(-((distance / TRACE_SIGMA_PX) ** 2) / 2)
    image = torch.cat([channels * valid, valid], 1)
    return Batch(image, torch.cat([mask, trace], 1), valid, torch.zeros(len(image), 1, 1, 1))


def describe(feature, bands, network, widths, pixel_size, credit):
    """The scaling is a placeholder: each job's own scene sets it."""
    inputs = tuple(InputBand(name=name, kind=kind, unit=unit) for name, kind, unit in bands)
    scaling = (Scaling(low=-4, high=4, mean=0, std=1),) * 3
    return Description(
        network=Architecture(name=network, uncertainty="fast", widths=widths, inputs=4, outputs=2),
        inputs=Inputs(bands=inputs, scaling=scaling),
        classes=(feature,),
        pixel_size=pixel_size,
        traces=True,
        credit=credit,
    )


def teach(network: Network, description, batches, steps, out):
    """Train, and write the model to ``out``."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.manual_seed(0)
    trainer = Trainer(
        network, seed=0, data_size=1e7, prior_std=1.0, device=choose_device("auto"), averaging_length=steps // 20
    )
    for start in range(0, steps, REPORT_EVERY):
        done = np.arange(start, min(start + REPORT_EVERY, steps)) / steps
        loss = trainer.run(batches, Loss(1), map(cosine, done))
        logging.info("Step %d: loss %.4f", trainer.steps, loss)
        Path(out).write_bytes(Model(description, trainer.averaged).to_bytes(half=True))
