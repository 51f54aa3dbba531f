"""The HTML book's parts, folds and reference, and that each check of the pages fails on a fault."""

import json
import runpy
import shutil
import socket
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[2]))

import kdml.paper
from tools import book_browser, book_reference, build_book, check_book, check_changes, check_lab
from tools.run_notebooks import tidy

needs_chromium = pytest.mark.skipif(not book_browser.chromium(), reason="Chromium is not installed")
SETTINGS = runpy.run_path(build_book.SETTINGS / "conf.py")
MATHJAX = f"<script>MathJax = {json.dumps(SETTINGS['mathjax3_config'])}</script>"
MATHJAX += '<script src="mathjax.js"></script>'
OUR_LAYOUT = '<link rel="stylesheet" href="book.css"><script src="fit.js"></script>'
WIDE_THINGS = rf"""<style>img {{ max-width: 100% }}</style><article>
<section id="f"><img src="wide.png"></section>
<section id="e"><div class="math">\[{" + ".join("x" * 20)}\]</div></section></article>"""


@pytest.fixture(scope="module")
def window():
    with book_browser.new_page() as page:
        yield page


@pytest.fixture
def faults_of(window, tmp_path):
    """Return a function that makes a book of some pages, and checks it."""
    shutil.copytree(build_book.SETTINGS / "static", tmp_path, dirs_exist_ok=True)
    shutil.copy(SETTINGS["MATHJAX"], tmp_path / "mathjax.js")
    Image.new("RGB", (900, 300)).save(tmp_path / "wide.png")

    def check(**pages):
        for name, body in pages.items():
            (tmp_path / f"{name}.html").write_text(f"<!doctype html>{body}", encoding="utf-8")
        faults, _, _ = check_book.check(tmp_path, window)
        return faults

    yield check
    window.unroute_all()


@needs_chromium
def test_bad_formulas_and_links_are_found_and_a_sound_page_passes(faults_of):
    with socket.create_server(("127.0.0.1", 0)) as server:
        outside = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        bad = MATHJAX + r"\(\nosuchmacro\) <p>$x^2$</p>" + f'<img src="{outside}">'
        bad += '<a href="gone.html">a</a> <a href="good.html#gone">b</a>'
        faults = faults_of(bad=bad, good='<p id="here"><a href="#here">a</a></p>')
    assert faults == [
        r"bad.html: formula failed: Undefined control sequence \nosuchmacro",
        "bad.html: formula not typeset: $x^2$",
        f"bad.html: fetched from outside: {outside}",
        "bad.html: broken link: gone.html",
        "bad.html: broken link: good.html#gone",
    ]


@needs_chromium
def test_an_empty_book_does_not_pass(faults_of):
    assert "No formula" in faults_of()[0]


@needs_chromium
def test_what_is_too_wide_is_found_and_our_layout_mends_it_on_a_phone(faults_of):
    table = OUR_LAYOUT + '<article><table style="width: 1400px"><td>a</td></table></article>'
    fitted = OUR_LAYOUT + MATHJAX + WIDE_THINGS
    assert faults_of(fitted=fitted, plain=MATHJAX + WIDE_THINGS, table=table) == [
        "plain.html: at 390 pixels: equation cut off in #e",
        "plain.html: at 390 pixels: figure too small in #f",
        "plain.html: at 390 pixels: the page scrolls sideways",
        "table.html: at 1280 pixels: table cut off on the page",
    ]


@needs_chromium
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", None),
        ("slider.querySelector('span').textContent = ", "", "label does not match"),
        ("<span>", "<span>0.05 ", "label does not match"),
        ("<input", "<input disabled", "disabled"),
    ],
)
def test_a_stored_slider_passes_until_it_is_broken(window, old, new, expected):
    cells = nbformat.read(build_book.ROOT / "notebooks" / "02_features.ipynb", as_version=4).cells
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    (html,) = (data["text/html"] for data in outputs if "slider" in data.get("text/html", ""))
    window.set_content(html.replace(old, new))
    faults = list(book_browser.slider_faults(window.locator(".slider")))
    assert [expected in fault for fault in faults] == ([True] if expected else [])


@needs_chromium
@pytest.mark.parametrize("mended", [False, True])
def test_tex_in_a_search_is_found_and_our_script_spells_it_out(faults_of, window, mended):
    # This stands for Sphinx's search, which takes a page's text as it is.
    search = """<ul class="search"><li><p class="context">found</p></li></ul><script>
    const Search = {
      _index: {alltitles: {}, docnames: ["page"]},
      htmlToText: (html) => new DOMParser().parseFromString(html, "text/html").body.textContent,
    };</script>"""
    search += MATHJAX + '<script src="summaries.js"></script>' * mended
    page = r'<p>A <span class="math">\(\mathbf x_i^2\)</span></p>'
    faults = faults_of(page=MATHJAX + page, search=search)
    if mended:
        assert faults == []
        assert window.evaluate("html => Search.htmlToText(html)", page) == "A x_i2"
    else:
        assert faults == [r"search.html: a result shows TeX: \(\mathbf x_i^2\)"]


