"""Repeating a run from its ``run.json``: its settings, and the files that its options named."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plumbmap.addresses import is_address
from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.progress import log
from plumbmap.runs.arguments import WITHHELD, parts_of
from plumbmap.settings.base import IN_MEMORY, Saved, read_saved

BOX = re.compile(r"[-+.\de]+(,[-+.\de]+){3}")
STARTER_PATHS = ("plumbmap/models/weights/water.safetensors", "plumbmap/starter/water.safetensors")
"""How the packaged model's path ends, now and in 0.1.0. It is recorded in full, but moves with the installation."""


@dataclass(frozen=True)
class EarlierRun:
    """What ``--settings`` brings. Plain settings, which are no run's record, bring no inputs."""

    settings: Mapping[str, Any]
    inputs: Mapping[str, list[str]]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, saved: Saved | None) -> EarlierRun:
        """Read the argument ``settings`` of a public function."""
        content = read_saved(saved)
        if not isinstance(content.get("settings"), Mapping):
            return cls(content, {})
        inputs = content.get("inputs", {})
        if not isinstance(inputs, Mapping) or not all(map(_is_list_of_text, inputs.values())):
            raise InputError("The inputs in a run.json must be lists of paths.")
        arguments = content.get("arguments", {})
        if not isinstance(arguments, Mapping) or not _is_list_of_text(list(parts_of(arguments))):
            raise InputError("The arguments in a run.json must be paths by role.")
        settings = {name: _with_whole_path(value, inputs.get(name)) for name, value in content["settings"].items()}
        return cls(settings, inputs, arguments)

    def input[Given](self, role: str, given: Given | None) -> Given | Any:
        """``given``, or else what played ``role`` in the earlier run. An empty string asks for none."""
        if isinstance(given, str) and not given:
            return None
        if given is not None or not (self.arguments.get(role) or self.inputs.get(role)):
            return given
        option = "--" + role.replace("_", "-")
        advice = f"Give {option} again, or {option} '' to do without it."
        if role not in self.arguments and len(self.inputs[role]) > 1:
            raise InputError(f"The run to repeat had a {option} that was in memory or in several files. {advice}")
        source = self.arguments.get(role) or self.inputs[role][0]
        if role == "model" and str(source).replace("\\", "/").endswith(STARTER_PATHS):
            return "starter"
        names = list(map(str, parts_of(source)))
        for name in names:
            if obstacle := _obstacle(name):
                raise InputError(f"The run to repeat had {option} {obstacle}. {advice}")
        log.info("As in the earlier run: %s %s", option, ", ".join(names))
        return source


def _obstacle(name: str) -> str | None:
    if name == IN_MEMORY:
        return "in memory"
    if name.endswith(WITHHELD):
        return f"{name.removesuffix(WITHHELD)} with a token or options, which are never recorded"
    if is_address(name) or BOX.fullmatch(name) or split_layer(name)[0].exists():
        return None
    return f"{name}, which does not exist"


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _with_whole_path(value: object, paths: list[str] | None) -> object:
    """0.1.0 recorded a setting's file as it was typed. Its whole path is among the inputs, but without the layer."""
    if not paths or not isinstance(value, str):
        return value
    typed, layer = split_layer(value)
    if typed.is_absolute() or typed.name != Path(paths[0]).name:
        return value
    return f"{paths[0]}::{layer}" if layer else paths[0]
