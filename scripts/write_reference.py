"""Write ``docs/reference/`` from the code. Run it after changing an option, a summary or a public docstring."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import click
import griffe
from pydantic.fields import FieldInfo

import plumbmap
from plumbmap.cli import app
from plumbmap.settings.base import Group

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `python scripts/write_reference.py`. Change the code, not this page. -->"
BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
DICTIONARIES = ("runs.record", "runs.summaries", "api.inspect")
"""The modules whose typed dictionaries reach the user."""
GENERATORS = (
    "tutorial.write_town",
    "tutorial.write_floodplain",
    "synthetic.streams",
    "synthetic.buildings",
    "synthetic.flood",
    "synthetic.misplace",
)

Blocks = Iterator[str]
"""Headings, paragraphs and tables, in Markdown."""


@cache
def package() -> griffe.Module:
    """The source as parsed, which alone has the docstrings of attributes."""
    return griffe.load("plumbmap", search_paths=[Path(plumbmap.__file__).parents[1]])


def prose(text: str) -> str:
    """A docstring's paragraph as one line of Markdown."""
    line = " ".join(text.replace("``", "`").split())
    return re.sub(r"(?<![`\w])(--[a-z][\w-]*)(?=(?:[^`]*`[^`]*`)*[^`]*$)", r"`\1`", line)  # options outside backticks


def meaning(member: griffe.Object) -> str:
    """The first paragraph of a member's docstring. No public member may lack one."""
    if not member.docstring:
        raise ValueError(f"{member.path} needs a docstring, for the reference.")
    return prose(member.docstring.value.split("\n\n")[0])


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def links(names: Iterable[str]) -> str:
    """A line of links to headings of the same page."""
    return " · ".join(f"[`{name}`](#{name.lower().replace('.', '')})" for name in names)


def commands_page() -> Blocks:
    """Every command and option, as ``--help`` has them, with their limits."""
    yield "# Commands"
    yield links(app.commands)
    yield prose(app.help) + " `plumbmap COMMAND --help` prints the same options."
    for name, command in app.commands.items():
        context = click.Context(command)
        yield f"## {name}"
        yield f"```text\n{' '.join(['plumbmap', name, *filter(None, command.collect_usage_pieces(context))])}\n```"
        yield prose(command.help)
        if name == "inspect":
            yield shared_options(command, app.commands["refine"])
            continue
        fields = getattr(plumbmap, f"{name.capitalize()}Settings").model_fields
        for group in Group:
            options = [each for each in command.params if getattr(each, "group", None) is group and not each.hidden]
            rows = [option_row(each, context, fields.get(each.name)) for each in options]
            if rows:
                yield table([group.value, ""], rows)


def shared_options(command: click.Command, other: click.Command) -> str:
    """A sentence for a command whose options are all among another's."""
    own = {each.opts[-1] for each in command.params}
    others = {each.opts[-1] for each in other.params}
    assert own <= others
    lacking = ", ".join(f"`{name}`" for name in sorted(others - own))
    return f"It takes the options of {links([other.name])}, except {lacking}."


def option_row(option: click.Option, context: click.Context, field: FieldInfo | None) -> tuple[str, str]:
    """An option's names and its help."""
    names, text = option.get_help_record(context)
    text = re.sub(r"\[default: (.*?)\]", r"Default: `\1`.", prose(text)).replace("[required]", "Required.")
    rules = field.metadata if field else ()
    limits = [
        f"{words} {getattr(rule, key):,.10g}" for rule in rules for key, words in BOUNDS.items() if hasattr(rule, key)
    ]
    if limits:
        text += f" {', '.join(limits).capitalize()}."
    return f"`{names}`", text


def python_page() -> Blocks:
    """Every public function and class."""
    functions = [name for name in plumbmap.__all__ if name.islower()]
    classes = [name for name in plumbmap.__all__ if is_plain_class(getattr(plumbmap, name))]
    yield "# Python"
    yield links([*functions, *classes, *GENERATORS])
    yield "The examples follow `import plumbmap`. [python.md](../python.md) is the guide."
    for name in (*functions, *GENERATORS):
        yield from function_blocks(name, package()[name])
    for name in (*classes, "synthetic.Picture", "synthetic.Labelled"):
        yield from class_blocks(package()[name])
    yield "## Argument types"
    aliases = [*package()["api.arguments"].type_aliases.values(), package()["settings.Saved"]]
    yield table(["type", "takes"], [(f"`{each.name}`", meaning(each)) for each in aliases if each.has_docstring])


def is_plain_class(value: object) -> bool:
    """Settings and typed dictionaries are on the other two pages."""
    return inspect.isclass(value) and not issubclass(value, dict) and not value.__name__.endswith("Settings")


