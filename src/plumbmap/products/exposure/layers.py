"""The user's features on a scene, with what the flood does to each. Maps and pages draw from these."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from plumbmap.codes import DRY, EXCLUDED, LIKELY, POSSIBLE, SURE

Kind = Literal["point", "line", "polygon"]
KINDS: tuple[Kind, ...] = ("point", "line", "polygon")
"""By dimension."""
STATES = {SURE: "sure", LIKELY: "likely", POSSIBLE: "possible", EXCLUDED: "unobserved", DRY: "dry"}
"""A feature's state is a code of the extent. Each of these outweighs those after it. Normal water counts as dry."""


@dataclass(frozen=True, eq=False)
class Stretches:
    """The wet parts of a layer's lines, cut wherever the state changes. Arrays have an item for each part."""

    shapes: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """LineStrings in the scene's (column, row) coordinates."""
    states: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    """POSSIBLE, LIKELY or SURE."""
    features: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The place in the layer's arrays of the line that each belongs to."""
    lengths: np.ndarray = field(default_factory=lambda: np.empty(0))
    """True metres, or pixels without georeferencing."""
    ranks: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """From 1, where to look first. Parts that follow each other without a dry gap share a rank."""
    zones: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """The name of the first zone that each lies in, or an empty string."""


@dataclass(frozen=True, eq=False)
class AssetLayer:
    """A layer's features of one kind that lie on or just around the scene. Arrays have an item for each feature."""

    name: str
    """As in ``exposure.csv``. A file that mixes kinds gives several layers of one name."""
    kind: Kind
    shapes: np.ndarray
    """In the scene's (column, row) coordinates: valid, perhaps multi-part, never empty, cut off beyond the scene."""
    labels: np.ndarray
    """Text to print beside each feature, or an empty string."""
    fields: pd.DataFrame
    """The user's own fields."""
    states: np.ndarray
    """Keys of `STATES`: the weightiest that any part of the feature has. All DRY if the layer is not counted."""
    ranks: np.ndarray
    """From 1, where to look first; 0 for features outside the maximum extent."""
    zones: np.ndarray
    """The name of the first zone that each belongs to, or an empty string. A line goes by its foremost stretch."""
    stretches: Stretches = field(default_factory=Stretches)
    counted: bool = True
    """False for landmarks, which are only drawn."""