def write(path, *cells):
    notebook = new_notebook(cells=list(cells))
    tidy(notebook)
    nbformat.write(notebook, path)
    return path


def test_links_that_jupyterlab_cannot_follow_are_found(tmp_path):
    folder = tmp_path / "notebooks"
    folder.mkdir()
    (tmp_path / "manual.md").write_text("# The ID column")
    text = "[a](../manual.md#The-ID-column) [b](gone.md) [c](https://example.org)"
    shown = new_output("display_data", {"text/markdown": "[d](#a-part) [e](#A-part)"})
    cells = [new_markdown_cell(f"## A part\n{text}"), new_code_cell(outputs=[shown])]
    path = write(folder / "a.ipynb", *cells)
    always = ["dead link: gone.md", "no such heading: #a-part"]
    assert list(check_lab.dead_links(path, tmp_path)) == always
    assert list(check_lab.dead_links(path, folder)) == ["dead link: ../manual.md", *always]


@pytest.mark.parametrize("part", ["collapsed", "jupyter", "source"])
def test_a_solution_that_shows_any_part_is_found(tmp_path, part):
    solution = new_code_cell("# It is 7.", metadata={"tags": ["hide-cell", "solution"]})
    path = write(tmp_path / "a.ipynb", solution)
    assert list(check_lab.open_solutions(path)) == []
    notebook = nbformat.read(path, as_version=4)
    if part == "source":
        notebook.cells[0].source = "# It is 7."
    else:
        del notebook.cells[0].metadata[part]
    nbformat.write(notebook, path)
    assert list(check_lab.open_solutions(path)) == ["the solution in cell-0 is open"]


def test_an_assertion_that_an_invited_change_breaks_is_found(tmp_path):
    sources = ["import math", "h = 0.5  # try 1 or 5", "assert h < 2, h"]
    path = write(tmp_path / "a.ipynb", *map(new_code_cell, sources))
    session = check_changes.session(nbformat.read(path, as_version=4))
    assert session == ["import math", "h = 1", sources[2], "h = 5", sources[2]]
    assert "AssertionError 5" in check_changes.fault(path)


def test_each_notebook_is_in_one_part_and_the_chapters_are_in_order():
    pages = [build_book.FIRST_PAGE, *(p for pages in build_book.parts().values() for p in pages)]
    listed = [build_book.ROOT / page for page in pages if page.suffix == ".ipynb"]
    folder = build_book.ROOT / "notebooks"
    chapters = sorted(folder.glob("*.ipynb"))
    assert listed[: len(chapters)] == chapters
    assert sorted(listed[len(chapters) :]) == sorted(folder.glob("guide/*.ipynb"))


def test_folds_are_named_and_captions_are_marked():
    cells = [
        new_code_cell("draw()", metadata={"tags": ["hide-input"]}),
        new_markdown_cell("**Figure.** Two\nrows.\n\nMore.\n\n**Exercise 1.** Why?"),
        new_code_cell("answer()", metadata={"tags": ["hide-cell", "solution"]}),
    ]
    notebook = new_notebook(cells=cells)
    tidy(notebook)
    build_book.dress(notebook)
    figure, text, solution = notebook.cells
    assert figure.metadata.mystnb["image"] == {"alt": "Two rows."}
    assert figure.metadata.mystnb["code_prompt_show"] == "Show the code"
    assert solution.metadata.mystnb["code_prompt_show"] == "Show the solution"
    assert solution.source == "answer()"
    assert text.source == (
        "{.figure-caption}\n**Figure.** Two\nrows.\n\nMore.\n\n{.exercise}\n**Exercise 1.** Why?"
    )


def test_links_to_headings_are_respelled_for_sphinx():
    text = "[a](a.ipynb#Five-folds,-not-ten) [b](#Why%3F) [c](https://example.org/#Kept)"
    expected = "[a](a.ipynb#five-folds-not-ten) [b](#why) [c](https://example.org/#Kept)"
    assert build_book.with_our_anchors(text) == expected


def test_the_reference_has_our_methods_and_not_those_of_scikit_learn():
    entry = book_reference.entry("kdml", "KDMLClassifier")
    members = set(entry.split(":members: ")[1].split(", "))
    assert members >= {"fit", "predict", "similar", "explain"}
    assert not members & {"get_params", "set_score_request"}


def test_the_reference_shows_each_file_and_each_name_of_kdml_paper():
    page = book_reference.page("kdml.paper")
    for path in Path(kdml.paper.__file__).parent.glob("[a-z]*.py"):
        assert f"automodule:: kdml.paper.{path.stem}\n" in page
    for name in kdml.paper.__all__:
        assert page.count(f":: kdml.paper.{name}\n") == 1
