"""The recipe of the road, building and field models.

    python recipes/imagery.py road|building|field TILES RESNET OUT.safetensors

TILES holds roads.csv, buildings.csv and fields.csv. RESNET is model.safetensors of timm/resnet18.a1_in1k.
"""

import sys
from typing import NamedTuple

import numpy as np
import safetensors.torch
import streets
import teaching
import tiles
import torch
import variation

from plumbmap.networks.network import Network


class Recipe(NamedTuple):
    pixel_size: tuple[float, float]
    """Finest and coarsest pixel that is taught, in metres."""
    steps: int
    tree_share: float
    credit: str


RECIPES = {
    "road": Recipe(
        (0.5, 1.4),
        6000,
        0.4,
        "Model trained on Massachusetts Roads (Mnih 2013), and on streets in the Inria and WHU sets.",
    ),
    "building": Recipe((0.25, 0.8), 3500, 0.15, "Model trained on the Inria and WHU building sets."),
    "field": Recipe((1.0, 5.0), 2500, 0.0, "Model trained on NAIP imagery with outlines by Superlinear for Agoro."),
}
BANDS = [(name, "value", "") for name in ("red", "green", "blue")]
BLOCKS = {"layer1.0": "1.1", "layer1.1": "1.2", "layer2.0": "2.0", "layer2.1": "2.1", "layer3.0": "3.0"}
LAYERS = {
    "conv1": "first.conv", "bn1": "first.norm", "conv2": "second.conv", "bn2": "second.norm",
    "downsample.0": "bypass.conv", "downsample.1": "bypass.norm",
}  # fmt: skip


def from_imagenet(description, resnet):
    network = Network.seeded(description.network, 0)
    published = safetensors.torch.load_file(resnet)
    stem = published["conv1.weight"]
    published["conv1.weight"] = torch.cat([stem, torch.zeros_like(stem[:, :1])], 1)  # a channel for validity
    names = {"conv1": "0.conv", "bn1": "0.norm"}
    names |= {f"{a}.{b}": f"{BLOCKS[a]}.{LAYERS[b]}" for a in BLOCKS for b in LAYERS}
    state = {}
    for name, tensor in published.items():
        layer, _, part = name.rpartition(".")
        if layer in names:
            state[f"{names[layer]}.{part}"] = tensor
    network.trunk.stages.load_state_dict(state)
    return network


def sampler(ground, recipe):
    """Crops near the features, and their pixel sizes. Tiles with more of them are drawn more often."""
    places = [np.argwhere(tile.layers[-1] < 1)[::7] for tile in ground]
    chance = np.sqrt([len(own) for own in places])

    def draw(count, rng):
        crops = []
        sizes = np.exp(rng.uniform(*np.log(recipe.pixel_size), count))
        for i, size in zip(rng.choice(len(ground), count, p=chance / chance.sum()), sizes):
            tile = ground[i]
            zoom = size / tile.pixel_size
            centre = places[i][rng.integers(len(places[i]))] + (rng.uniform(-30, 30, 2) * zoom).astype(int)
            margin = min(int(36 * zoom), 120)
            centre = np.clip(centre, margin, np.subtract(tile.layers.shape[1:], margin))
            crops.append(teaching.crop(tile.layers, centre, zoom, rng))
        return torch.stack(crops).split([3, 1, 1, 1], 1), torch.tensor(sizes).float().view(-1, 1, 1, 1)

    return draw


def batches(recipe, sources):
    """``sources`` are pairs of a number of crops and a function that draws them."""

    def draw(rng):
        parts = [source(count, rng) for count, source in sources]
        image, mask, distance, taught, valid = map(torch.cat, zip(*parts))
        image = variation.under_trees(image, recipe.tree_share)
        image = variation.shaded(image, 0.3)
        image = variation.refocused(variation.recoloured(image))
        image = image.lerp((image * valid).sum((2, 3), True) / valid.sum((2, 3), True), 1 - valid)
        batch = teaching.batch_of(variation.standardised(image), mask, distance, valid)
        return batch._replace(weight=batch.weight * taught.clamp(min=0.2))

    return draw


def labelled(ground, recipe):
    crops = sampler(ground, recipe)

    def draw(count, rng):
        (image, mask, distance, valid), _ = crops(count, rng)
        return variation.repainted(image, mask, 0.25), mask, distance, torch.ones_like(valid), valid

    return draw


def painted(backgrounds, recipe):
    crops = sampler(backgrounds, recipe)

    def draw(count, rng):
        (image, _, _, valid), sizes = crops(count, rng)
        return *streets.painted(image, sizes), valid

    return draw


def sources(feature, folder):
    def training_tiles(name):
        return [tiles.load(*paths, name) for paths in tiles.rows(folder, name, held_out=False)]

    recipe = RECIPES[feature]
    own = labelled(training_tiles(feature), recipe)
    if feature != "road":
        return [(teaching.BATCH, own)]
    towns = labelled([tiles.widened(tile) for tile in tiles.town_streets(folder)], recipe)
    made = painted([tiles.widened(tile) for tile in training_tiles("building")], recipe)
    return [(teaching.BATCH - 5, own), (2, towns), (3, made)]


if __name__ == "__main__":
    feature, folder, resnet, out = sys.argv[1:]
    recipe = RECIPES[feature]
    description = teaching.describe(feature, BANDS, "residual", (64, 128, 256), recipe.pixel_size, recipe.credit)
    draw = batches(recipe, sources(feature, folder))
    teaching.teach(from_imagenet(description, resnet), description, draw, recipe.steps, out, realign=feature == "road")
