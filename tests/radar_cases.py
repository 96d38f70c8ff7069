"""Radar scenes, and what the starter model is given of them."""

import numpy as np
from common import PLACE
from scipy import ndimage

from plumbmap import synthetic
from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.models.reading import open_for
from plumbmap.settings import FloodSettings

BOTH = ("VV", "VH")
SIZE = 128
FLOOD = synthetic.flood(SIZE, seed=2)[0].values
POWER = 10 ** (FLOOD / 10)


def ground(vv, vh, seed=0, texture=1.3):
    """Even ground in dB, with the speckle of six looks."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(SIZE, SIZE)), 4)
    speckle = 10 * np.log10(rng.gamma(6, 1 / 6, (2, SIZE, SIZE)))
    return (np.reshape([vv, vh], (2, 1, 1)) + texture * fields / fields.std() + speckle).astype(np.float32)


DRY = ground(-9.5, -16)
SEA = ground(-15, -28, texture=0.3)


def radar(image, **options):
    """What the starter model is given."""
    scene = open_for(image, Model.load(STARTER).description, FloodSettings(**options)).bound(["vv", "vh"], ["vh"])
    return scene.read(scene.grid.window)


def same(found, expected, tolerance=1e-3):
    return found.shape == expected.shape and np.allclose(found, expected, atol=tolerance, equal_nan=True)


def without(values, where):
    values = values.copy()
    values[(slice(None), *where)] = np.nan
    return values


def coordinates(x="x", y="y"):
    return {x: PLACE.c + 10 * (np.arange(SIZE) + 0.5), y: PLACE.f - 10 * (np.arange(SIZE) + 0.5)}
