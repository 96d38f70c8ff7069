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
REALIGN_FROM = 0.25
"""Of the training: by then the network can judge its labels."""
REALIGN_PX = 2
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


def realigned_loss(logits, batch):
    """The loss against each crop's labels moved by up to two pixels to where the network sees them.

    Crops are turned at random, so the network cannot drift to one side; it only stops blurring its lines to suit
    labels that are off.
    """
    moves = np.array(list(np.ndindex(2 * REALIGN_PX + 1, 2 * REALIGN_PX + 1)))
    labels = F.pad(torch.cat([batch.target, batch.weight], 1), (REALIGN_PX,) * 4, mode="replicate")
    moved = [labels[..., row : row + CROP_PX, col : col + CROP_PX] for row, col in moves]
    seen = logits.detach()[:, 1].sigmoid() * batch.weight[:, 0]
    overlap = torch.stack([(own[:, 1] * seen).sum((1, 2)) / own[:, 1].sum((1, 2)).clamp(min=1) for own in moved], 1)
    preference = torch.tensor(1 - 0.02 * ((moves - REALIGN_PX) ** 2).sum(1), device=overlap.device)
    chosen = torch.stack([moved[best][i] for i, best in enumerate((overlap * preference).argmax(1))])
    return Loss(1)(logits, batch._replace(target=chosen[:, :2], weight=batch.weight * chosen[:, 2:]))


def teach(network: Network, description, batches, steps, out, realign=False):
    """Train, and write the model to ``out``."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.manual_seed(0)
    trainer = Trainer(
        network, seed=0, data_size=1e7, prior_std=1.0, device=choose_device("auto"), averaging_length=steps // 20
    )
    for start in range(0, steps, REPORT_EVERY):
        done = np.arange(start, min(start + REPORT_EVERY, steps)) / steps
        loss = trainer.run(
            batches, realigned_loss if realign and done[0] > REALIGN_FROM else Loss(1), map(cosine, done)
        )
        logging.info("Step %d: loss %.4f", trainer.steps, loss)
        Path(out).write_bytes(Model(description, trainer.averaged).to_bytes(half=True))
