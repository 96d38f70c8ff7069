"""A settings class as the keywords of a public function, for ``help`` and ``inspect.signature``."""

import inspect
import textwrap
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from plumbmap.settings.base import Settings, group_of, takes_polygons

EXAMPLE = "\nExample:"
LINE_LENGTH = 112


def keywords[Function: Callable[..., object]](kind: type[Settings]) -> Callable[[Function], Function]:
    """Show each setting of ``kind`` in the signature and the docstring of a function that takes ``**options``.

    Editors and type checkers do not run this. They read the same settings from ``api/options.py``.
    """

    def describe(function: Function) -> Function:
        fields = kind.in_help_order()
        signature = inspect.signature(function)
        named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        options = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=type_text(field))
            for name, field in fields.items()
        ]
        function.__signature__ = signature.replace(parameters=named + options)  # type: ignore[attr-defined]
        prose, heading, example = (inspect.getdoc(function) or "").partition(EXAMPLE)
        function.__doc__ = f"{prose.rstrip()}\n{_sections(fields)}{heading}{example}"
        return function

    return describe


def type_text(field: FieldInfo) -> str:
    """The type that a setting accepts, as source code."""
    return "Vectors | None" if takes_polygons(field) else _source(field.annotation)


def meaning(field: FieldInfo) -> str:
    """What a setting does, and its default."""
    text = field.description or ""
    return text if "Default:" in text else f"{text} Default: {field.default!r}."


def _source(annotation: Any) -> str:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (Union, UnionType):
        return " | ".join(map(_source, arguments))
    if origin is Literal:
        return "Literal[{}]".format(", ".join(f'"{choice}"' for choice in arguments))
    if origin is tuple:
        return f"ListOrTuple[{_source(arguments[0])}]"
    return "None" if annotation is type(None) else annotation.__name__


def _sections(fields: dict[str, FieldInfo]) -> str:
    lines = []
    group = None
    for name, field in fields.items():
        if group_of(field) is not group:
            group = group_of(field)
            lines += ["", f"{group.value}:"]
        entry = f"{name} ({type_text(field)}): {meaning(field)}"
        lines += textwrap.wrap(entry, LINE_LENGTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
    return "\n".join(lines) + "\n"
