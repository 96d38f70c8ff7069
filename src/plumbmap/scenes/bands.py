"""What a band is, and what its name says about it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Kind = Literal["value", "elevation", "backscatter"]
UNITS = {"value": "", "elevation": "m", "backscatter": "dB"}
"""The unit in which each kind is read, whatever it is stored in."""

POLARISATIONS = ("vv", "vh", "hh", "hv")
CO_POLARISED = ("vv", "hh")
COLOURS = ("red", "green", "blue")
ELEVATION = "elevation"
"""The name of a DEM that has no other."""

NOT_BACKSCATTER = {"mask", "coh", "coherence", "phase", "ratio", "std", "diff", "angle", "texture"}
TIME_WORDS = {"pre", "before", "ref", "reference", "post", "after", "during"}
DEM_WORDS = {"elevation", "elev", "dem", "dtm", "dsm", "height", "altitude"}
SHADING_WORDS = {"hillshade", "hillshaded", "hillshading", "shade", "shaded", "shadedrelief", "hs"}
DERIVED_WORDS = {
    "slope", "aspect", "curvature", "tpi", "tri", "twi", "roughness", "intensity", "mask", "error", "diff",
    "rgb", "color", "colour", "flow", "accumulation",
}  # fmt: skip
OBJECT_WORDS = {"canopy", "tree", "trees", "forest", "vegetation", "veg", "building", "buildings", "object", "above"}


@dataclass(frozen=True)
class Band:
    """One quantity of a scene: ``unit`` is that of the values as read, and ``time`` is when they were acquired."""

    name: str
    kind: Kind = "value"
    unit: str = ""
    time: datetime | None = None


def words(text: str) -> list[str]:
    """The runs of letters and digits, in lower case."""
    return re.findall(r"[a-z0-9]+", text.lower())


def unnamed(position: int) -> str:
    """What stands in for the name of a band that has none."""
    return f"band{position + 1}"


def is_unnamed(name: str) -> bool:
    """Whether a name only stands in for one."""
    return name.startswith("band") and name[4:].isdigit()


def polarisation(text: str) -> str | None:
    """The polarisation of which ``text`` names the backscatter. In ``VV+VH_VH`` it is the one that is repeated."""
    if NOT_BACKSCATTER & set(words(text)[-2:]):
        return None
    ranked = Counter(word for word in words(text) if word in POLARISATIONS).most_common(2)
    if not ranked or (len(ranked) == 2 and ranked[0][1] == ranked[1][1]):
        return None
    return ranked[0][0]


def derived_from_heights(text: str) -> str | None:
    """What ``text`` names, if that is made from heights but is no DEM: a hillshade, a slope, the height of trees."""
    found = words(text)
    if SHADING_WORDS & set(found):
        return "hillshade"
    if is_object_height(text):
        return "canopy_height" if {"canopy", "chm"} & set(found) else "object_height"
    places = [i for i, word in enumerate(found) if word in DEM_WORDS]
    if not places:
        return None
    return next((word for word in found[places[-1] :] if word in DERIVED_WORDS), None)


def is_object_height(text: str) -> bool:
    """Whether ``text`` names a height above the ground, for which 0 is the commonest value."""
    found = set(words(text))
    return bool(found & {"chm", "ndsm"} or ("height" in found and found & OBJECT_WORDS))


def kind_of(name: str) -> Kind:
    """The kind that a name suggests."""
    if polarisation(name):
        return "backscatter"
    if DEM_WORDS & set(words(name)) and not derived_from_heights(name):
        return "elevation"
    return "value"


def surface_of(name: str) -> str:
    """Which surface a DEM's name says it is: "dtm" is bare ground, "dsm" has trees and roofs, or `ELEVATION`."""
    return next((word for word in reversed(words(name)) if word in ("dtm", "dsm")), ELEVATION)


def band_name(text: str) -> str:
    """A name in lower case, with ``Sigma0_VV`` and the like cut to the polarisation."""
    return polarisation(text) or text.strip().lower()


def band_names(texts: Sequence[str]) -> list[str]:
    """Names for bands that belong together. They stay whole where cutting them would lose a difference."""
    radar = [text for text in texts if polarisation(text)]
    times = {tuple(word for word in words(text) if _tells_time(word)) for text in radar}
    if len(times) > 1 or len({polarisation(text) for text in radar}) < len(radar):
        return [text.strip().lower() for text in texts]
    return [band_name(text) for text in texts]


def _tells_time(word: str) -> bool:
    return word in TIME_WORDS or bool(re.search(r"20\d\d", word))


def listed(names: Sequence[str]) -> str:
    """Names as a message shows them."""
    return ", ".join(name.upper() if name in POLARISATIONS else name for name in names)
