"""Other cameras, seasons and suns, made by program. Batches are ``(crop, 3, row, col)``, from 0 to 1."""

import torch
from torch.nn import functional as F


def uniform(image, low, high, channels=1):
    return torch.empty(len(image), channels, 1, 1).uniform_(low, high)


def some(image, share):
    """1 for about this share of the crops, 0 for the rest."""
    return (uniform(image, 0, 1) < share).float()


def blobs(image, size_px, cover):
    """Patches about ``size_px`` across with ragged rims, over roughly the share ``cover`` of each crop."""
    side = image.shape[-1]

    def noise(cell):
        coarse = torch.randn(len(image), 1, side // cell + 2, side // cell + 2)
        return F.interpolate(coarse, side, mode="bilinear")

    level = 0.7 * torch.special.ndtri(1 - cover)
    return ((noise(size_px) + 0.25 * noise(3) - level) * 8).clamp_(0, 1)


def recoloured(image):
    """Another gamma, saturation and mix of the bands."""
    image = image.clamp(min=0.004) ** uniform(image, -0.5, 0.5).exp()
    grey = image.mean(1, keepdim=True)
    saturation = uniform(image, -0.8, 0.6).exp() * (1 - some(image, 0.08))
    image = grey + (image - grey) * saturation
    mix = torch.eye(3) + 0.12 * torch.randn(len(image), 3, 3) * saturation[:, 0]
    return (mix @ image.flatten(2)).view_as(image)


def repainted(image, mask, share):
    """The class itself in another tone: asphalt for concrete, tiles for tin."""
    tone = uniform(image, -0.7, 0.6).exp() * uniform(image, -0.15, 0.15, 3).exp()
    soft = F.avg_pool2d(mask, 3, 1, 1)
    return image * (1 + (tone - 1) * soft * some(image, share))


def under_trees(image, share):
    """Crowns with the texture of another crop's background, and their shadows."""
    crowns = blobs(image, 10, uniform(image, 0.08, 0.45)) * some(image, share)
    shadows = crowns.roll(torch.randint(-5, 6, (2,)).tolist(), (2, 3))
    leaves = torch.rand(len(image), 1, image.shape[-1] // 2, image.shape[-1] // 2)
    leaves = F.interpolate(leaves, image.shape[-1], mode="bilinear") + 0.8 * blobs(image, 5, torch.tensor(0.5))
    green = torch.tensor([0.8, 1.0, 0.62]).view(3, 1, 1) * uniform(image, 0.85, 1.15, 3)
    canopy = (0.45 + 0.6 * leaves) * green * uniform(image, 0.15, 0.45)
    return (image * (1 - uniform(image, 0.3, 0.7) * shadows)).lerp(canopy, crowns)


def shaded(image, share):
    """Deep, bluish shadows."""
    shadows = blobs(image, 20, uniform(image, 0.1, 0.5)) * some(image, share)
    light = uniform(image, 0.25, 0.7) * torch.tensor([0.9, 1.0, 1.15]).view(3, 1, 1)
    return image * (1 + (light - 1) * shadows)


def refocused(image):
    """Softer or sharper, with sensor noise."""
    blurred = F.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
    grain = torch.randn_like(image[:, :1]) * uniform(image, 0, 0.025) * some(image, 0.4)
    return image.lerp(blurred, uniform(image, -0.8, 1)) + grain


def standardised(image):
    """As a job's scene is scaled by its own mean and spread, which are only roughly those of one crop in it."""
    mean = image.mean((2, 3), keepdim=True)
    std = image.std((2, 3), keepdim=True) + 0.02
    offset = uniform(image, -0.6, 0.6) + uniform(image, -0.2, 0.2, 3)
    return (image - mean) / std * uniform(image, -0.5, 0.3).exp() + offset
