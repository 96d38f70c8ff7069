"""Tables of chips as users bring them."""

import pytest

from plumbmap import InputError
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
