"""Jinja templates. Everything is escaped, so users' text stays text."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image


def figure(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return ", ".join(map(figure, value)) if isinstance(value, list | tuple) else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.3g}"


TEMPLATES = Environment(
    loader=PackageLoader("plumbmap.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.filters["figure"] = figure
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(**values)


def data_url(picture: np.ndarray | Image.Image, kind: str = "jpeg") -> str:
    buffer = io.BytesIO()
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    image.convert("RGB").save(buffer, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
