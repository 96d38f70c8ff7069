"""Elements of a KML 2.2 document, in the order that its schema wants. The user's text stays text."""

import html
import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from plumbmap.grid import Bounds

NAMESPACE = "http://www.opengis.net/kml/2.2"
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
PIN = "pin.png"
"""A white picture in the KMZ, which each style tints. The default pin would be fetched from the network."""


def add(parent: Element, tag: str, **children: object) -> Element:
    """A new element, with a child that holds each text."""
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = NOT_IN_XML.sub(" ", str(value))
    return element


def description(lines: Iterable[str]) -> str:
    """Viewers read a description as HTML, and replace ``$[...]`` in it."""
    return "<br/>".join(html.escape(line).replace("$", "&#36;") for line in lines if line)


def add_style(document: Element, name: str, colour: str, width_px: int) -> None:
    """For lines and points. Its balloon leaves out the name, which viewers would read as HTML there."""
    backwards = f"ff{colour[5:7]}{colour[3:5]}{colour[1:3]}"  # opacity, blue, green, red
    style = SubElement(document, "Style", id=name)
    add(add(style, "IconStyle", color=backwards, scale=0.6), "Icon", href=PIN)
    add(style, "LineStyle", color=backwards, width=width_px)
    add(style, "BalloonStyle", text="$[description]")


def add_placemark(parent: Element, name: str, lines: Iterable[str], style: str, degrees: np.ndarray) -> None:
    """A point or a line, from its longitudes and latitudes."""
    placemark = add(parent, "Placemark", name=name, description=description(lines), styleUrl=f"#{style}")
    coordinates = " ".join(f"{(x + 180) % 360 - 180:.6f},{y:.6f}" for x, y in degrees.tolist())
    if len(degrees) == 1:
        add(placemark, "Point", coordinates=coordinates)
    else:
        add(placemark, "LineString", tessellate=1, coordinates=coordinates)


def add_overlay(parent: Element, name: str, path: str, bounds: Bounds) -> None:
    """A picture that is laid between two meridians and two parallels."""
    west, south, east, north = (f"{degrees:.8f}" for degrees in bounds)
    overlay = add(parent, "GroundOverlay", name=name)
    add(overlay, "Icon", href=path)
    add(overlay, "LatLonBox", north=north, south=south, east=east, west=west)
