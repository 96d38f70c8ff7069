"""Radar products that are known by their file names, and what their providers say of them."""

import re
from dataclasses import dataclass

from plumbmap.scenes.source import Source

NEEDED = "Use a calibrated, terrain-corrected (RTC) product, such as OPERA RTC-S1 or ASF HyP3 RTC."

ZERO_IS_GOOD = (0,)
"""OPERA and SNAP: 1, 2 and 3 are shadow, layover or both."""
ONE_IS_GOOD = (1,)
"""Digital Earth Africa: 0 is no data, and 2 is in or near shadow."""
NONZERO_IS_GOOD = tuple(range(1, 256))
"""Sentinel Hub's dataMask, in any scaling."""
HYP3_GOOD = tuple(code for code in range(256) if not code & (4 | 16))
"""HyP3: 1 is good and 2 a steep slope; bit 4 is layover and bit 16 shadow."""

MASK_BANDS = {
    "datamask": NONZERO_IS_GOOD,
    "shadowmask": ZERO_IS_GOOD,
    "layovershadowmask": ZERO_IS_GOOD,
    "lsmap": HYP3_GOOD,
}
"""The good codes of bands with these names, less any punctuation. A band named just ``mask`` may be any of them."""


@dataclass(frozen=True)
class Product:
    """A provider's way of delivering Sentinel-1."""

    name: str
    pattern: str
    """Found in the path of each of its files, ignoring case."""
    storage: str | None = None
    mask: str | None = None
    """How the name of the mask's file starts. ``{head}`` is what precedes the polarisation in a band's file name."""
    good: tuple[int, ...] = ()
    refusal: str | None = None


_HYP3 = r"_RTC\d\d_[A-Z]_[gs]{}[uw][nf][ec][dm]_[^/]*$"
_BROWSER = r"Sentinel-1_[^/]*"
PRODUCTS = (
    Product("OPERA RTC-S1", r"/OPERA[_-][^/]*$", "power", "{head}mask", ZERO_IS_GOOD),
    Product("ASF HyP3 RTC", _HYP3.format("p"), "power", "{head}ls_map", HYP3_GOOD),
    Product("ASF HyP3 RTC", _HYP3.format("a"), "amplitude", "{head}ls_map", HYP3_GOOD),
    Product("ASF HyP3 RTC", _HYP3.format("d"), "db", "{head}ls_map", HYP3_GOOD),
    Product("Digital Earth Africa", r"/s1_rtc_\w+_[NS]\d\d[EW]\d{3}_[^/]*$", "power", "{head}MASK", ONE_IS_GOOD),
    Product("Planetary Computer", r"iw-(vv|vh|hh|hv)\.rtc[^/]*$", "power"),
    Product("Earth Engine", r"S1_GRD_FLOAT[^/]*$", "power"),
    Product("Earth Engine", r"COPERNICUS_S1_GRD[^/]*$", "db"),
    Product(
        "Copernicus Browser",
        _BROWSER + r"-[ _](decibel|linear)[ _]gamma0[^/]*$",
        refusal="is stretched and clipped for display. Download the Raw VV and VH bands as 32-bit float TIFF instead.",
    ),
    Product("Copernicus Browser", _BROWSER + r"\(Raw\)[^/]*$", "power"),
    Product("SNAP", r"\.data/(sigma|gamma|beta)0_[^/]*$", "power", "layover_shadow_mask", ZERO_IS_GOOD),
)
RENAMED_MASKS = (("{head}ls_map", HYP3_GOOD), ("{head}layover_shadow_mask", ZERO_IS_GOOD))
"""Masks whose own names tell their codes, whatever the rest of the product is called."""

OTHER_SATELLITES = {
    "ALOS PALSAR": r"alos-?\d?|palsar-?\d?|alpsrp\d+|alos2\d+|ap_\d{5}_(fb[sd]|plr)|[ns]\d\d[ew]\d{3}_\d+_sl",
    "Capella": r"capella",
    "COSMO-SkyMed": r"csks\d|csg_ssar\d|cosmo-?skymed",
    "Envisat": r"envisat|asa_(im|ws|ap)[a-z]",
    "Gaofen-3": r"gf-?3[bc]?|gaofen",
    "ICEYE": r"iceye",
    "NISAR": r"nisar",
    "NovaSAR": r"novasar",
    "RADARSAT": r"radarsat-?\d?|^rs2|^rcm\d?",
    "RISAT": r"risat-?\d?|eos-?04",
    "SAOCOM": r"saocom\w*|eol1[a-d]sarsao\w+",
    "TerraSAR-X": r"terrasar-?x?|tandem-?x|t[sd]x-?1?|paz1_sar",
    "UAVSAR": r"uavsar",
    "Umbra": r"umbra",
}
SATELLITE_TAGS = ("platform", "mission", "mission_id", "satellite", "satellite_identifier", "constellation", "sensor")


def product_of(source: Source) -> Product | None:
    """The first known product that fits the source's path."""
    return next((product for product in PRODUCTS if re.search(product.pattern, source.place, re.IGNORECASE)), None)


def other_satellite(source: Source) -> str | None:
    """The satellite that a source's tags or name give, unless that is Sentinel-1."""
    tagged = [source.tags.get(key, "") for key in SATELLITE_TAGS]
    for text in [*tagged, source.label]:
        if _mentions(r"s1[a-d]?|sentinel[-_ ]?1[a-d]?", text):
            return None
        for name, pattern in OTHER_SATELLITES.items():
            if _mentions(pattern, text):
                return name
    return None


def _mentions(pattern: str, text: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9])({pattern})(?![a-z0-9])", text.lower()))
