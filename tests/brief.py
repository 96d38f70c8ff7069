"""Runs that only need to reach their end."""

import numpy as np
from common import raster

from plumbmap import synthetic
from plumbmap.settings import RefineSettings


def make_brief(monkeypatch):
    """Shrink the generated scenes, and refine in one round of two steps where a call does not say."""
    monkeypatch.setattr(synthetic.streams, "__defaults__", (128, *synthetic.streams.__defaults__[1:]))
    monkeypatch.setattr(synthetic.flood, "__defaults__", (64, *synthetic.flood.__defaults__[1:]))
    resolve = RefineSettings.resolve
    monkeypatch.setattr(
        RefineSettings, "resolve", lambda saved, options: resolve(saved, {"rounds": 1, "steps": 2, **options})
    )


def small_radar(path, seed=2, bands=2, size=64, **how):
    """A flooded valley, with VV and VH or with VV alone."""
    values = np.array(synthetic.flood(size, seed)[0].values[:bands])
    return raster(path, values, ("VV", "VH")[:bands], **how)
