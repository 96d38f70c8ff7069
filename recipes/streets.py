"""Town streets painted by program onto real ground.

The labelled roads are of one state, in early spring, and their lines are a metre or two off. These have exact centre
lines, and what those lack: wide carriageways, pavements, parked cars and the shadows of buildings.
"""

import math

import torch
from torch.nn import functional as F
from variation import some, uniform

TAUGHT_M = 11
"""The ground may hold unlabelled roads, so only this much beside a painted street is taught in full."""


def frame(image, pixel_size, angle):
    """Metres across and along a gently bending line near the middle of each crop."""
    steps = torch.arange(image.shape[-1]) - image.shape[-1] / 2
    x = (steps - uniform(image, -25, 25)) * pixel_size
    y = (steps[:, None] - uniform(image, -25, 25)) * pixel_size
    along = x * angle.cos() + y * angle.sin()
    across = y * angle.cos() - x * angle.sin()
    bend = uniform(image, -0.004, 0.004) * some(image, 0.4)
    return (across - bend * along**2) / (1 + (2 * bend * along) ** 2).sqrt(), along


def by_cell(image, position, channels=1):
    """A random value from 0 to 1 for each whole number of ``position``."""
    table = torch.rand(len(image), channels, 64)
    index = (position.floor().long() % 64).flatten(2).expand(-1, channels, -1)
    return table.gather(2, index).view(len(image), channels, *position.shape[2:])


def painted(image, pixel_size):
    """The crops with one street or two; their mask, the distance to a centre line in pixels, and what is taught."""

    def strip(position, middle, half_width):
        return ((half_width - (position - middle).abs()) / pixel_size + 0.5).clamp(0, 1)

    def surface(low, high):
        patches = F.interpolate(torch.randn(len(image), 1, 12, 12), image.shape[-1], mode="bilinear")
        grain = (image - F.avg_pool2d(image, 5, 1, 2, count_include_pad=False)).transpose(2, 3)
        tone = uniform(image, low, high) * uniform(image, 0.94, 1.06, 3)
        return tone * (1 + uniform(image, 0, 0.1) * patches) + uniform(image, 0.05, 0.35) * grain

    first = uniform(image, 0, 2 * math.pi)
    streets = []
    for angle, share in ((first, 1.0), (first + uniform(image, 1.0, 2.1), 0.55)):
        across, along = frame(image, pixel_size, angle)
        across = across + 1000 * (1 - some(image, share))
        if streets:  # half of the side streets end at the first
            across = across + 1000 * (streets[0][0] < 0) * some(image, 0.5)
        streets.append((across, along, uniform(image, 0.6, 2.1).exp()))
    asphalt = surface(0.17, 0.65)
    concrete = surface(0.35, 0.8)
    for across, along, half_width in streets:
        town = some(image, 0.7) * (half_width > 2.8)
        verge = uniform(image, -2, 4).clamp(min=0)
        grass = image.mean((2, 3), keepdim=True) * torch.tensor([0.9, 1, 0.7]).view(3, 1, 1)
        image = image.lerp(grass, strip(across, 0, half_width + verge) * uniform(image, 0, 0.8))
        for side in (-1, 1):
            pavement = uniform(image, 0.6, 1.7)
            walk = strip(across, side * (half_width + verge + pavement), pavement)
            image = image.lerp(concrete, walk * town * some(image, 0.8) * uniform(image, 0.5, 1))
            depth = 9 * by_cell(image, along / uniform(image, 4, 25)) - uniform(image, 3, 10)
            forecourt = strip(across, side * (half_width + depth), depth) * (depth > 0)
            image = image.lerp(asphalt * uniform(image, 0.75, 1.3), forecourt)
    roads = [strip(across, 0, half_width) for across, _, half_width in streets]
    mask = torch.maximum(*roads)
    image = image.lerp(asphalt, mask)
    for (across, along, half_width), other in zip(streets, roads[::-1]):
        image = image + strip(across, 0, 0.1) * (1 - other) * uniform(image, -0.2, 0.3).clamp(min=0) * (half_width > 3)
        for side in (-1, 1):
            place = along / 6 + uniform(image, 0, 1)
            taken = by_cell(image, place) < uniform(image, -0.3, 0.9) * (half_width > 3.3)
            car = strip(across, side * (half_width - 1.1), 0.9) * strip(place % 1 * 6, 3, 2.2) * taken * (1 - other)
            image = image.lerp(by_cell(image, place) ** 2 * 0.8 + 0.2 * by_cell(image, place, 3), car)
    across, along, half_width = streets[0]
    reach = uniform(image, 2, 16) * by_cell(image, along / uniform(image, 8, 30) + across * uniform(image, -0.05, 0.05))
    shadow = strip(across, half_width + 5, reach) * some(image, 0.45)
    image = image * (1 - shadow * uniform(image, 0.35, 0.75))
    distance = torch.minimum(*(across.abs() for across, _, _ in streets))
    taught = torch.maximum(*(strip(across, 0, half_width + TAUGHT_M) for across, _, half_width in streets))
    return image, mask, (distance / pixel_size).clamp(max=12), taught
