"""The printed maps and the pages: what they must show, and what must not change them."""

import base64
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pypdfium2
import pytest
from common import CRS, PLACE
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image

import plumbmap
from plumbmap import formatting, notices
from plumbmap.report.charts import chart
from plumbmap.report.html import Section, write_page
from plumbmap.report.sheets import printing
from plumbmap.report.sheets.fonts import Fonts, Lettering
from plumbmap.report.sheets.page import DPI, Page
from plumbmap.report.sheets.saving import save

THAI = "\N{THAI CHARACTER KO KAI}"
ROUNDS = [{"round": 1, "loss": 0.5}, {"round": 2, "loss": None}, {"round": 3, "loss": 0.25}]
LOUD_STYLE = {"text.usetex": True, "savefig.bbox": "tight", "savefig.dpi": 20, "axes.facecolor": "red", "font.size": 30}


@pytest.fixture(scope="module")
def sheet(valley):
    sheets = []
    print_maps = printing.print_maps
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(printing, "print_maps", lambda sheet, *rest: sheets.append(sheet) or print_maps(sheet, *rest))
        plumbmap.flood((valley[0].values[:, :64, :64], PLACE, CRS))
    return sheets[0]


@pytest.fixture
def field_map_only(monkeypatch):
    monkeypatch.setattr(printing, "MAPS", printing.MAPS[:1])


def printed(sheet, warnings, folder):
    printing.print_maps(sheet, warnings, printing.fonts_for(sheet, warnings), folder)
    return np.asarray(Image.open(folder / "map.png"))


@pytest.mark.parametrize(("count", "pages"), [(6, 1), (25, 2)])
def test_the_map_shows_every_warning_in_full(sheet, count, pages, tmp_path, field_map_only):
    warnings = [f"Warning {i} about {'S1A_IW_GRDH_' * 5}.tif " + "goes on and on " * 8 for i in range(count)]
    height, width = printed(sheet, warnings, tmp_path).shape
    with pypdfium2.PdfDocument(tmp_path / "map.pdf") as pdf:
        on_paper = " ".join(" ".join(page.get_textpage().get_text_bounded().split()) for page in pdf)
    assert all(f"Warning {i} about {'S1A_IW_GRDH_' * 5}.tif" in on_paper for i in range(count))
    assert on_paper.count("goes") == 8 * count
    assert height / width == pytest.approx(pages * 210 / 297, rel=0.01)


def test_the_callers_style_and_ours_leave_each_other_alone(sheet, tmp_path, field_map_only):
    plain = printed(sheet, [], tmp_path)
    with mpl.rc_context(LOUD_STYLE):
        before = mpl.rcParams.copy()
        assert np.array_equal(printed(sheet, [], tmp_path), plain)
        svg = base64.b64decode(chart("Loss", "round", ROUNDS, "round", {"loss": "loss"}).url.split(",")[1])
        assert list(mpl.rcParams.copy().values()) == list(before.values())
    assert b">Loss</text>" in svg and b"#ff0000" not in svg


def thai_font(path):
    """One letter, which is a full square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "square"])
    font.setupCharacterMap({ord(THAI): "square"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "Square", "styleName": "Regular", "psName": "Square"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


def test_a_font_installed_later_is_found_and_used(tmp_path, monkeypatch):
    (tmp_path / "broken.ttf").write_text("no font")
    installed = [str(tmp_path / "broken.ttf"), thai_font(tmp_path / "square.ttf")]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: installed)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    fonts = Fonts.covering([f"Zone {THAI}"])
    assert not fonts.lacking
    page = Page(fonts)
    page.text(50, 50, THAI, Lettering(72, is_bold=True))
    save([page], tmp_path / "page", "Title")
    with pypdfium2.PdfDocument(tmp_path / "page.pdf") as pdf:
        from_pdf = pdf[0].render(scale=DPI / 72).to_pil()
    for image in (Image.open(tmp_path / "page.png"), from_pdf):
        assert (np.asarray(image.convert("L")) < 128).sum() == pytest.approx((0.9 * DPI) ** 2, rel=0.05)


def test_without_a_font_a_warning_names_it(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with notices.collecting() as warnings:
        Fonts.covering(["Süd Київ Αθήνα القاهرة\n"]).warn_if_lacking()
        assert not warnings
        Fonts.covering([THAI, "東京、", "ঢাকা"]).warn_if_lacking()
    assert "Install Noto Sans Bengali and Noto Sans CJK and Noto Sans Thai," in warnings[0]


def test_a_page_shows_all_warnings_and_the_decisions_if_there_are_any(flooded, tmp_path):
    run = flooded.run | {"warnings": [f"Warning {i}." for i in range(50)], "decisions": ["a<b.tif is in decibels."]}
    write_page(tmp_path / "page.html", "Title", run, {}, [Section("Nothing", charts=[None])])
    html = (tmp_path / "page.html").read_text("utf-8")
    assert all(warning in html for warning in run["warnings"])
    assert "a&lt;b.tif is in decibels." in html and "Nothing" not in html
    del run["decisions"]
    write_page(tmp_path / "page.html", "Title", run, {}, [])
    assert "What was made" not in (tmp_path / "page.html").read_text("utf-8")


def test_one_round_makes_no_chart_and_loads_no_matplotlib():
    program = (
        "import sys; from plumbmap.report.charts import chart; import plumbmap.report.html;"
        "assert chart('', '', [{'x': 1}], 'x', {'x': ''}) is None and 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_numbers_have_three_digits_or_are_whole():
    values = [0.012345, 99.94, 123456.7, 7, True, None, [], [1.0, 2500]]
    assert list(map(formatting.text, values)) == ["0.0123", "99.9", "123,457", "7", "True", "-", "-", "1, 2,500"]
