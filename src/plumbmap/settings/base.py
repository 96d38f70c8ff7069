"""How a setting is declared, checked, and read back from an earlier run."""

import difflib
import json
import os
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Protocol, Self, runtime_checkable

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, SerializationInfo, ValidationError
from pydantic.fields import FieldInfo

from plumbmap.errors import InputError

IN_MEMORY = "in memory"
"""What a run's record holds in place of a path, for an input that was no file."""
EVERYWHERE = "all"
"""Stands for the whole scene where a setting takes polygons."""


@runtime_checkable
class GeoDataFrameLike(Protocol):
    """A GeoDataFrame or a GeoSeries. It is described rather than imported, because GeoPandas loads GDAL."""

    @property
    def crs(self) -> object: ...

    @property
    def has_sindex(self) -> bool: ...


type Vectors = str | Path | GeoDataFrameLike
"""A vector file, ``FILE::LAYER``, a GeoDataFrame or a GeoSeries."""


def _checked_polygons(value: object) -> Vectors | None:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str) and value == IN_MEMORY:
        raise ValueError("the earlier run had these polygons in memory, so give them again")
    if isinstance(value, str):
        return value or None
    if value is None or isinstance(value, GeoDataFrameLike):
        return value
    raise ValueError("give a path or a GeoDataFrame")


def _dumped_polygons(value: Vectors | None, info: SerializationInfo) -> object:
    in_memory = value is not None and not isinstance(value, str)
    return IN_MEMORY if in_memory and info.mode_is_json() else value


Polygons = Annotated[
    Vectors | None, PlainValidator(_checked_polygons), PlainSerializer(_dumped_polygons, return_type=Any)
]
"""A setting that names polygons. They count among the run's inputs."""


class Group(Enum):
    """The headings of ``--help``, in their order."""

    MAIN = "Main options"
    IMAGE = "Reading the image"
    LABELS = "Reading the labels"
    OUTPUTS = "Further outputs"
    TUNING = "Fine tuning"
    TRAINING = "Training"
    MACHINE = "Speed and hardware"
    PAPERS = "Published methods"


def option(group: Group, default: object, meaning: str, **limits: Any) -> Any:
    """Declare a setting. ``limits`` are pydantic's, such as ``gt`` and ``le``."""
    return Field(default, description=meaning, json_schema_extra={"group": group.value}, **limits)


def group_of(field: FieldInfo) -> Group:
    """The heading that a setting was declared under."""
    assert isinstance(field.json_schema_extra, dict)
    return Group(field.json_schema_extra["group"])


def takes_polygons(field: FieldInfo) -> bool:
    """Whether a setting was declared as `Polygons`."""
    return any(getattr(rule, "func", None) is _checked_polygons for rule in field.metadata)


class Frozen(BaseModel):
    """A validated value that cannot change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    """The first of pydantic's complaints, in one line."""
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    complaint = problem["msg"].removeprefix("Value error, ")
    return f"{name}: {complaint} (found {str(problem['input'])[:60]})".removeprefix(": ")


class Settings(Frozen):
    """Base of every command's settings."""

    @classmethod
    def resolve(cls, saved: Saved | None, options: Mapping[str, object]) -> Self:
        """Lay ``options`` over saved settings, and check the result."""
        content = read_saved(saved)
        earlier = content.get("settings", content)
        if not isinstance(earlier, Mapping):
            raise InputError("The settings in a run.json must be a JSON object.")
        values = {**earlier, **options}
        for name in values:
            if name not in cls.model_fields:
                similar = difflib.get_close_matches(str(name), cls.model_fields, n=1)
                hint = f"Did you mean {similar[0]}?" if similar else "--help lists the settings."
                raise InputError(f"Setting {str(name)[:60]}: this command has no such setting. {hint}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"Setting {first_problem(error)}") from error

    @classmethod
    def in_help_order(cls) -> dict[str, FieldInfo]:
        """The settings by group, and within a group the command's own first."""
        own_first = [name for base in cls.__mro__ for name in get_annotations(base, format=Format.FORWARDREF)]
        fields = {name: cls.model_fields[name] for name in own_first if name in cls.model_fields}
        return dict(sorted(fields.items(), key=lambda item: list(Group).index(group_of(item[1]))))

    def polygons(self) -> dict[str, Vectors]:
        """The files and frames that these settings name."""
        values = {name: getattr(self, name) for name, field in type(self).model_fields.items() if takes_polygons(field)}
        return {
            name: value
            for name, value in values.items()
            if value is not None and not (isinstance(value, str) and value == EVERYWHERE)
        }


type Saved = str | Path | Mapping[str, object] | Settings
"""Settings to start from: a ``run.json``, its folder, a JSON file of settings, a mapping or a settings object."""


def read_saved(saved: Saved | None) -> Mapping[str, Any]:
    """Saved settings, or a run's whole record, as a mapping."""
    if isinstance(saved, Settings):
        return {name: getattr(saved, name) for name in saved.model_fields_set}
    if saved is None or isinstance(saved, Mapping):
        return saved or {}
    path = Path(saved) / "run.json" if Path(saved).is_dir() else Path(saved)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read settings from {path}: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold a JSON object of settings, or be a run.json.")
    return content
