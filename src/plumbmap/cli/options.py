"""Options made from the settings classes, in the groups that ``--help`` shows, and those that commands share."""

from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic.fields import FieldInfo

from plumbmap.settings.base import Group, Settings, group_of, takes_polygons

Decorator = Callable[[Any], Any]
WHOLE_ITEMS = ("vary", "fix", "before", "assets", "landmarks")
"""Repeated options whose values hold commas of their own."""


class GroupedOption(click.Option):
    """An option that belongs under a heading."""

    def __init__(self, *arguments: Any, group: Group, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.group = group


class GroupedCommand(click.Command):
    """A command whose help lists its options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for each group that has options."""
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for group in Group:
            members = [option for option in options if getattr(option, "group", Group.MAIN) is group]
            rows = [row for option in members if (row := option.get_help_record(ctx))]
            if rows:
                with formatter.section(group.value):
                    formatter.write_dl(rows)


def command(name: str, usage: str = "") -> Callable[[Callable[..., None]], click.Command]:
    """Declare a command. ``usage`` spells out the arguments that it takes as one list of files."""
    return click.command(name, cls=GroupedCommand, options_metavar=f"[OPTIONS] {usage}".strip())


def option(*names: str, group: Group = Group.MAIN, **how: Any) -> Decorator:
    """Declare an option that is no setting. ``how`` is passed on to click."""
    return click.option(*names, cls=GroupedOption, group=group, **how)


files = click.argument("files", nargs=-1, metavar="")
bands = option(
    "--band",
    group=Group.IMAGE,
    multiple=True,
    metavar="NAME=FILE",
    help="One band's file, in place of IMAGE or beside it. Repeat it.",
)
zones = option("--zones", metavar="FILE", help="Polygons to total the areas by.")
area = option("--area", metavar="FILE|W,S,E,N", help="Read and map only this: polygons, or a box in degrees.")
exclude = option("--exclude", metavar="FILE", help="Polygons or a mask of ground to report as not observed.")


def output(default: str | None = None) -> Decorator:
    """``--out`` and ``--overwrite``. Without a ``default`` to show, the folder is required."""
    text = f"Output folder. [default: {default}]" if default else "Output folder."
    folder = option("-o", "--out", metavar="DIR", required=default is None, help=text)
    overwrite = option("--overwrite", is_flag=True, help="Replace an earlier run's files in the output folder.")
    return lambda function: folder(overwrite(function))


def settings(kind: type[Settings]) -> Decorator:
    """An option for each setting of ``kind``, and ``--settings``."""
    saved = option("--settings", metavar="FILE", help="A run.json to repeat, or JSON settings to start from.")

    def decorate(function: Any) -> Any:
        function = saved(function)
        for name, field in reversed(kind.in_help_order().items()):
            function = _option_for(name, field)(function)
        return function

    return decorate


def _option_for(name: str, field: FieldInfo) -> Decorator:
    word = name.replace("_", "-")
    flag = f"--{word}"
    text = field.description or ""
    annotation = field.annotation
    if get_origin(annotation) in (Union, UnionType):
        annotation = get_args(annotation)[0]

    how: dict[str, Any]
    if takes_polygons(field):
        how = {"metavar": "FILE"}
    elif annotation is bool:
        how = {"is_flag": True}
        if field.default:
            flag += f"/--no-{word}"
    elif get_origin(annotation) is Literal:
        how = {"type": click.Choice(get_args(annotation))}
    elif get_origin(annotation) is tuple:
        how = {"multiple": True, "metavar": "TEXT" if name in WHOLE_ITEMS else "A,B"}
        if choices := get_args(get_args(annotation)[0]):
            text += f" From: {', '.join(choices)}."
    else:
        how = {"type": annotation}

    if field.default not in (None, ()) and field.default is not False:
        shown = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        text += f" [default: {shown}]"
    return option(flag, name, group=group_of(field), help=text, **how)


def typed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the user typed, so that defaults do not override ``--settings``."""
    context = click.get_current_context()
    given = {}
    for name, value in values.items():
        if context.get_parameter_source(name) is ParameterSource.DEFAULT:
            continue
        if isinstance(value, tuple) and name not in WHOLE_ITEMS:
            value = [item.strip() for text in value for item in text.split(",") if item.strip()]
        given[name] = value
    return given
