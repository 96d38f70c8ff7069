"""What a band is."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Kind = Literal["value", "elevation", "backscatter"]
UNITS = {"value": "", "elevation": "m", "backscatter": "dB"}
"""The unit in which each kind is read, whatever it is stored in."""


@dataclass(frozen=True)
class Band:
    """One quantity of a scene: ``unit`` is that of the values as read, and ``time`` is when they were acquired."""

    name: str
    kind: Kind = "value"
    unit: str = ""
    time: datetime | None = None
