"""Runs the examples of a page of the manual, in this process and in the current folder."""

import contextlib
import io
import os
import re
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from plumbmap.cli import app

ROOT = Path(__file__).parents[1]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
LANGUAGES = {"sh", "python", "pycon", "text", "json"}
"""The first two are run here. ``pycon`` is for the docstrings' examples, which are run where they stand."""
SETUP = ("python3.14 -m venv ", ".venv/bin/pip ", ".venv/bin/pytest", "source ", ".ci/")
"""Commands that CI is made of, and that cannot run inside it."""
ASSIGNMENT = re.compile(r"[A-Z_0-9]+=")


def blocks(page):
    """The language and text of each fenced block."""
    return [(language, text) for _, language, text in FENCED.findall(page.read_text(encoding="utf-8"))]


def commands(text):
    """The words of each command in a block of shell."""
    lines = re.split(r"\n|&&", text.replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def load(script, name=None):
    """The names that a script defines. It imports its neighbours, and so its own ``common``."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(script.parent)
        patch.delitem(sys.modules, "common")
        return SimpleNamespace(**runpy.run_path(str(script), run_name=name))


class Reader:
    """Someone who types in a page's examples, one after the other.

    ``supply`` is given each example's text. It makes the inputs that the text names, and returns the text to run.
    """

    def __init__(self, monkeypatch, supply=str):
        self.monkeypatch = monkeypatch
        self.supply = supply
        self.names = {"processing": SimpleNamespace(run=self.algorithm, runAndLoadResults=self.algorithm)}
        monkeypatch.setenv("no_proxy", "*")

    def follow(self, page):
        for language, text in blocks(page):
            assert language in LANGUAGES
            if language == "python":
                exec(self.supply(text), self.names)
            elif language == "sh":
                for words in commands(self.supply(text)):
                    self.shell(words)

    def shell(self, words):
        if " ".join(words).startswith(SETUP):
            return
        match [words[0].removeprefix(".venv/bin/"), *words[1:]]:
            case ["export", *assignments]:
                for assignment in assignments:
                    self.monkeypatch.setenv(*assignment.split("=", 1))
            case [assignment, *rest] if ASSIGNMENT.match(assignment):
                with pytest.MonkeyPatch.context() as patch:
                    patch.setenv(*assignment.split("=", 1))
                    self.shell(rest)
            case ["cd", folder]:
                os.chdir(folder)
            case ["plumbmap", *arguments]:
                self.invoke(app, arguments)
            case ["python", "-m", module, *arguments]:
                self.invoke(runpy.run_module(module)["main"], arguments)
            case ["python", script, *arguments]:
                self.script(ROOT / script, arguments)
            case _:
                pytest.fail(f"No way to run {shlex.join(words)}")

    def invoke(self, command, arguments):
        done = CliRunner().invoke(command, arguments, catch_exceptions=False)
        assert done.exit_code == 0, f"{shlex.join(arguments)}\n{done.output}"

    def script(self, path, arguments):
        """These need real data or rewrite the checkout, so they are only loaded. A benchmark must know its options."""
        if path.parent.name != "benchmarks":
            load(path)
            return
        self.monkeypatch.setattr(sys, "argv", [path.name, "--help"])
        with contextlib.redirect_stdout(io.StringIO()) as shown, pytest.raises(SystemExit):
            load(path, "__main__")
        named = [word for word in arguments if re.fullmatch(r"(--)?[a-z][a-z_-]*", word)]
        assert set(named) <= set(re.findall(r"[\w-]+", shown.getvalue())), f"{path.name} {arguments}"

    def algorithm(self, name, parameters):
        """Stands in for QGIS, whose algorithms call the command with an option for each further parameter."""
        given = dict(parameters)
        out = Path(given.pop("OUTPUT")).name
        files = [given.pop(key) for key in ("IMAGE", "LABELS", "RUN", "INPUT", "DECISIONS") if key in given]
        options = [f"--{key.lower().replace('_', '-')}={value}" for key, value in given.items()]
        self.invoke(app, [name.removeprefix("plumbmap:"), *files, "-o", out, *options])
        return {"OUTPUT": out}
