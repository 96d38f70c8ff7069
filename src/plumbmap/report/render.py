"""Jinja templates, and pictures to put in them. Everything is escaped, so users' text stays text."""

import base64
import io
import zlib
from collections.abc import Iterator

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from PIL import Image

from plumbmap import formatting

JPEG_QUALITY = 82
ZLIB_LEVEL = 3
NUMBERS_AT_ONCE = 100_000

TEMPLATES = Environment(
    loader=PackageLoader("plumbmap.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.filters["text"] = formatting.text
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def json_pieces(value: object) -> Iterator[str]:
    """As Jinja's ``tojson``, which makes six copies of its text, but a piece at a time. It takes flat arrays too."""
    if isinstance(value, dict):
        yield "{"
        for number, (key, item) in enumerate(value.items()):
            yield ("," if number else "") + _json(str(key)) + ":"
            yield from json_pieces(item)
        yield "}"
    elif isinstance(value, np.ndarray):
        yield "["
        for start in range(0, len(value), NUMBERS_AT_ONCE):
            yield ("," if start else "") + _json(value[start : start + NUMBERS_AT_ONCE].tolist())[1:-1]
        yield "]"
    else:
        yield _json(value)


def _json(value: object) -> str:
    return str(htmlsafe_json_dumps(value, **TEMPLATES.policies["json.dumps_kwargs"]))


TEMPLATES.filters["json_pieces"] = json_pieces


def render(template: str, **values: object) -> str:
    """Fill in one of the files in ``templates``."""
    return TEMPLATES.get_template(template).render(**values)


def data_url(picture: np.ndarray | Image.Image, kind: str = "jpeg") -> str:
    """A picture as a URL that holds it whole."""
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, kind, quality=JPEG_QUALITY)
    return encoded_url(buffer.getvalue(), f"image/{kind}")


def encoded_url(content: bytes, media_type: str) -> str:
    """The data URL of a file's content."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def deflated(content: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    """Bytes compressed, as text that a page's ``inflated`` reads."""
    compressor = zlib.compressobj(ZLIB_LEVEL, strategy=strategy)
    return base64.b64encode(compressor.compress(content) + compressor.flush()).decode()
