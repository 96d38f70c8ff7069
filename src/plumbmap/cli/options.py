"""Options made from the settings classes, and the arguments that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
from click.core import ParameterSource

from plumbmap.errors import InputError
from plumbmap.settings import Settings

Decorator = Callable[[Any], Any]
WHOLE_ITEMS = ("vary", "fix")
"""Repeated options whose values hold commas of their own."""

files = click.argument("files", nargs=-1, metavar="")
bands = click.option(
    "--band", multiple=True, metavar="NAME=FILE", help="One band's file, in place of IMAGE. Repeat it."
)
zones = click.option("--zones", metavar="FILE", help="Polygons to total the areas by.")
exclude = click.option("--exclude", metavar="FILE", help="Polygons or a mask of ground to report as not observed.")


def output(default: str | None = None) -> Decorator:
    text = "Output folder." + f" [default: {default}]" * bool(default)
    folder = click.option("-o", "--out", metavar="DIR", required=default is None, help=text)
    overwrite = click.option("--overwrite", is_flag=True, help="Replace the results in the output folder.")
    return lambda function: folder(overwrite(function))


def settings(kind: type[Settings]) -> Decorator:
    def decorate(function: Any) -> Any:
        function = click.option("--settings", metavar="FILE", help="A run.json, or JSON settings, to start from.")(
            function
        )
        for name, field in reversed(kind.model_fields.items()):
            flag, annotation = "--" + name.replace("_", "-"), field.annotation
            if get_origin(annotation) in (Union, UnionType):
                annotation = get_args(annotation)[0]
            text = field.description or ""
            how: dict[str, Any] = {"type": annotation}
            if annotation is bool:
                flag, how = flag + f"/--no-{flag[2:]}" * field.default, {"is_flag": True}
            elif get_origin(annotation) is Literal:
                how = {"type": click.Choice(get_args(annotation))}
            elif get_origin(annotation) is tuple:
                how = {"multiple": True, "metavar": "TEXT" if name in WHOLE_ITEMS else "A,B"}
                text += f" From: {', '.join(choices)}." if (choices := get_args(get_args(annotation)[0])) else ""
            if field.default not in (None, (), False):
                text += f" [default: {field.default[0] if isinstance(field.default, tuple) else field.default}]"
            function = click.option(flag, name, help=text, **how)(function)
        return function

    return decorate


def typed(options: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the user gave, so that defaults do not override ``--settings``."""
    context = click.get_current_context()
    given = {
        name: value for name, value in options.items() if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    for name, value in given.items():
        if isinstance(value, tuple) and name not in WHOLE_ITEMS:
            given[name] = [item.strip() for text in value for item in text.split(",") if item.strip()]
    return given


def image(paths: Sequence[str], band: Sequence[str]) -> Any:
    named = []
    for item in band:
        name, _, path = item.partition("=")
        if not name or not path:
            raise InputError(f"--band takes NAME=FILE, not {item!r}.")
        named.append({name: path})
    return paths[0] if len(paths) == 1 and not named else [*paths, *named]


def image_and_labels(paths: Sequence[str], band: Sequence[str]) -> tuple[Any, str | None]:
    """The last path is the labels, if any image is left without it."""
    if paths and (len(paths) > 1 or band):
        return image(paths[:-1], band), paths[-1]
    return image(paths, band), None
