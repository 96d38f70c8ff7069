"""Tables of chips as users bring them."""

import os
import time

import pytest

from plumbmap import InputError
from plumbmap.inference.processes import share_out
from plumbmap.io.tables import read_table


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffImage;LABELS;Clean\r\n\r\nchips\\a.tif;chips\\b.tif;0\r\n;;\r\n",
        'Chips of May\nimage\tlabels\tclean\n "chips/a.tif"\tchips/b.tif \tFALSE\n',
        'sep=,\nnote,image,labels,clean\n"x, y",chips/a.tif,chips/b.tif,0.0',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "chips").mkdir()
    for name in "ab":
        (tmp_path / f"chips/{name}.tif").touch()
    (tmp_path / "t.csv").write_bytes(text.encode())
    (row,) = read_table(tmp_path / "t.csv", labelled=True)
    assert (row.image, row.labels, row.clean) == (tmp_path / "chips/a.tif", tmp_path / "chips/b.tif", False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image\nnowhere.tif", "line 2.*does not exist"),
        (b"picture\na", "no column named image"),
        ("image\né".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.csv", labelled=False)


@pytest.mark.parametrize(("on_disk", "in_table"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_accents_match_however_they_are_composed(tmp_path, on_disk, in_table):
    (tmp_path / f"{on_disk}.tif").write_text("the chip")
    (tmp_path / "t.csv").write_text(f"image\n{in_table}.tif", "utf-8")
    assert read_table(tmp_path / "t.csv", labelled=False)[0].image.read_text() == "the chip"


def test_clean_is_any_spelling_of_0_or_1(tmp_path):
    def clean(*cells):
        (tmp_path / "t.csv").write_text("image;labels;clean\n" + "".join(f"t.csv;t.csv;{cell}\n" for cell in cells))
        return [row.clean for row in read_table(tmp_path / "t.csv", labelled=True)]

    assert clean("1,00", "1e+00", "", "Yes", "0.00", "N") == [True, True, True, True, False, False]
    for wrong in ("2", "nan", "n/a"):
        with pytest.raises(InputError, match=f"line 3: clean must be 0 or 1, not '{wrong}'"):
            clean("1", wrong)


def note_process(item):
    """The first item holds its process up until a helper has taken another, of which the last fails there."""
    folder, number, parent = item
    if number == 2 and os.getpid() != parent:
        (folder / "failed").touch()
        raise RuntimeError
    deadline = time.monotonic() + 120
    while number == 0 and not (folder / "failed").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    (folder / str(number)).write_text(str(os.getpid() == parent), encoding="utf-8")


def test_rows_are_shared_with_a_helper_and_those_that_fail_there_are_tried_here(tmp_path):
    items = [(tmp_path, number, os.getpid()) for number in range(3)]
    done = []
    share_out(note_process, items, done.append, 2)
    assert sorted(done) == items
    assert [(tmp_path / str(number)).read_text(encoding="utf-8") for number in range(3)] == ["True", "False", "True"]
