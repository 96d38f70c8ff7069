"""Dropping small patches from the three extents."""

import numpy as np
from scipy import ndimage

from plumbmap.codes import LIKELY, POSSIBLE, SURE
from plumbmap.grid import Window
from plumbmap.inference.tile import Layers
from plumbmap.io.tile_store import TileStore

MAX_PATCH_PX = 1024


def sieved(store: TileStore, smallest: int, window: Window) -> Layers:
    """A tile's layers without patches of fewer than ``smallest`` pixels.

    The extents stay nested, since a patch of one lies inside a patch of the next that is at least as large. A patch
    that reaches the edge of a halo of ``smallest`` pixels is large enough, so tiles decide as the whole scene would.
    """
    outer = window.grown(smallest)
    around = store.read("extent", outer)[0]
    layers = {name: store.read(name, window) for name in store.bands}
    before = window.cut(around, outer)
    after = np.zeros(window.shape, np.uint8)
    for level in (POSSIBLE, LIKELY, SURE):
        patches, _ = ndimage.label((around >= level) & (around <= SURE))
        inner = window.cut(patches, outer)
        after += (inner > 0) & (np.bincount(patches.ravel())[inner] >= smallest)
    dropped = (before >= LIKELY) & (before <= SURE) & (after < LIKELY)
    layers["extent"][0] = np.where(before <= SURE, after, before)
    layers["confidence"][0, dropped] = 100 - np.minimum(layers["probability"][:, dropped].sum(0), 100)
    if "classes" in layers:
        layers["classes"][0, dropped] = 0
    return layers