def call(function: griffe.Function) -> str:
    """The signature, without types."""
    words = []
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in words:
            words.append("*")
        if parameter.kind is griffe.ParameterKind.var_keyword:
            words.append(f"**{parameter.name}")
        elif parameter.name not in ("self", "cls"):
            words.append(parameter.name if parameter.required else f"{parameter.name}={parameter.default}")
    return f"({', '.join(words)})"


def function_blocks(name: str, function: griffe.Function) -> Blocks:
    """A function's section, from its Google-style docstring."""
    yield f"## {name}"
    yield f"`{name}{call(function)}` returns `{function.returns}`."
    docstring = function.docstring
    for section in docstring.parse("google", warnings=False, returns_multiple_items=False, returns_named_value=False):
        match section.kind.value:
            case "text":
                yield from map(prose, section.value.split("\n\n"))
            case "parameters":
                rows = [(f"`{each.name}`", f"`{each.annotation}`", prose(each.description)) for each in section.value]
                yield table(["argument", "type", "meaning"], [*rows, *options_rows(function)])
            case "returns":
                yield f"**Returns:** {prose(section.value[0].description)}"
            case "raises":
                yield from (f"**Raises `{each.annotation}`:** {prose(each.description)}" for each in section.value)
            case "admonition":
                words, prompt, example = section.value.description.partition(">>>")
                yield from filter(None, [prose(words), f"```pycon\n{prompt}{example}\n```"])


def options_rows(function: griffe.Function) -> list[tuple[str, str, str]]:
    """The row for ``**options``, if the function takes them."""
    if "options" not in function.parameters:
        return []
    kind = str(function.parameters["options"].annotation.slice)
    command = kind.removesuffix("Options").lower()
    names = ", ".join(f"`{name}`" for name in getattr(plumbmap, kind.replace("Options", "Settings")).in_help_order())
    return [("`**options`", f"`{kind}`", f"{names}: as [the options of `{command}`](commands.md#{command}).")]


def class_blocks(kind: griffe.Class) -> Blocks:
    """A class's section. What all results share is listed once, under `Result`."""
    yield f"## {kind.name}"
    is_result = any(base.name == "Result" for base in kind.mro())
    yield meaning(kind) + (" It is a [`Result`](#result)." if is_result else "")
    sections = kind.docstring.parse("google", warnings=False)
    attributes = [each for section in sections if section.kind.value == "attributes" for each in section.value]
    rows = [(f"`{each.name}`", prose(each.description)) for each in attributes]
    for name, member in kind.all_members.items():
        is_shared = is_result and name in package()["Result"].members
        if not name.startswith("_") and not is_shared and member.has_docstring:
            rows.append((f"`{name}{call(member) if member.is_function else ''}`", meaning(member)))
    if rows:
        yield table(["member", "meaning"], rows)


def results_page() -> Blocks:
    """Every key of ``run.json`` and of the summaries."""
    kinds = [kind for module in DICTIONARIES for kind in package()[module].classes.values() if not kind.is_alias]
    names = [kind.name for kind in kinds]
    yield "# Results"
    yield links(names)
    yield (
        "A `Record` is the content of `run.json`, and of `result.run`. Its `summary` is that of the command. Lengths "
        "are in the run's `unit` unless the name ends in `_px`. A `Row` is a row of a table whose columns vary. "
        "A score that is undefined is `None`. The [index](../README.md#files) leads to the other files' fields."
    )
    for kind in kinds:
        yield f"## {kind.name}"
        bases = [str(base) for base in kind.bases if str(base) in names]
        yield meaning(kind) + (f" It has the keys of {links(bases)}, and:" if bases else "")
        keys = [member for member in kind.members.values() if member.is_attribute]
        yield table(
            ["key", "type", "meaning"], [(f"`{key.name}`", type_cell(key, names), meaning(key)) for key in keys]
        )


def type_cell(key: griffe.Attribute, names: Sequence[str]) -> str:
    """A key's type, linked if it is described on the same page."""
    text = re.sub(r"^NotRequired\[(.*)\]$", r"\1", str(key.annotation))
    linked = [word for word in re.findall(r"\w+", text) if word in names]
    cell = f"[`{text}`](#{linked[0].lower()})" if linked else f"`{text}`"
    return cell if text == str(key.annotation) else f"{cell}, optional"


def pages() -> dict[Path, str]:
    """Each page's text, by its path."""
    blocks = {"commands.md": commands_page(), "python.md": python_page(), "results.md": results_page()}
    return {FOLDER / name: "\n\n".join([NOTICE, *own]) + "\n" for name, own in blocks.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
