"""Overwriting an earlier run."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from brief import small_radar
from run_cases import VRT, flood, table_of
from run_cases import here as here

from plumbmap import InputError
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.publishing import Publisher
from plumbmap.settings import PredictSettings


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def write_run(out, names, command="flood", inputs=None):
    """A run that writes empty files. Names with a slash belong to a part."""
    with RunFolder(command, out, overwrite=True) as run:
        run.begin(inputs or {}, PredictSettings(), names)
        parts = {}
        for name in names:
            folder, _, rest = name.partition("/")
            if rest:
                parts.setdefault(folder, []).append(rest)
            else:
                (run.files / name).touch()
        for folder, inner in parts.items():
            write_run(run.files / folder, inner)
        run.finish(PredictSettings(), {})


def test_overwriting_removes_what_runs_wrote_at_any_depth_and_nothing_else():
    write_run("out", ["a/x.tif", "b/deep/x.tif", "c/x.tif", "top.tif"])
    write_run("out/a/evaluation", ["report.html"], "evaluate")
    write_run("out/my run", ["x.tif"])
    mine = {"notes", "a/notes", "a/evaluation/notes", "b/deep/notes", "a/photos/x.tif"}
    for name in mine:
        Path("out", name).parent.mkdir(exist_ok=True)
        Path("out", name).write_text("mine")
    Path("out/a/x.tif.ovr").write_text("overviews of the old map")
    write_run("out", ["a/x.tif"])
    assert files_in("out") == mine | {"run.json", "a/run.json", "a/x.tif", "my run/run.json", "my run/x.tif"}
    assert not Path("out/c").exists()
    write_run("out", ["b/deep/x.tif"])
    assert mine < files_in("out")


@pytest.mark.parametrize("name", ["areas.csv", "a", "a/x.tif"])
def test_a_users_file_in_the_way_is_refused_before_the_work(name):
    write_run("out", ["old.tif"])
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("mine")
    with pytest.raises(InputError, match="no run wrote it"), RunFolder("flood", "out", overwrite=True) as run:
        run.begin({}, PredictSettings(), ["areas.csv", "a/x.tif"])
    assert files_in("out") == {"run.json", "old.tif", name}


def test_overwriting_follows_no_link_and_no_path_in_a_record():
    write_run("elsewhere", ["x.tif"])
    write_run("out", ["a/x.tif"])
    shutil.rmtree("out/a")
    try:
        Path("out/a").symlink_to(Path("elsewhere").resolve())
    except OSError:
        pytest.skip("this user may not make links")
    record = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(json.dumps(record | {"outputs": ["a", "../elsewhere/x.tif"]}))
    write_run("out", ["new.tif"])
    with pytest.raises(InputError, match="no run wrote it"):
        write_run("out", ["a/x.tif"])
    assert files_in("elsewhere") == {"run.json", "x.tif"}


def test_an_input_behind_a_vrt_is_never_replaced():
    write_run("out", ["a/extent.tif"])
    small_radar("out/a/extent.tif", bands=1)
    Path("mask.vrt").write_text(VRT.format("out/a/extent.tif"))
    with pytest.raises(InputError, match="is an input"):
        write_run("out", ["new.tif"], inputs={"exclude": "mask.vrt"})


def test_a_kill_while_results_are_moved_is_mended_by_the_same_command(monkeypatch):
    small_radar("a.tif")
    small_radar("b.tif")
    flood(table_of("a", "b"), "out")
    complete = files_in("out")
    move = shutil.move

    def dying(source, target):
        move(source, target)
        if target == Path("out/a/extent.tif"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", dying)
        flood("table.csv", "out", overwrite=True)
    assert not list(Path("out").glob("run.json")) + list(Path("out").glob("[ab]/run.json"))
    flood("table.csv", "out")
    assert files_in("out") == complete


def test_the_work_of_overwriting_grows_with_the_files_and_no_faster():
    def calls(count):
        folder = Path(f"out{count}").resolve()
        write_run(folder, [f"{number}/x.tif" for number in range(count)])
        inputs = {folder.parent / f"{number}.tif" for number in range(count)}
        made = []
        sys.setprofile(lambda *_: made.append(None))
        try:
            old = Publisher(folder, folder / "none", True, inputs).to_remove(f"{n}/x.tif" for n in range(count))
        finally:
            sys.setprofile(None)
        assert len(old) == 2 * count + 1
        return len(made)

    assert calls(80) < 10 * calls(10)
